"""What was ordered, as `readiness_expect` declares it, beside what the nodes have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from .._inspect.expectation import DRAFTED_VALUES, ORDER_CHECKS, is_about
from .._model.finding import Finding
from .._model.history import History
from .._model.report_types import FindingRecord, NodeRecord, OrderRecord
from .._model.run import Node, Run
from .._store.records import finding_record
from .wording import as_text


class Item(NamedTuple):
    title: str
    is_basic: bool = False  # listed even if nothing was declared


ITEMS = {
    "accelerator_model": Item("Accelerator model", is_basic=True),
    "accelerator_count": Item("Accelerators in a node", is_basic=True),
    "rail_count": Item("Rails in a node", is_basic=True),
    "rail_gbits_s": Item("Rate of a rail, Gb/s", is_basic=True),
    "host_memory_gib": Item("Host memory, GiB", is_basic=True),
    "dimm_count": Item("Memory modules"),
    "nvme_count": Item("NVMe drives", is_basic=True),
    "cpu_count": Item("Logical CPUs"),
    "nvlink_count": Item("NVLinks of a GPU"),
    "domain_node_count": Item("Nodes in a domain"),
    "power_limit_w": Item("Power limit, W"),
    "rail_mtu": Item("MTU of a rail"),
    "accelerator_firmware_version": Item("Accelerator firmware"),
    "rail_firmware_version": Item("Adapter firmware"),
    "driver_version": Item("Driver"),
    "kernel_version": Item("Kernel"),
    "mounts": Item("Mounts"),
    "containers": Item("Containers"),
}
_VALUES: dict[str, Callable[[Node], list[Any]]] = {
    **DRAFTED_VALUES,
    "host_memory_gib": lambda node: [round(node.facts.host_memory_mib / 1024)] if node.facts.host_memory_mib else [],
    "dimm_count": lambda node: [len(node.facts.host.memory_modules)] if node.facts.host.memory_modules else [],
}
_NOT_READ = "not read"


def compare(run: Run, nodes: Iterable[Node], records: Mapping[str, NodeRecord]) -> list[OrderRecord]:
    groups: dict[tuple[str, str, str | None], list[Node]] = {}
    for node in (it for it in nodes if it.has_accelerator and records[it.name]["status"] != "not_selected"):
        for key, item in ITEMS.items():
            declared = getattr(node.options.expect, key)
            if declared is not None or item.is_basic:
                groups.setdefault((node.pool or "", key, None if declared is None else as_text(declared)), []).append(
                    node
                )
    rows: list[OrderRecord] = []
    today = _judged_by_todays_order(run)
    for (pool, key, ordered), members in groups.items():
        every = {node: [*records[node.name]["findings"], *today.get(node, ())] for node in members}
        findings = {node: [it for it in own if is_about(key, it["check"], it["source"])] for node, own in every.items()}
        delivered = Counter(_delivered(node, key, findings[node]) for node in members)
        failing = sum(any(it["status"] in ("fail", "unknown") for it in own) for own in findings.values())
        if ordered is not None or set(delivered) != {_NOT_READ}:
            counts = dict(delivered.most_common())
            rows.append({"pool": pool, "item": key, "ordered": ordered, "delivered": counts, "failing": failing})
    return sorted(rows, key=lambda row: (row["pool"], list(ITEMS).index(row["item"])))


def _judged_by_todays_order(run: Run) -> dict[Node, list[FindingRecord]]:
    """The nodes that keep their earlier results were judged by the order as it was declared then."""
    found: dict[Node, list[FindingRecord]] = {}
    rules = (rule for rule in run.catalogue.rules if any(check.id in ORDER_CHECKS for check in rule.checks))
    for rule in rules if run.state(History).baseline else ():
        for node, it in rule.findings(run.with_earlier_nodes()):
            if isinstance(it, Finding) and not run.is_seen_now(node):
                found.setdefault(node, []).append(finding_record(it))
    return found


def _delivered(node: Node, key: str, findings: list[FindingRecord]) -> str:
    """From the facts, or else as the item's check saw it: its problems if it had any."""
    if key in _VALUES:
        values = _VALUES[key](node)
    else:
        read = [it for it in findings if it["status"] in ("pass", "warn", "fail")]
        values = [it["observed"] for it in [it for it in read if it["status"] != "pass"] or read]
    return " and ".join(dict.fromkeys(map(as_text, values))) or _NOT_READ
