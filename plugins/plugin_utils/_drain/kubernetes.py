"""Kubernetes' side of a drain: cordons, and each node's status as a condition and as labels. No pod is touched."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from .._base import clock
from .._kubernetes import matching
from .._kubernetes.api import MANAGER, ApiNode, Kubectl, KubernetesError
from .._model.evidence.rule import GOOD
from .._report import drain_reason
from .latest import NodeVerdict
from .planning import DrainStep, Seat

_REASON = f"{MANAGER}/cordoned-for"
_STATUS, _LEAF_GROUP = f"{MANAGER}/status", f"{MANAGER}/leaf-group"
_CONDITION = "GpuClusterReadinessFailed"  # true means faulty, as with the node problem detector
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)


def match(verdicts: Iterable[NodeVerdict], listed: list[ApiNode]) -> dict[str, ApiNode]:
    known = ((verdict.name, verdict.known_as) for verdict in verdicts)
    ids = {name: matching.MachineIds(it["machine_id"], it["system_uuid"], it["boot_id"]) for name, it in known if it}
    return matching.match(ids, listed)


def seat_of(node: ApiNode) -> Seat:
    """The annotation alone is no mark: it stays when an administrator uncordons the node, and later cordons it."""
    mark = drain_reason.read(node.annotations.get(_REASON)) if node.is_cordoned and node.is_cordoned_by_us else None
    return Seat(
        "kubernetes", node.name, mark, "somebody else has cordoned it" if node.is_cordoned and not mark else None
    )


def carry_out(kubectl: Kubectl, step: DrainStep) -> None:
    """Raises KubernetesError."""
    node = kubectl.node(step.seat.name)
    if seat_of(node) != step.seat:
        raise KubernetesError("somebody has changed it in the meantime")
    about = {"name": node.name, "resourceVersion": node.version}  # So the API refuses if another change comes between.
    if step.move == "return":
        kubectl.patch(
            node.name, {"metadata": {**about, "annotations": {_REASON: None}}, "spec": {"unschedulable": None}}
        )
    else:
        kubectl.apply({"metadata": {**about, "annotations": {_REASON: step.reason}}, "spec": {"unschedulable": True}})


def news_for(verdict: NodeVerdict, node: ApiNode) -> list[dict[str, Any]]:
    """The patches that bring the node's labels and condition up to date."""
    labels: dict[str, str | None] = {_STATUS: verdict.status}
    if verdict.is_described:
        labels[_LEAF_GROUP] = verdict.leaf_group and _label_value(verdict.leaf_group)
    patches: list[dict[str, Any]] = []
    if changed := {name: value for name, value in labels.items() if node.labels.get(name) != value}:
        patches.append({"metadata": {"labels": changed}})
    condition = {
        "type": _CONDITION,
        "status": "True" if verdict.failed else "False" if verdict.status in GOOD else "Unknown",
        "reason": verdict.status.title().replace("_", ""),
        "message": drain_reason.written(verdict.failed) if verdict.failed else "No failure stands.",
    }
    earlier, now = node.conditions.get(_CONDITION, {}), clock.written(clock.now())
    if not condition.items() <= earlier.items():
        since = earlier.get("lastTransitionTime") if earlier.get("status") == condition["status"] else None
        times = {"lastHeartbeatTime": now, "lastTransitionTime": since or now}
        patches.append({"status": {"conditions": [{**condition, **times}]}})
    return patches


def publish(kubectl: Kubectl, name: str, patches: list[dict[str, Any]]) -> None:
    """Raises KubernetesError."""
    for patch in patches:
        kubectl.patch(name, patch, *["--subresource=status"] * ("status" in patch))


def _label_value(text: str) -> str:
    """A leaf group is named after a switch, whose name may hold anything. A digest keeps two such names apart."""
    if _LABEL_VALUE.fullmatch(text):
        return text
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{'-'.join(re.findall(r'[A-Za-z0-9]+', text))[:54]}-{digest}".lstrip("-")
