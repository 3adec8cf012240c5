"""nvidia-smi's options that change a GPU."""

from ..standin import Refusal
from .smi import INVALID, select

_LAST_WITH_APPLICATION_CLOCKS = 580
_SWITCH = {"0": False, "DISABLED": False, "1": True, "ENABLED": True}


def has_application_clocks(machine):
    return machine.driver.branch <= _LAST_WITH_APPLICATION_CLOCKS


def apply(node, action, options):
    if action in ("-r", "-p"):
        node.record_harm(f"nvidia-smi {action}")
        return "All done.\n"
    if action in ("-ac", "-rac") and not has_application_clocks(node.machine):
        text = "".join(
            f"Setting applications clocks is not supported for GPU {gpu.bus_id}.\nTreating as warning and moving on.\n"
            for gpu in select(node.machine, options.get("-i"))
        )
        raise Refusal(text + "All done.", 3 if "-eow" in options else 0, stdout=True)
    lines = []
    with node.changing() as machine:
        for gpu in select(machine, options.get("-i")):
            lines += _SETTERS[action](gpu, options[action])
            if not gpu.persistence:
                # The driver lets go of the GPU when its last client, this command, exits.
                gpu.application_mhz, gpu.locked_mhz = None, []
    return "\n".join([*lines, "All done.", ""])


def _numbers(text, counts):
    parts = text.split(",")
    if len(parts) not in counts or not all(part.isdecimal() for part in parts):
        raise Refusal(INVALID, 2, stdout=True)
    return int(parts[0]), int(parts[-1])


def _persistence_warning(gpu):
    warning = f"\nWarning: persistence mode is disabled on device {gpu.bus_id}. See the Known Issues section of the"
    return [] if gpu.persistence else [f"{warning} nvidia-smi(1) man page for more information."]


def _set_persistence(gpu, value):
    if value.upper() not in _SWITCH:
        raise Refusal(INVALID, 2, stdout=True)
    before, gpu.persistence = gpu.persistence, _SWITCH[value.upper()]
    word = "Enabled" if gpu.persistence else "Disabled"
    if before == gpu.persistence:
        return [f"Persistence mode is already {word} for GPU {gpu.bus_id}."]
    return [f"{word} persistence mode for GPU {gpu.bus_id}."]


def _set_application_clocks(gpu, value):
    memory, graphics = _numbers(value, [2])
    pair = f'"(MEM {memory}, SM {graphics})"'
    if memory != gpu.memory_mhz or graphics not in gpu.supported_mhz:
        raise Refusal(
            f"Specified clock combination {pair} is not supported for GPU {gpu.bus_id}. Run 'nvidia-smi -q -d "
            "SUPPORTED_CLOCKS' to see list of supported clock combinations\nTerminating early due to previous errors.",
            2,
            stdout=True,
        )
    gpu.application_mhz = None if graphics == gpu.default_mhz else graphics
    return [f"Applications clocks set to {pair} for GPU {gpu.bus_id}", *_persistence_warning(gpu)]


def _lock_clocks(gpu, value):
    low, high = _numbers(value, [1, 2])
    if low > high:
        raise Refusal(INVALID, 2, stdout=True)
    gpu.locked_mhz = [min(low, gpu.max_mhz), min(high, gpu.max_mhz)]
    return [f'GPU clocks set to "(gpuClkMin {low}, gpuClkMax {high})" for GPU {gpu.bus_id}', *_persistence_warning(gpu)]


def _reset_application_clocks(gpu, value):
    gpu.application_mhz = None
    return []


def _unlock_clocks(gpu, value):
    gpu.locked_mhz = []
    return []


_SETTERS = {
    "-pm": _set_persistence,
    "-ac": _set_application_clocks,
    "-rac": _reset_application_clocks,
    "-lgc": _lock_clocks,
    "-rgc": _unlock_clocks,
}
