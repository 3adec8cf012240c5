"""Application clocks, or a locked graphics clock, at the top of what each GPU supports."""

from __future__ import annotations

from typing import Mapping, Sequence

from .._base.host import Host
from .._vendors.nvidia.smi_xml import NvidiaGpu
from .clock_lock import UNLOCKED, WriteNote, read_notes
from .nvidia import NvidiaSetting, SmiSetter, UnsupportedError, gpus_of
from .plan import Plan, targets_by_value
from .setting import Action

APPLICATION, LOCK = "application", "lock"
_LOCK_PREFIX = "lock of "
_IN_DOUBT = "in doubt"
_CANNOT_LOCK = ("Kepler", "Maxwell", "Pascal")


def plan(gpus: Sequence[NvidiaGpu], notes: Mapping[str, str], mode: str) -> Plan:
    result = Plan()
    for gpu in gpus:
        if gpu.pci_address and gpu.top_graphics_mhz:
            _plan_application_clocks(result, gpu, mode)
            _plan_lock(result, gpu, notes.get(gpu.pci_address, UNLOCKED), mode)
    if not result.wanted:
        result.note = f"the GPUs or their driver have no {'clock lock' if mode == LOCK else 'application clocks'}"
    return result


def _plan_application_clocks(result: Plan, gpu: NvidiaGpu, mode: str) -> None:
    if gpu.application_memory_mhz and gpu.application_graphics_mhz:
        target = str(gpu.pci_address)
        result.current[target] = f"{gpu.application_memory_mhz},{gpu.application_graphics_mhz} MHz"
        if mode == APPLICATION:
            result.wanted[target] = f"{gpu.top_memory_mhz},{gpu.top_graphics_mhz} MHz"


def _plan_lock(result: Plan, gpu: NvidiaGpu, noted: str, mode: str) -> None:
    target = f"{_LOCK_PREFIX}{gpu.pci_address}"
    # Without persistence, the lock goes with the GPU's last client.
    result.current[target] = _IN_DOUBT if noted != UNLOCKED and gpu.persistence is False else noted
    if mode == LOCK and gpu.architecture not in _CANNOT_LOCK:
        result.wanted[target] = f"{gpu.top_graphics_mhz} MHz"
    elif noted != UNLOCKED:
        result.wanted[target] = UNLOCKED


class GpuClocks(NvidiaSetting):
    name = "gpu_clocks"
    boot_order = 60
    ineffective_hint = "Clocks last only while persistence mode is on."

    def __init__(self, mode: str) -> None:
        self.mode = mode

    def survey(self, host: Host) -> Plan:
        return plan(gpus_of(host), read_notes(host), self.mode)

    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        locks = {key[len(_LOCK_PREFIX) :]: value for key, value in values.items() if key.startswith(_LOCK_PREFIX)}
        pairs = {key: value for key, value in values.items() if not key.startswith(_LOCK_PREFIX)}
        actions: list[Action] = [SetLock(host, address, value) for address, value in locks.items()]
        for value, addresses in targets_by_value(pairs).items():
            actions.append(SmiSetter(host, addresses, "-ac", _number(value)))
        return actions

    def boot_values(self, wanted: Mapping[str, str]) -> dict[str, str]:
        return {target: value for target, value in wanted.items() if value != UNLOCKED}


class SetLock(Action):
    """One GPU at a time: a lock cannot be read back, so its note must follow the answer for just that GPU."""

    def __init__(self, host: Host, address: str, value: str) -> None:
        arguments = ["-rgc"] if value == UNLOCKED else ["-lgc", f"{_number(value)},{_number(value)}"]
        self.address, self.value = address, value
        # The first note makes sure that a lock is not forgotten if we are killed just after setting it.
        self.actions = [
            WriteNote(address, _IN_DOUBT),
            SmiSetter(host, [address], *arguments),
            WriteNote(address, value),
        ]

    def run(self, host: Host) -> None:
        noted = read_notes(host).get(self.address, UNLOCKED)
        try:
            for action in self.actions:
                action.run(host)
        except UnsupportedError:
            state = UNLOCKED if noted == _IN_DOUBT else noted  # A GPU that has no lock settles the doubt.
            WriteNote(self.address, state).run(host)
            if state != self.value:
                raise

    def shell(self, host: Host) -> str:
        return " &&\n  ".join(action.shell(host) for action in self.actions)


def _number(value: str) -> str:
    return value.partition(" ")[0]
