"""NVMe drives: how many there are, and what they say of themselves."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._probes.nvme import DriveHealth
from ..._model.finding import Check, Finding, NotTested, Remedy
from ..._model.history import failed_parts
from ..._model.rules import pool_check, rule_for, usual_or_greatest
from ..._model.run import Node, Run

# The bits of Critical Warning in the NVMe base specification's SMART log.
_WARNINGS = (
    "spare blocks under the threshold",
    "temperature out of range",
    "reliability degraded",
    "read-only",
    "backup of its volatile memory failed",
    "persistent memory region read-only",
)
_TEMPERATURE_BIT = 1 << 1
_WORN_PERCENT = 90
_REPLACE = Remedy("return", "replace the drive; `nvme list` shows its serial number.")


@pool_check(
    "host.nvme_count",
    title="All NVMe drives are there",
    reads="/sys/class/nvme",
    rule="Fails below `readiness_expect.nvme_count`. Without that, warns below most nodes of the pool, except in a "
    "guest, whose network volumes look like drives.",
)
def nvme_count(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    counts = {node: len(node.facts.host.drives) for node in nodes if node.facts.host.drives is not None}
    usual = int(usual_or_greatest(counts.values()) or 0)
    remedy = Remedy("reseat", "find the missing drive in the BMC's inventory, and reseat or replace it.")
    for node, count in counts.items():
        declared = node.options.expect.nvme_count
        if declared is not None:
            yield node, check.required(count >= declared, count, declared, remedy)
        elif node.facts.host.is_virtual_machine or not usual:
            yield node, check.not_applicable(f"{count} drives, and no number to hold them to")
        else:
            yield node, check.advised(count >= usual, count, usual, remedy)


HEALTH = Check(
    "host.nvme_health",
    title="The NVMe drives call themselves healthy",
    reads="nvme smart-log",
    rule="Fails for a dead drive, and on any critical warning but that of temperature, which warns. So do media errors "
    f"and {_WORN_PERCENT}% of the rated writes. Not tested without nvme-cli, or where a guest's drive does not answer.",
)


@rule_for(HEALTH)
def nvme_health(run: Run) -> Iterator[tuple[Node, Finding | NotTested]]:
    return ((node, it) for node in run.accelerator_nodes for it in _health(run, node))


def _health(run: Run, node: Node) -> Iterator[Finding | NotTested]:
    for drive in node.facts.host.drives or ():
        if drive.state == "dead":
            yield HEALTH.failed("the kernel has given it up", "live", _REPLACE, component=drive.name)
        elif drive.health:
            yield _judged(HEALTH, drive.name, drive.health)
        elif drive.problem and not node.facts.host.is_virtual_machine:
            yield HEALTH.unreadable(drive.problem, drive.name)
        elif drive.state != "live":
            yield HEALTH.unknown(f"its state is {drive.state}", component=drive.name)
        else:
            why = "a guest's drive gives no health log" if drive.problem else "it needs nvme-cli, and root"
            yield NotTested("NVMe health", why)
            # This keeps the failure standing, unless the drive has been replaced.
            for name, failure in failed_parts(run, node, HEALTH).items():
                if drive.serial in failure.serials or not (drive.serial and failure.serials):
                    yield HEALTH.not_applicable(why, component=name)


def _judged(check: Check, name: str, health: DriveHealth) -> Finding:
    warnings = [text for bit, text in enumerate(_WARNINGS) if health.critical_warning >> bit & 1]
    if health.critical_warning & ~_TEMPERATURE_BIT:
        return check.failed(
            ", ".join(warnings) or "a critical warning", "no critical warning", _REPLACE, component=name
        )
    if warnings:
        return check.warned(warnings[0], "no critical warning", Remedy("reseat", "check its cooling."), component=name)
    seen = f"{health.media_errors} media errors, {health.used_percent}% of its life used"
    is_sound = not health.media_errors and health.used_percent < _WORN_PERCENT
    return check.advised(is_sound, seen, f"no media error, under {_WORN_PERCENT}% used", _REPLACE, component=name)
