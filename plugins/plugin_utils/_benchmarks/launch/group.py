"""One request on its way through a round: the module's options for each node, and the result from their replies."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ....module_utils._base.process import MISSING
from ....module_utils._benchmarks.collective.benchmark import CollectiveReport
from ....module_utils._benchmarks.collective.options import BUSY, PUBLIC_KEY, SETUP
from ....module_utils._parsers import nccl_log
from ....module_utils._parsers.nccl_tests import CollectiveOutput
from ....module_utils._probes.activity import Slurm
from ..._model.calls import Answer, Declined, Failed
from ..._model.run import Node
from ..framework.team import setup_script_of
from . import choice
from .environment import address_of, node_environment, suite_of
from .requests import LaunchRequest, LaunchResult

UNREACHABLE = "unreachable"

_RANKS_ON_CPU = 2  # the fewest that give a figure inside one node too
_WORKLOAD = ("collective", "min_bytes", "max_bytes", "iterations", "check_iterations", "algorithm", "duration_s")


@dataclass
class Group:
    request: LaunchRequest
    nodes: list[Node]  # the head first
    session: str
    timeout_s: int
    lifetime_s: int
    launcher: str = field(init=False)
    faults: dict[str, tuple[str, str]] = field(init=False)  # nodes that spoil the run: problem and reason
    prepared: dict[str, CollectiveReport] = field(default_factory=dict)
    ended: dict[str, CollectiveReport] = field(default_factory=dict)
    is_started: bool = False  # the members of a run that was called off have watched no load

    def __post_init__(self) -> None:
        self.launcher, obstacles = choice.choose(self.nodes, self.request.launcher)
        self.faults = {name: (MISSING, reason) for name, reason in obstacles.items()}
        self._device_count = min(len(node.facts.gpu.devices) for node in self.nodes)
        if self.launcher == choice.TORCH and self.head.options.torch_device_type == "cpu":
            self._device_count = _RANKS_ON_CPU
        self._mpi_network = _mpi_network(self.nodes)

    @property
    def head(self) -> Node:
        return self.nodes[0]

    @property
    def is_alone(self) -> bool:
        return len(self.nodes) == 1

    @property
    def uses_ssh(self) -> bool:
        return self.launcher in (choice.MPIRUN, choice.CONTAINER) and not self.is_alone

    @property
    def runners(self) -> list[Node]:
        """The nodes on which the module starts the run."""
        return self.nodes if self.launcher == choice.TORCH else self.nodes[:1]

    def arguments(self, node: Node, state: str) -> dict[str, Any]:
        arguments = {
            **{name: getattr(self.request, name) for name in _WORKLOAD},
            "state": state,
            "session": self.session,
            "launcher": choice.MPIRUN if self.launcher == choice.CONTAINER else self.launcher,
            "vendor": node.facts.gpu.vendor,
            "device_count": self._device_count,
            "timeout_s": self.timeout_s,
            "lifetime_s": self.lifetime_s,
            "env": node_environment(node),
            "user": self.head.options.launcher_user,
            "port": self.head.options.launcher_port,
            "container": _container(node, self.launcher),
            "torch": self._torch(node) if self.launcher == choice.TORCH else None,
            **({} if self.is_alone else self._group_arguments(node, state)),
        }
        return {name: value for name, value in arguments.items() if value is not None}

    def note(self, node: Node, answer: Answer[CollectiveReport], has_run: bool) -> None:
        """Take in an answer. Once a node has run, a failure is the group's; before, it is the node's."""
        if isinstance(answer, Failed):
            self.faults.setdefault(node.name, (UNREACHABLE if answer.is_gone else SETUP, answer.reason))
            return
        if isinstance(answer, Declined):
            self.faults.setdefault(node.name, (BUSY, answer.reason))
        report = answer.value or CollectiveReport(BUSY)
        if report.public_key and not PUBLIC_KEY.fullmatch(str(report.public_key)):
            report.problem, report.reason = SETUP, "the node returned something that is not a public key"
        if report.problem and (not has_run or report.output is None):
            self.faults.setdefault(node.name, (report.problem, report.reason or ""))
        if has_run:
            self.ended[node.name] = report
        elif not report.problem:
            self.prepared.setdefault(node.name, report)

    def result(self) -> LaunchResult:
        led = self.ended.get(self.head.name, CollectiveReport())
        rank_command = self.prepared.get(self.head.name, led).rank_command
        result = LaunchResult(
            request=self.request,
            launcher=self.launcher,
            expected_ranks=self._device_count * len(self.nodes),
            proves_ranks=self.launcher == choice.TORCH or suite_of(self.head).prints_ranks,
            hostnames={node.name: (node.facts.host.hostname or node.name).partition(".")[0] for node in self.nodes},
            faults=dict(self.faults),
            command=f"; each rank, as {led.user}: ".join(filter(None, (led.command, rank_command))),
            output=led.output or "",
            log=self._log(),
            image_ids={name: it.image_id for name, it in (*self.prepared.items(), *self.ended.items()) if it.image_id},
            watch={name: report.watch for name, report in self.ended.items() if report.watch and self.is_started},
        )
        result.attempts = [CollectiveOutput(attempt.runs, result.log, attempt.version) for attempt in led.attempts]
        troubles = [(problem, f"{name}: {reason}") for name, (problem, reason) in self.faults.items()]
        troubles += [(report.problem, report.reason or "") for report in (led, *self.ended.values()) if report.problem]
        if not troubles and self.head.name not in self.ended:
            troubles = [(SETUP, "the run was never started")]
        result.problem, result.reason = troubles[0] if troubles else (None, "")
        return result

    def _log(self) -> nccl_log.NetworkLog:
        """Each node read its own ranks' log files. What the library could not write there, it has printed."""
        reports = self.ended.values()
        printed = [report.attempts[0].log for report in reports if report.attempts]
        return nccl_log.merge([*(report.network_log for report in reports if report.network_log), *printed])

    def _group_arguments(self, node: Node, state: str) -> dict[str, Any]:
        # A node's ranks are told when it is prepared, and they refuse the name of an interface that it lacks.
        is_own = state == "prepared" and "/" not in self._mpi_network
        network = _mpi_network([node]) if is_own else self._mpi_network
        arguments: dict[str, Any] = {"address": address_of(node), "mpi_network": network}
        needs_head = self.launcher == choice.TORCH or (state in ("prepared", "stopped") and node is not self.head)
        if needs_head:
            key = self.prepared[self.head.name].public_key if self.uses_ssh else None
            arguments["head"] = {"address": address_of(self.head), "public_key": key}
        elif state in ("started", "measured"):
            arguments["members"] = [self._member(member) for member in self.nodes]
        if self.launcher == choice.SRUN:
            arguments["slurm"] = self._slurm
        return arguments

    @cached_property
    def _slurm(self) -> dict[str, Any]:
        options = self.head.options
        known = [node.facts.activity.slurm or Slurm() for node in self.nodes]
        return {
            "partition": options.slurm_partition,
            "reservation": options.slurm_reservation,
            "mpi": options.slurm_mpi,
            "arguments": options.slurm_arguments,
            "gres": known[0].gres,
            "cpus_per_task": min(slurm.cpu_count or 0 for slurm in known) // self._device_count or None,
        }

    def _member(self, node: Node) -> dict[str, str | None]:
        if self.uses_ssh:
            return {"address": address_of(node), "public_key": self.prepared[node.name].public_key}
        slurm = node.facts.activity.slurm
        return {"slurm_name": slurm.node_name if slurm else None}

    def _torch(self, node: Node) -> dict[str, Any]:
        return {
            "python": node.options.framework_python,
            "setup_script": setup_script_of(node),
            "user": node.options.job_user,
            "device_type": node.options.torch_device_type,
            "node_rank": self.nodes.index(node),
            "node_count": len(self.nodes),
        }


def _mpi_network(nodes: list[Node]) -> str:
    """Open MPI takes one value for all nodes, and either names or IPv4 subnets. A single name is the more exact."""
    managements = [node.networks.management for node in nodes if node.networks.management]
    names = {management.interface for management in managements}
    subnets = {management.subnet for management in managements}
    return ",".join(sorted(names if len(names) == 1 or any(":" in subnet for subnet in subnets) else subnets))


def _container(node: Node, launcher: str) -> dict[str, str] | None:
    image = choice.image_of(node, launcher)
    if image is None:
        return None
    options = node.options
    sources = {
        "archive": options.container_archive,
        "url": options.container_url,
        "checksum": options.container_checksum,
    }
    return {"image": image, **{name: it for name, it in sources.items() if it and launcher == choice.CONTAINER}}
