"""The health of each NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._base.problem import Problem, problem_with
from ....module_utils._vendors.ascend.probe import AscendFacts
from ..._model.finding import Check, Finding, NotTested, Remedy
from ..._model.rules import vendor_check
from ..._model.run import Node


def unread(check: Check, problem: Problem | None, component: str | None = None) -> Finding:
    """Older drivers refuse some queries, so no repair of the node would help there."""
    reason, source = (problem.reason, problem.source) if problem else ("npu-smi did not say", check.reads)
    advice = f"make `{source}` work as root on the node. If the driver lacks that query, install a newer Ascend HDK."
    return check.unknown(reason, Remedy("configure", advice), component=component, source=source)


def _unread(check: Check, gpu: AscendFacts, subject: str, component: str | None = None) -> Finding:
    return unread(check, problem_with(subject, gpu.problems), component)


@vendor_check(
    AscendFacts,
    "npu.health",
    title="Every NPU reports its health as OK",
    reads="npu-smi info",
    rule="Warning warns; Alarm, Critical and any other state fail. The error codes come from `npu-smi info -t health`.",
)
def health(check: Check, _node: Node, gpu: AscendFacts) -> Iterator[Finding]:
    for chip in gpu.devices:
        observed = "; ".join(filter(None, [chip.health, " ".join(chip.health_codes), *chip.health_details]))
        remedy = Remedy("reset", "look the codes up in Huawei's fault reference; drain the node and reset the NPU.")
        judge = check.advised if chip.health == "Warning" else check.required
        yield judge(chip.health == "OK", observed, "OK", remedy, component=chip.name)


@vendor_check(
    AscendFacts,
    "npu.memory_errors",
    title="NPU memory has no uncorrected errors",
    reads="npu-smi info -t ecc",
    rule="Fails on a double-bit error since the last reset, on a page that waits to be isolated, and at "
    "the threshold `retired_pages`, since Huawei's own limit was not found. "
    "Warns at the threshold `corrected_ecc_errors`.",
)
def memory_errors(check: Check, node: Node, gpu: AscendFacts) -> Iterator[Finding]:
    for chip in gpu.devices:
        errors = chip.memory_errors
        if errors is None and not (gpu.is_for_training or problem_with(f"ecc {chip.card_id}", gpu.problems)):
            yield check.not_applicable("this inference card gives no counts", component=chip.name)
        elif errors is None:
            yield _unread(check, gpu, f"ecc {chip.card_id}", chip.name)
        elif errors.isolated_pages >= node.options.thresholds.retired_pages:
            remedy = Remedy("return", "its memory is wearing out.")
            expected = f"fewer than {node.options.thresholds.retired_pages}"
            yield check.failed(f"{errors.isolated_pages} isolated pages", expected, remedy, component=chip.name)
        elif errors.uncorrected or errors.pages_to_isolate:
            observed = f"{errors.uncorrected} double-bit errors, {errors.pages_to_isolate} pages to isolate"
            remedy = Remedy("reset", "drain the node and reset the NPU, which takes the bad pages out of use.")
            yield check.failed(observed, "none", remedy, component=chip.name)
        else:
            limit = node.options.thresholds.corrected_ecc_errors
            remedy = Remedy("reset", "reset the NPU, and return it if the count climbs again.")
            observed = f"{errors.corrected} corrected errors"
            yield check.advised(errors.corrected < limit, observed, f"fewer than {limit}", remedy, component=chip.name)


@vendor_check(
    AscendFacts,
    "npu.firmware",
    title="Each NPU's firmware fits the driver",
    reads="npu-smi info -t board",
    rule="Fails where npu-smi's own Compatibility field is NOK. UNKNOWN is unknown. NOT SUPPORT, which root gets where "
    "the driver makes no such judgement, does not apply.",
)
def firmware(check: Check, node: Node, gpu: AscendFacts) -> Iterator[Finding | NotTested]:
    remedy = Remedy("configure", "install the driver and the firmware of one Ascend HDK release.")
    for chip in gpu.devices:
        if chip.is_firmware_compatible is not None:
            expected = f"firmware for driver {gpu.driver_version}"
            yield check.required(
                chip.is_firmware_compatible, chip.firmware_version, expected, remedy, component=chip.name
            )
        elif chip.firmware_compatibility not in (None, "NOT SUPPORT"):
            reason = f"npu-smi cannot tell whether firmware {chip.firmware_version or 'NA'} fits the driver"
            yield check.unknown(reason, remedy, component=chip.name)
        elif chip.firmware_compatibility and not node.facts.is_privileged:
            yield unread(check, None, chip.name)
        elif (
            chip.firmware_compatibility
            or chip.firmware_version
            or not (gpu.is_for_training or problem_with(f"board {chip.card_id}", gpu.problems))
        ):
            yield (skipped := NotTested("NPU firmware", "this driver does not judge its firmware"))
            yield check.not_applicable(skipped.why, component=chip.name)
        else:
            yield _unread(check, gpu, f"board {chip.card_id}", chip.name)
