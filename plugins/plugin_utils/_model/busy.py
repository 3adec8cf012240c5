"""Why a node must be left alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .finding import Check, Finding, Remedy

IDLE = Check(
    "node.idle",
    title="Nobody else is using the node",
    reads="the accelerator tool's process list, scontrol, squeue, kubectl and /run/gpu_cluster_readiness/lock.json",
    rule="Warns, and makes the node `busy`, if an accelerator has a process other than a resident daemon, if Slurm or "
    "Kubernetes has given the node to someone else, or if another run holds it. A node on which either may start work "
    "is not loaded. In a watch, being busy is no problem.",
)
_ADVICE = {
    "work": "wait for the work to end, or drain the node, then run again.",
    "other_run": "wait for that run. If it is dead, set readiness_take_over.",
    "not_cordoned": "cordon the node with `kubectl cordon`, then run again.",
    "no_api": "make `kubectl get nodes` and `kubectl get pods -A` work on the controller for this node's cluster, as "
    "with readiness_kubeconfig and readiness_kube_context, then run again.",
}


@dataclass(frozen=True)
class Busy:
    kind: Literal["work", "other_run", "not_cordoned", "no_api"]
    reason: str

    def finding(self) -> Finding:
        return IDLE.warned(self.reason, "idle", Remedy("rerun", _ADVICE[self.kind]))


@dataclass(frozen=True)
class InKubernetes:
    """What the API has said of a node on which a kubelet runs."""

    name: str | None = None
    is_cordoned: bool = False
    accelerator_pods: list[str] = field(default_factory=list)
    problem: str | None = None

    def work(self) -> Busy | None:
        if not self.accelerator_pods:
            return None
        first, *more = self.accelerator_pods
        return Busy("work", f"Kubernetes has given accelerators to pod {first}" + f" and {len(more)} more" * bool(more))

    def against_load(self) -> Busy | None:
        if self.problem:
            return Busy("no_api", f"a kubelet runs, and Kubernetes cannot say whether the node is free: {self.problem}")
        if not self.is_cordoned:
            return self.work() or Busy("not_cordoned", "Kubernetes may start a pod at any moment")
        return self.work()
