"""Xids and SXids: what each means, and their checks. From NVIDIA's Xid catalogue and Fabric Manager guide.

The catalogue gives no action from 162 on. Those codes are judged by their names in the driver's nverror.h.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ....module_utils._base.problem import problem_with
from ....module_utils._vendors.nvidia.kernel_log import DriverError
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ..._model.error_counts import KERNEL_LOG, unread_log
from ..._model.finding import Check, Finding, Remedy, Status
from ..._model.rules import vendor_check
from ..._model.run import Node


@dataclass(frozen=True)
class Meaning:
    text: str
    status: Status  # "pass" for an application's own mistake
    remedy: Remedy


_APPLICATION = Remedy("rerun", "restart the application; the fault is usually its own.")
_RESTART = Remedy("rerun", "restart the application; if the error returns, report it to the vendor.")
_REPORT = Remedy("return", "the GPU still works, but report this to the vendor.")
_UPDATE = Remedy("configure", "install a guest driver that fits the host's.")
_WATCH = Remedy("reset", "reset the GPU when it is free, and see what gpu.row_remap and gpu.memory_errors say.")
_RESET = Remedy("reset", "drain and reboot the node; if the error returns, have the GPU replaced.")
_POWER_CYCLE = Remedy("reseat", "power-cycle the node, and check the GPU's seat and power cables.")
_SWITCH = Remedy("reset", "drain and reboot the node; if the error returns, have the GPU board replaced.")
_WATCH_LINKS = Remedy("reset", "reboot when the node is free, and see whether it returns under load.")

_NVLINK_ERROR = Meaning("NVLink error", "fail", _RESET)
_COPY_ENGINES = (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136))
_MEDIA_ENGINES = (60, 68, 82, 83, 84, 86, 88, 89, *range(96, 106), 139)
_XIDS = {
    8: Meaning("the GPU stopped processing", "warn", _RESTART),
    13: Meaning("graphics engine exception", "pass", _APPLICATION),
    31: Meaning("memory page fault", "pass", _APPLICATION),
    37: Meaning("the firmware was given a method that it does not have", "pass", _APPLICATION),
    43: Meaning("a channel was stopped", "pass", _APPLICATION),
    45: Meaning("clean-up after another error", "pass", _APPLICATION),
    46: Meaning("the GPU stopped processing", "fail", _RESET),
    48: Meaning("double-bit memory error", "fail", _RESET),
    54: Meaning("auxiliary power is missing", "fail", _POWER_CYCLE),
    62: Meaning("an internal controller halted", "fail", _RESET),
    63: Meaning("a memory row was marked for remapping", "warn", _WATCH),
    64: Meaning("remapping a memory row failed", "fail", _RESET),
    69: Meaning("graphics engine class error", "warn", _RESTART),
    74: _NVLINK_ERROR,
    78: Meaning("a virtual GPU could not start", "warn", _UPDATE),
    79: Meaning("the GPU fell off the bus", "fail", _POWER_CYCLE),
    80: Meaning("corrupt data was sent to the GPU", "warn", _RESTART),
    92: Meaning("many single-bit memory errors", "warn", _WATCH),
    93: Meaning("the infoROM is past its wear limit", "warn", _REPORT),
    94: Meaning("contained memory error", "warn", _WATCH),
    95: Meaning("uncontained memory error", "fail", _RESET),
    109: Meaning("context switch timeout", "fail", _RESET),
    110: Meaning("security fault", "fail", _RESET),
    119: Meaning("the GPU's system processor timed out", "fail", _RESET),
    120: Meaning("error in the GPU's system processor", "fail", _RESET),
    121: Meaning("error on the link to the CPU", "warn", _REPORT),
    136: Meaning("link training failed", "fail", _RESET),
    137: Meaning("a peer made an illegal access over NVLink", "pass", _APPLICATION),
    140: Meaning("unrecovered memory error", "fail", _RESET),
    143: Meaning("the GPU failed to initialise", "fail", _RESET),
    151: Meaning("rotating the encryption keys failed", "fail", _RESET),
    154: Meaning("the driver asks for a recovery action", "fail", _RESET),
    155: Meaning("NVLink error raised by software", "fail", _RESET),
    156: Meaning("a part of the GPU waits for a reset to be retired", "fail", _RESET),
    157: Meaning("retiring a part of the GPU failed", "warn", _REPORT),
    158: Meaning("fatal timeout", "fail", _RESET),
    159: Meaning("error in an access over the link to the CPU", "warn", _RESTART),
    160: Meaning("a memory channel was marked for retirement", "warn", _WATCH),
    161: Meaning("retiring a memory channel failed", "warn", _REPORT),
    162: Meaning("power smoothing works again", "pass", _REPORT),
    167: Meaning("fatal PCIe timeout", "fail", _POWER_CYCLE),
    168: Meaning("errors have reduced the usable memory", "warn", _REPORT),
    169: Meaning("the security controller halted", "fail", _RESET),
    171: Meaning("uncorrectable DRAM error", "fail", _RESET),
    172: Meaning("uncorrectable SRAM error", "fail", _RESET),
    173: Meaning("the link to the CPU failed", "fail", _RESET),
    175: Meaning("the memory subsystem stopped the GPU's system processor", "fail", _RESET),
    176: Meaning("many corrected PCIe errors", "warn", _POWER_CYCLE),
    **dict.fromkeys((38, 44, 66, 67, 141), Meaning("driver or firmware error", "warn", _REPORT)),
    **dict.fromkeys((163, 164, 165), Meaning("power smoothing is off or worn", "warn", _REPORT)),
    **dict.fromkeys((166, 170), Meaning("error in encrypted NVLink traffic", "warn", _WATCH_LINKS)),
    **dict.fromkeys((11, 25, 32), Meaning("invalid command stream", "pass", _APPLICATION)),
    **dict.fromkeys((106, 107), Meaning("test message", "pass", _APPLICATION)),
    **dict.fromkeys(_COPY_ENGINES, Meaning("copy engine error", "warn", _RESTART)),
    **dict.fromkeys(_MEDIA_ENGINES, Meaning("video or image engine error", "warn", _RESTART)),
    **dict.fromkeys(range(144, 151), _NVLINK_ERROR),
}
_UNLISTED = Meaning("see NVIDIA's Xid catalogue", "warn", Remedy("reset", "do what the catalogue says for this code."))
_NON_FATAL_SWITCH = Meaning("non-fatal NVSwitch error", "warn", _WATCH_LINKS)
_ALWAYS_FATAL_SXIDS = {12020, 22003, 22011, *range(23001, 23018)}
_RECOVERY_ACTION = 154


def _codes_that(status: Status) -> str:
    return ", ".join(str(code) for code in sorted(_XIDS) if _XIDS[code].status == status)


def meaning_of(error: DriverError) -> Meaning:
    if error.kind == "SXid":
        is_fatal = error.fatal_events > 0 or error.code in _ALWAYS_FATAL_SXIDS
        return Meaning("fatal NVSwitch error", "fail", _SWITCH) if is_fatal else _NON_FATAL_SWITCH
    meaning = _XIDS.get(error.code, _UNLISTED)
    if error.code == _RECOVERY_ACTION and error.message.rstrip().endswith("(None)"):
        return Meaning("the recovery action was withdrawn", "pass", meaning.remedy)
    if meaning is _NVLINK_ERROR and error.non_fatal_events == error.lines and not error.fatal_events:
        return Meaning("non-fatal NVLink error", "warn", _WATCH_LINKS)
    return meaning


@vendor_check(
    NvidiaFacts,
    "gpu.xid",
    title="No GPU has logged an error since boot",
    reads=KERNEL_LOG,
    rule=f"By NVIDIA's Xid catalogue. Fails on {_codes_that('fail')}; an NVLink error marked non-fatal only warns. An "
    f"application's own faults and mere notices ({_codes_that('pass')}) pass. Other codes warn.",
)
def xid(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    problem = problem_with("driver_errors", gpu.problems)
    if problem:
        yield unread_log(check, problem)
    yield from _logged(check, gpu, "Xid")


@vendor_check(
    NvidiaFacts,
    "gpu.sxid",
    title="No NVSwitch has logged an error since boot",
    reads=KERNEL_LOG,
    rule="Fails on a fatal SXid and warns on a non-fatal one (Fabric Manager guide).",
)
def sxid(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    if gpu.nvswitch_count or any(error.kind == "SXid" for error in gpu.driver_errors or ()):
        yield from _logged(check, gpu, "SXid")


def _logged(check: Check, gpu: NvidiaFacts, kind: str) -> Iterator[Finding]:
    names = {device.pci_address: device.name for device in gpu.devices}
    errors = [error for error in gpu.driver_errors or () if error.kind == kind]
    for error in errors:
        meaning = meaning_of(error)
        component = names.get(error.pci_address, error.pci_address)
        observed = f"{kind} {error.code}: {meaning.text}"
        yield check.finding(meaning.status, observed, "none", meaning.remedy, component, f"kernel log: {error.message}")
    if not errors and gpu.driver_errors is not None and not problem_with("driver_errors", gpu.problems):
        yield check.passed("none", "none")
