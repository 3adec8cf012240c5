"""The phases of a run as people see them, on the console and on the certificate, and the time that each took."""

from __future__ import annotations

from dataclasses import dataclass, field

from .evidence import proofs
from .finding import LoadTest

TITLES = {
    "inspection": "Inspection",
    "fabric": "Switches and cables",
    "settings": "Settings",
    "dcgm": "DCGM diagnostics",
    "computation": "Computation on each accelerator",
    "copies": "Memory copies and the vote",
    "within_nodes": "Collective within each node",
    "storage": "Storage",
    "partner": "Borrowing a partner",
    "rails": "Transfers over each rail",
    "across_nodes": "Collectives across nodes",
    "soak": "Soak",
    "training": "Training job",
    "health": "Health after the load",
    "report": "Report",
    "toolkit": "Toolkit",
    "restore": "Restoring",
    "diagnosis": "Diagnosis",
    "drain": "Schedulers",
    "merge": "Merging",
}

# A stage that is not listed belongs to the phase before it.
BEGUN_BY = {
    "inspect.plan": "inspection",
    "fabric.plan": "fabric",
    "configure.plan": "settings",
    "dcgm.plan": "dcgm",
    "framework.plan": "computation",
    "workload.begin_devices": "copies",
    "collective.begin_within_nodes": "within_nodes",
    "collective.catch_up_within_nodes": "within_nodes",
    "storage.begin": "storage",
    "recheck.plan": "partner",
    "ping.plan": "rails",
    "rdma.begin": "rails",
    "collective.begin_across_nodes": "across_nodes",
    "soak.begin": "soak",
    "workload.begin_training": "training",
    "recheck.read_health": "health",
    "fabric.plan_after_load": "health",
    "release.plan": "health",
    "soak.recover": "report",
    "tools.begin": "toolkit",
    "restore.end_loads": "restore",
    "diagnose.list_logs": "diagnosis",
    "drain.begin": "drain",
    "merge.plan": "merge",
}

_OF_TEST = {
    proofs.DCGM: "dcgm",
    proofs.COMPUTATION: "computation",
    proofs.DEVICES: "copies",
    proofs.NODE_COLLECTIVE: "within_nodes",
    **dict.fromkeys((proofs.PING, proofs.RAILS, proofs.LATENCY), "rails"),
    proofs.SOAK: "soak",
    **dict.fromkeys((proofs.NODE_TRAINING, proofs.POOL_TRAINING), "training"),
    proofs.HEALTH: "health",
}


def of_test(test: LoadTest) -> str:
    """The collectives across nodes go by many names, so they are the rest."""
    return "storage" if test.name.startswith(proofs.storage_test("")) else _OF_TEST.get(test.name, "across_nodes")


@dataclass
class Timing:
    seconds: dict[str, float] = field(default_factory=dict)  # of the phases that have ended
    phase: str | None = None
    since: float = 0.0

    def note(self, stage: str, now: float) -> None:
        if stage not in BEGUN_BY:
            return
        if self.phase:
            self.seconds[self.phase] = self.seconds.get(self.phase, 0) + now - self.since
        self.phase, self.since = BEGUN_BY[stage], now
