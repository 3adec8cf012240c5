"""Why a node must be left alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .finding import Check, Finding, Remedy

IDLE = Check(
    "node.idle",
    title="Nobody else is using the node",
    reads="the accelerator tool's process list, scontrol, squeue and /run/gpu_cluster_readiness/lock.json",
    rule="Warns, and makes the node `busy`, if an accelerator has a process other than a resident daemon, if Slurm has "
    "given the node to someone else, or if another run holds it. A node on which Slurm may start a job is not loaded.",
)
_ADVICE = {
    "work": "wait for the work to end, or drain the node, then run again.",
    "other_run": "wait for that run. If it is dead, set readiness_take_over.",
}


@dataclass(frozen=True)
class Busy:
    kind: Literal["work", "other_run"]
    reason: str

    def finding(self) -> Finding:
        return IDLE.warned(self.reason, "idle", Remedy("rerun", _ADVICE[self.kind]))
