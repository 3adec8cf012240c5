"""`nvidia-smi -q -x`. Tag names change between drivers whatever the DOCTYPE says, so each known name is tried."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..._base.text import ParseError, clean, excerpt, find, to_float, to_int
from ..._probes.pci import normal_address
from ..base import Accelerator, DeviceProcess

_QUERY_ERRORS = ("Unknown Error", "GPU is lost", "GPU requires reset")
_NO_VALUE = ("", "N/A", "Not Supported", "[N/A]", *_QUERY_ERRORS)
_HEALTH_BLOCKS = ("ecc_errors", "remapped_rows", "temperature", "clocks")
_VERSION = re.compile(r"^(\d+(\.\d+)+)")
_REASON_PREFIX = re.compile(r"clocks_(event|throttle)_reason_")
_STRAY_LINE = re.compile(r"^[ \t]*[^<\s][^<>\n]*$", re.MULTILINE)
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&(?!#?\w+;)")


@dataclass
class MemoryHealth:
    ecc_enabled: bool | None = None
    volatile_corrected: int | None = None
    volatile_uncorrected: int | None = None
    lifetime_corrected: int | None = None
    lifetime_uncorrected: int | None = None
    sram_threshold_exceeded: bool | None = None
    unrepairable: bool | None = None
    repair_pending: bool | None = None
    remapped_rows_corrected: int | None = None
    remapped_rows_uncorrected: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    retired_pages: int | None = None
    retirement_pending: bool | None = None


@dataclass
class NvidiaGpu(Accelerator):
    architecture: str | None = None
    pci_device_id: str | None = None
    virtualization: str | None = None
    persistence: bool | None = None
    mig_enabled: bool | None = None
    compute_mode: str | None = None
    recovery_action: str | None = None
    query_error: str | None = None  # what the driver said in place of a health value
    graphics_mhz: int | None = None
    application_graphics_mhz: int | None = None
    application_memory_mhz: int | None = None
    max_graphics_mhz: int | None = None
    max_memory_mhz: int | None = None
    # The highest pair that can be set, which is not always the two maxima.
    top_graphics_mhz: int | None = None
    top_memory_mhz: int | None = None
    clock_reasons: list[str] | None = None
    pcie_generation: int | None = None
    max_pcie_generation: int | None = None
    pcie_width: int | None = None
    max_pcie_width: int | None = None
    memory_temperature_c: float | None = None
    temperature_margin_c: float | None = None  # degrees left before the GPU slows itself down
    power_draw_w: float | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    fabric_state: str | None = None
    fabric_status: str | None = None
    fabric_health: str | None = None  # Healthy, Unhealthy or Limited Capacity
    is_switch_connected: bool = False
    cluster_uuid: str | None = None  # of the rack's NVLink fabric; None where NVLink ends at the node
    clique_id: int | None = None  # the partition of that fabric
    tray: int | None = None  # its place in the rack
    memory_health: MemoryHealth = field(default_factory=MemoryHealth)

    @property
    def domain(self) -> str | None:
        """As Kubernetes' label `nvidia.com/gpu.clique` has it. Racks often share a clique's number."""
        return f"{self.cluster_uuid}.{self.clique_id}" if self.cluster_uuid and self.clique_id is not None else None


@dataclass
class NvidiaSmiReport:
    driver_version: str
    cuda_version: str | None
    attached_gpus: int | None
    devices: list[NvidiaGpu]


def parse(text: str) -> NvidiaSmiReport:
    log = _document(clean(text))
    driver = find(_VERSION, _text(log, "driver_version", "kmd_version"))
    if driver is None:
        raise ParseError("the nvidia-smi report names no driver version")
    devices = [_gpu(index, element) for index, element in enumerate(log.findall("gpu"))]
    cuda = find(_VERSION, _text(log, "cuda_version", "cuda_umd_version"))
    return NvidiaSmiReport(driver, cuda, to_int(_text(log, "attached_gpus")), devices)


def _document(text: str) -> Element:
    start, end = text.find("<nvidia_smi_log>"), text.rfind("</nvidia_smi_log>")
    if start < 0:
        raise ParseError(f"not an nvidia-smi XML report: {excerpt(text)!r}")
    if end < start:
        raise ParseError("the nvidia-smi report is cut short")
    # Starting after the DOCTYPE also rules out entity definitions.
    body = _NOT_XML.sub(" ", _STRAY_LINE.sub("", text[start:end]))
    try:
        return ElementTree.fromstring(body + "</nvidia_smi_log>")
    except (ElementTree.ParseError, UnicodeError) as error:
        raise ParseError(f"the nvidia-smi report is damaged: {error}") from None


def _text(parent: Element, *paths: str) -> str | None:
    values = ((parent.findtext(path) or "").strip() for path in paths)
    return next((value for value in values if value not in _NO_VALUE), None)


def _flag(parent: Element, *paths: str) -> bool | None:
    return {"Yes": True, "Enabled": True, "No": False, "Disabled": False}.get(_text(parent, *paths) or "")


def _mhz(parent: Element, path: str) -> int | None:
    return to_int(_text(parent, path)) or None  # a vGPU guest reports 0


def _gpu(index: int, gpu: Element) -> NvidiaGpu:
    if gpu.find("product_name") is None:
        raise ParseError(f"the nvidia-smi report is damaged: GPU {index} has no product name")
    top_memory, top_graphics = _top_clocks(gpu)
    link = "pci/pci_gpu_link_info"
    virtualization = _text(gpu, "gpu_virtualization_mode/virtualization_mode")
    return NvidiaGpu(
        name=f"GPU{index}",
        index=index,
        model=_text(gpu, "product_name"),
        pci_address=normal_address(_text(gpu, "pci/pci_bus_id") or gpu.get("id", "")),
        architecture=_text(gpu, "product_architecture"),
        pci_device_id=(_text(gpu, "pci/pci_device_id") or "")[:4].lower() or None,
        serial=_text(gpu, "serial"),
        uuid=_text(gpu, "uuid"),
        slot=to_int(_text(gpu, "platformInfo/module_id") or _text(gpu, "gpu_module_id")),
        firmware_version=_text(gpu, "vbios_version"),
        memory_mib=to_int(_text(gpu, "fb_memory_usage/total")),
        # A virtual GPU counts what its host keeps as used.
        memory_used_mib=None if virtualization == "VGPU" else to_int(_text(gpu, "fb_memory_usage/used")),
        processes=[_process(entry) for entry in gpu.findall("processes/process_info")],
        virtualization=virtualization,
        persistence=_flag(gpu, "persistence_mode"),
        mig_enabled=_flag(gpu, "mig_mode/current_mig"),
        compute_mode=_text(gpu, "compute_mode"),
        recovery_action=_recovery_action(gpu),
        query_error=_query_error(gpu),
        graphics_mhz=_mhz(gpu, "clocks/graphics_clock"),
        application_graphics_mhz=_mhz(gpu, "applications_clocks/graphics_clock"),
        application_memory_mhz=_mhz(gpu, "applications_clocks/mem_clock"),
        max_graphics_mhz=_mhz(gpu, "max_clocks/graphics_clock"),
        max_memory_mhz=_mhz(gpu, "max_clocks/mem_clock"),
        top_graphics_mhz=top_graphics,
        top_memory_mhz=top_memory,
        clock_reasons=_clock_reasons(gpu),
        pcie_generation=to_int(_text(gpu, f"{link}/pcie_gen/current_link_gen")),
        max_pcie_generation=to_int(_text(gpu, f"{link}/pcie_gen/max_link_gen")),
        pcie_width=to_int(_text(gpu, f"{link}/link_widths/current_link_width")),
        max_pcie_width=to_int(_text(gpu, f"{link}/link_widths/max_link_width")),
        temperature_c=to_float(_text(gpu, "temperature/gpu_temp")),
        memory_temperature_c=to_float(_text(gpu, "temperature/memory_temp")),
        temperature_margin_c=_temperature_margin(gpu),
        power_draw_w=_watts(gpu, "instant_power_draw", "average_power_draw", "power_draw"),
        power_limit_w=_watts(gpu, "current_power_limit", "power_limit"),
        default_power_limit_w=_watts(gpu, "default_power_limit"),
        fabric_state=_text(gpu, "fabric/state"),
        fabric_status=_text(gpu, "fabric/status"),
        fabric_health=_fabric_health(gpu),
        is_switch_connected=_text(gpu, "platformInfo/peer_type") == "Switch Connected",
        cluster_uuid=_cluster_uuid(gpu),
        clique_id=to_int(_text(gpu, "fabric/cliqueId")),
        tray=to_int(_text(gpu, "platformInfo/tray_index")),
        is_coherent=bool(_flag(gpu, "c2c_mode")),
        memory_health=_memory_health(gpu),
    )


def program_name(command: str) -> str:
    """Some programs put their arguments in their name, and those are not ours to report."""
    return (command.split() or [""])[0].rpartition("/")[2]


def _process(entry: Element) -> DeviceProcess:
    return DeviceProcess(to_int(_text(entry, "pid")), program_name(_text(entry, "process_name") or ""))


def _watts(gpu: Element, *tags: str) -> float | None:
    return to_float(
        _text(gpu, *(f"{block}/{tag}" for block in ("gpu_power_readings", "power_readings") for tag in tags))
    )


def _top_clocks(gpu: Element) -> tuple[int | None, int | None]:
    pairs = [
        (_mhz(memory, "value") or 0, to_int(graphics.text) or 0)
        for memory in gpu.findall("supported_clocks/supported_mem_clock")
        for graphics in memory.findall("supported_graphics_clock")
    ]
    memory_mhz, graphics_mhz = max(pairs, default=(0, 0))
    return memory_mhz or None, graphics_mhz or None


def _clock_reasons(gpu: Element) -> list[str] | None:
    reasons = gpu.findall("clocks_event_reasons/*") or gpu.findall("clocks_throttle_reasons/*")
    states = {_REASON_PREFIX.sub("", reason.tag): (reason.text or "").strip() for reason in reasons}
    if not {"Active", "Not Active"} & set(states.values()):
        return None
    return [name for name, state in states.items() if state == "Active"]


def _query_error(gpu: Element) -> str | None:
    values = (
        text.strip(" []\t\n") for name in _HEALTH_BLOCKS for block in gpu.findall(name) for text in block.itertext()
    )
    return next((value for value in values if value in _QUERY_ERRORS), None)


def _recovery_action(gpu: Element) -> str | None:
    if _flag(gpu, "gpu_reset_status/reset_required"):
        return "Reset"
    if _flag(gpu, "gpu_reset_status/drain_and_reset_recommended"):
        return "Drain and Reset"
    no_reset_needed = _flag(gpu, "gpu_reset_status/reset_required") is False
    return _text(gpu, "gpu_recovery_action") or ("None" if no_reset_needed else None)


def _cluster_uuid(gpu: Element) -> str | None:
    """An HGX board gives zeros, and so does a tray that could not join its rack."""
    uuid = (_text(gpu, "fabric/clusterUuid") or "").lower()
    return uuid if re.fullmatch(r"[0-9a-f-]{36}", uuid) and uuid.strip("0-") else None


def _fabric_health(gpu: Element) -> str | None:
    """Drivers before 580 give the details, but no summary."""
    summary = _text(gpu, "fabric/health/summary")
    if summary is None and _text(gpu, "fabric/health/route_unhealthy") == "True":
        return "Unhealthy"
    return summary or ("Limited Capacity" if _text(gpu, "fabric/health/bandwidth") == "Degraded" else None)


def _temperature_margin(gpu: Element) -> float | None:
    margin = to_float(_text(gpu, "temperature/gpu_temp_tlimit"))
    if margin is not None:
        return margin
    now = to_float(_text(gpu, "temperature/gpu_temp"))
    limit = to_float(_text(gpu, "temperature/gpu_temp_max_gpu_threshold", "temperature/gpu_temp_slow_threshold"))
    # Some drivers print margins, which are near zero, under the names of the absolute limits.
    return limit - now if now is not None and limit is not None and limit > 50 else None


def _total(gpu: Element, *paths: str) -> int | None:
    counts = [count for count in (to_int(_text(gpu, path)) for path in paths) if count is not None]
    return sum(counts) if counts else None


def _memory_health(gpu: Element) -> MemoryHealth:
    corrected = ("sram_correctable", "dram_correctable", "single_bit/total")
    uncorrected = (
        "sram_uncorrectable",
        "sram_uncorrectable_parity",
        "sram_uncorrectable_secded",
        "dram_uncorrectable",
        "double_bit/total",
    )

    def errors(period: str, tags: tuple[str, ...]) -> int | None:
        return _total(gpu, *(f"ecc_errors/{period}/{tag}" for tag in tags))

    return MemoryHealth(
        ecc_enabled=_flag(gpu, "ecc_mode/current_ecc"),
        volatile_corrected=errors("volatile", corrected),
        volatile_uncorrected=errors("volatile", uncorrected),
        lifetime_corrected=errors("aggregate", corrected),
        lifetime_uncorrected=errors("aggregate", uncorrected),
        sram_threshold_exceeded=_flag(gpu, "ecc_errors/aggregate/sram_threshold_exceeded"),
        unrepairable=_flag(gpu, "ecc_errors/unrepairable_memory"),
        repair_pending=_flag(gpu, "ecc_errors/channel_repair_pending") or _flag(gpu, "ecc_errors/tpc_repair_pending"),
        remapped_rows_corrected=_total(gpu, "remapped_rows/remapped_row_corr"),
        remapped_rows_uncorrected=_total(gpu, "remapped_rows/remapped_row_unc"),
        remap_pending=_flag(gpu, "remapped_rows/remapped_row_pending"),
        remap_failed=_flag(gpu, "remapped_rows/remapped_row_failure"),
        retired_pages=_total(
            gpu,
            "retired_pages/multiple_single_bit_retirement/retired_count",
            "retired_pages/double_bit_retirement/retired_count",
        ),
        retirement_pending=_flag(gpu, "retired_pages/pending_retirement", "retired_pages/pending_blacklist"),
    )
