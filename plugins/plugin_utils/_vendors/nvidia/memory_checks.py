"""GPU memory: errors, and whether the GPU has repaired them."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import vendor_check
from ..._model.run import Node

SMI_XML = "nvidia-smi -q -x"
_RETURN = Remedy("return", "run NVIDIA's field diagnostic, which confirms it, and have the GPU replaced.")
_RESET = Remedy("reset", "drain the node and reset the GPU or reboot, then run again.")


@vendor_check(
    NvidiaFacts,
    "gpu.ecc_mode",
    title="ECC is on",
    reads=SMI_XML,
    rule="Warns if a GPU that has ECC runs without it.",
)
def ecc_mode(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    remedy = Remedy("configure", "turn it on with `nvidia-smi -e 1`, then reboot.")
    for device in gpu.devices:
        enabled = device.memory_health.ecc_enabled
        if enabled is None:
            yield check.not_applicable("the GPU has no ECC", component=device.name)
        else:
            yield check.advised(enabled, "on" if enabled else "off", "on", remedy, component=device.name)


@vendor_check(
    NvidiaFacts,
    "gpu.memory_errors",
    title="GPU memory has had no uncorrected error",
    reads=SMI_XML,
    rule="Fails on an uncorrected error since the last reset, on SRAM errors past NVIDIA's threshold, and on memory "
    "that cannot be repaired. Warns from `corrected_ecc_errors` (10,000, as Azure's health checks) since the last "
    "reset, or `lifetime_corrected_ecc_errors` (50 million, as facebookresearch/gcm).",
)
def memory_errors(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    recent_limit, lifetime_limit = (
        node.options.thresholds.corrected_ecc_errors,
        node.options.thresholds.lifetime_corrected_ecc_errors,
    )
    for device in gpu.devices:
        memory, name = device.memory_health, device.name
        if memory.sram_threshold_exceeded or memory.unrepairable:
            observed = "unrepairable memory" if memory.unrepairable else "SRAM error threshold exceeded"
            yield check.failed(observed, "none", _RETURN, component=name)
        elif memory.volatile_uncorrected is None:
            yield check.not_applicable("the GPU counts no ECC errors", component=name)
        elif memory.volatile_uncorrected:
            yield check.failed(f"{memory.volatile_uncorrected} uncorrected", "none", _RESET, component=name)
        elif (memory.lifetime_corrected or 0) >= lifetime_limit:
            observed = f"{memory.lifetime_corrected} corrected in its life"
            yield check.warned(observed, f"under {lifetime_limit}", _RETURN, component=name)
        else:
            corrected = memory.volatile_corrected or 0
            observed = f"{corrected} corrected"
            yield check.advised(corrected < recent_limit, observed, f"under {recent_limit}", _RESET, component=name)


@vendor_check(
    NvidiaFacts,
    "gpu.row_remap",
    title="Bad memory rows have been replaced",
    reads=SMI_XML,
    rule="Fails if a remap has failed, which is NVIDIA's criterion for a return, or a repair waits for a reset. "
    "Rows that were remapped are repaired, and pass.",
)
def row_remap(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    for device in gpu.devices:
        memory, name = device.memory_health, device.name
        if memory.remap_failed:
            yield check.failed("a remap failed", "none failed", _RETURN, component=name)
        elif memory.remap_pending or memory.repair_pending:
            yield check.failed("a repair is pending", "none pending", _RESET, component=name)
        elif memory.remap_failed is None or memory.remap_pending is None:
            yield check.not_applicable("the GPU reports no row remapping", component=name)
        else:
            rows = (memory.remapped_rows_corrected or 0) + (memory.remapped_rows_uncorrected or 0)
            yield check.passed(f"{rows} rows repaired", "none pending or failed", component=name)


@vendor_check(
    NvidiaFacts,
    "gpu.retired_pages",
    title="Few memory pages are retired",
    reads=SMI_XML,
    rule="For GPUs before Ampere. Fails if a retirement waits for a reset, or from `retired_pages` (60; "
    "Azure's health checks use 62).",
)
def retired_pages(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    limit = node.options.thresholds.retired_pages
    for device in gpu.devices:
        pages, name = device.memory_health.retired_pages, device.name
        if pages is None:
            yield check.not_applicable("the GPU does not retire pages", component=name)
        elif device.memory_health.retirement_pending and pages < limit:
            yield check.failed("a retirement is pending", "none pending", _RESET, component=name)
        else:
            yield check.required(pages < limit, pages, f"under {limit}", _RETURN, component=name)
