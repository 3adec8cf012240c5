"""nvidia-smi's --query options, which show the same values as the XML."""

from ..standin import Refusal
from .smi_xml import NA, describe

_UNITS = ("MHz", "MiB", "W", "%")
# The spellings of a field, and the XML paths at which drivers keep it.
_FIELDS = {
    "name gpu_name": "product_name",
    "uuid gpu_uuid": "uuid",
    "serial gpu_serial": "serial",
    "pci.bus_id gpu_bus_id": "pci/pci_bus_id",
    **{name: name for name in ("index", "count", "driver_version", "vbios_version", "persistence_mode")},
    "compute_mode": "compute_mode",
    "pstate": "performance_state",
    "mig.mode.current": "mig_mode/current_mig",
    "pcie.link.gen.current": "pci/pci_gpu_link_info/pcie_gen/current_link_gen",
    "pcie.link.gen.gpucurrent": "pci/pci_gpu_link_info/pcie_gen/device_current_link_gen",
    "pcie.link.gen.max": "pci/pci_gpu_link_info/pcie_gen/max_link_gen",
    "pcie.link.width.current": "pci/pci_gpu_link_info/link_widths/current_link_width",
    "pcie.link.width.max": "pci/pci_gpu_link_info/link_widths/max_link_width",
    **{f"memory.{name}": f"fb_memory_usage/{name}" for name in ("total", "used", "free")},
    "utilization.gpu": "utilization/gpu_util",
    "temperature.gpu": "temperature/gpu_temp",
    "temperature.memory": "temperature/memory_temp",
    "power.draw": "gpu_power_readings/instant_power_draw gpu_power_readings/power_draw power_readings/power_draw",
    "power.limit enforced.power.limit": "gpu_power_readings/current_power_limit power_readings/power_limit",
    "clocks.current.graphics clocks.gr": "clocks/graphics_clock",
    "clocks.current.sm clocks.sm": "clocks/sm_clock",
    "clocks.current.memory clocks.mem": "clocks/mem_clock",
    "clocks.max.graphics clocks.max.gr": "max_clocks/graphics_clock",
    "clocks.max.sm": "max_clocks/sm_clock",
    "clocks.max.memory clocks.max.mem": "max_clocks/mem_clock",
    **{
        f"clocks.{kind}.{long} clocks.{kind}.{short}": f"{kind}_clocks/{tag}_clock"
        for kind in ("applications", "default_applications")
        for long, short, tag in (("graphics", "gr", "graphics"), ("memory", "mem", "mem"))
    },
    **{
        f"ecc.errors.{kind}ed.{period}.total": f"ecc_errors/{period}/dram_{kind}able"
        for kind in ("correct", "uncorrect")
        for period in ("volatile", "aggregate")
    },
}
_REASON_BITS = {
    "gpu_idle": 1,
    "applications_clocks_setting": 2,
    "sw_power_cap": 4,
    "hw_slowdown": 8,
    "sync_boost": 16,
    "sw_thermal_slowdown": 32,
    "hw_thermal_slowdown": 64,
    "hw_power_brake_slowdown": 128,
}


def answer(machine, gpus, action, options):
    style = options.get("--format", "").split(",")
    if "csv" not in style or not set(style) <= {"csv", "noheader", "nounits"}:
        raise Refusal("\"--format=\" switch is missing or invalid. Please run 'nvidia-smi -h' for help.", 2, True)
    names = options[action].split(",")
    fields, rows = _TABLES[action](machine, gpus)
    for name in names:
        if name not in fields:
            raise Refusal(f'Field "{name}" is not a valid field to query.\n', 2, stdout=True)
    lines = [[_cell(row[name], "nounits" in style) for name in names] for row in rows]
    if "noheader" not in style:
        lines.insert(0, [_heading(name, rows) for name in names])
    return "".join(", ".join(line) + "\n" for line in lines)


def _heading(name, rows):
    unit = str(rows[0][name]).rpartition(" ")[2] if rows else "MiB" * ("memory" in name)
    return f"{name} [{unit}]" if unit in _UNITS else name


def _cell(value, without_units):
    text = str(value)
    number, _, unit = text.rpartition(" ")
    if text == NA or text.endswith("deprecated"):
        return f"[{text}]"
    if unit == "C" or (without_units and unit in _UNITS):
        return number
    return text[:-1] if text.endswith("x") and text[:-1].isdecimal() else text


def _find(elements, paths):
    for path in paths.split():
        value = elements
        for tag in path.split("/"):
            value = value.get(tag) if isinstance(value, dict) else None
        if value is not None:
            return value
    return NA


def _gpu_row(machine, gpu):
    elements = describe(machine, gpu)
    elements.update(index=gpu.index, count=len(machine.accelerators), driver_version=machine.driver.version)
    row = {name: _find(elements, paths) for names, paths in _FIELDS.items() for name in names.split()}
    active = set(gpu.reasons)
    for group in ["clocks_throttle_reasons"] + ["clocks_event_reasons"] * (machine.driver.branch >= 535):
        row[f"{group}.active"] = f"0x{sum(_REASON_BITS[name] for name in active):016X}"
        row.update({f"{group}.{name}": "Active" if name in active else "Not Active" for name in _REASON_BITS})
    return row


def _gpus(machine, gpus):
    rows = [_gpu_row(machine, gpu) for gpu in gpus]
    return rows[0].keys(), rows


def _compute_apps(machine, gpus):
    names = ("pid", "name", "process_name", "used_memory", "used_gpu_memory", "gpu_uuid", "gpu_bus_id", "gpu_name")
    values = [
        (app["pid"], *[app["name"]] * 2, *[f"{app['memory_mib']} MiB"] * 2, gpu.uuid, gpu.bus_id, gpu.model)
        for gpu in gpus
        for app in gpu.processes
    ]
    return names, [dict(zip(names, row, strict=True)) for row in values]


def _supported_clocks(machine, gpus):
    names = ("memory", "mem", "graphics", "gr", "gpu_uuid", "gpu_bus_id")
    values = [
        (*[f"{gpu.memory_mhz} MHz"] * 2, *[f"{mhz} MHz"] * 2, gpu.uuid, gpu.bus_id)
        for gpu in gpus
        for mhz in gpu.supported_mhz
    ]
    return names, [dict(zip(names, row, strict=True)) for row in values]


_TABLES = {"--query-gpu": _gpus, "--query-compute-apps": _compute_apps, "--query-supported-clocks": _supported_clocks}
