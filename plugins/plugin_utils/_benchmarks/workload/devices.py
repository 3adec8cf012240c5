"""Each node's devices by themselves: their copies, and the vote."""

from __future__ import annotations

from ....module_utils._base.process import MISSING
from ..._model.evidence import proofs
from ..._model.finding import Check, LoadTest
from ..._model.pythons import OwnPython
from ..._model.run import Node, Run
from . import copies, vote
from .runs import Launch, NodeJob, TorchTest, new_launch, take_trouble

TITLE = "copies and the vote"
COMPLETED = Check(
    "benchmark.devices",
    title="The copies and the vote run to their end",
    reads="copies and the vote in PyTorch",
    rule="Fails for a device that raises an error or hangs. Unknown if all end alike, or cannot start.",
    needs_load=True,
)


def lacks_pytorch(node: Node, job: NodeJob) -> bool:
    """Whether the job found none, or one too old, which is no fault. Not if it only hides from the ranks' account."""
    if job.result is None or job.result.problem != MISSING:
        return False
    return not (node.state(OwnPython).has_torch and "No module named" in str(job.result.reason))


class DeviceTest(TorchTest):
    workload = "devices"

    def plan(self, run: Run) -> list[Launch]:
        if self.launches:
            self._judge(run)
            return []
        self.title = f"Copies and the vote on {len(self.pythons)} nodes of {self.pool}: about 30 s each"
        self.takes_s = 30
        return [new_launch(run, LoadTest(proofs.DEVICES, on_cpu=self.is_on_cpu), [name]) for name in self.pythons]

    def _judge(self, run: Run) -> None:
        measured = {}
        for name, job in (entry for launch in self.launches for entry in launch.jobs.items()):
            node = run.nodes[name]
            if job.result and job.is_sound:
                measured[node] = job.result.ranks
                node.add(COMPLETED.passed(f"{len(job.result.ranks)} devices"))
            elif job.result and lacks_pytorch(node, job):
                node.not_tested[TITLE] = str(job.result.reason)
            else:
                take_trouble(COMPLETED, node, job, f"the {TITLE}")
        copies.judge(run, self.pool, {it: measured[it] for it in measured if not self.pythons[it.name].is_on_cpu})
        for node, finding in vote.findings(run, self.pool, measured, self.is_on_cpu):
            node.add(finding)
        for node, ranks in measured.items():
            vote.remember(node, ranks)
