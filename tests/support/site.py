"""A site over time: the real stages in the playbook's order, with scripted answers from its nodes and its own clock."""

import copy
import datetime
import json
import tempfile
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from unittest import mock

from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.rdma.pair import (
    PairResult,
    RailTransfers,
    Transfer,
)
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.nccl_log import NetworkLog
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.nccl_tests import (
    CollectiveOutput,
    CollectiveRow,
)
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.nccl_tests import CollectiveRun as ToolRun
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base import clock
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks import dcgm, release
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.framework import stages as framework
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch import rounds
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchResult
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.soak import stages as soak
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.workload import stages as workload
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._diagnosis import stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._drain import stages as drain
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect import stages as inspect
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect import watch
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._merge import stages as merge
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Node
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck import stages as recheck
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck.baseline import open_baseline
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import stages as report
from support.engine import new_run, validate
from support.ladder import play_collectives, play_rdma, play_storage, play_within_nodes, play_workloads
from support.parts import addressed
from support.reports import fleet_facts, sample_facts
from support.workloads import Scripted, ScriptedStorage

# These are the simulator's, and show in a node's facts. Any other fault is scripted below.
VISIBLE = (
    "rail_down:mlx5_3",
    "rail_degraded:mlx5_3",
    "gpu_off_bus",
    "xid:3",
    "sxid",
    "busy",
    "rail_missing:mlx5_3",
    "bad_cable",
    "kubelet",
    "fan_stopped",
    "bmc",
    "stuck_process",
    "dimm_missing",
    "ecc_off:1",
    "low_power_limit:2",
    "old_port_errors",
    "nvme_failing",
    "no_subnet_manager:mlx5_5",
)
RAIL = "mlx5_3"
_GONE = Reply(failure="unreachable", reason="No route to host")


@cache
def _sample(profile, faults):
    with tempfile.TemporaryDirectory() as folder:
        return sample_facts(Path(folder, "cluster"), faults, profile)


@cache
def _facts(profile, faults, number):
    *_, (_name, facts) = fleet_facts(number, _sample(profile, faults))
    return json.dumps(addressed(facts, number))


@dataclass
class Outcome:
    folder: Path
    summary: str
    exits_0: bool
    loads: list  # each collective's request
    soaks_s: tuple = ()  # the length of each node's soak

    def __post_init__(self):
        self.report = json.loads((self.folder / "report.json").read_text())
        self.statuses = {name: it["last_known"] or it["status"] for name, it in self.report["nodes"].items()}
        self.hostfile = (self.folder / "hostfile").read_text().split()[::2]
        self.slurm_exclude = (self.folder / "slurm_exclude").read_text().strip()

    def against(self, name):
        """The checks that count against a node."""
        findings = self.report["nodes"][name]["findings"]
        return {it["check"] for it in findings if it["status"] in ("fail", "unknown") and not it["waiver"]}


class Site:
    def __init__(self, folder, count=4, profile="a800"):
        self.reports, self.profile = Path(folder) / "reports", profile
        self.numbers = {f"gpu{number:02}": number for number in range(1, count + 1)}
        self.faults = {name: set() for name in self.numbers}
        self.edits = {name: [] for name in self.numbers}  # functions that change a node's facts
        self.logs = {}  # what NCCL says on a node
        self.spoil = lambda *_: None  # as for `Scripted`
        self.storage = ScriptedStorage()
        self.variables = {"readiness_storage_subnets": ["198.18.8.0/21"]} if profile == "a800" else {}
        self.now = datetime.datetime(2027, 3, 1, 9, tzinfo=datetime.timezone.utc)

    def meanwhile(self):
        """A test may replace this, to have something happen while a run is at work."""

    def wait(self, **duration):
        self.now += datetime.timedelta(**duration)

    def facts(self, name):
        visible = tuple(fault for fault in VISIBLE if fault in self.faults[name])
        facts = json.loads(_facts(self.profile, visible, self.numbers[name]))
        for edit in self.edits[name]:
            edit(facts)
        return facts

    def replace_gpus(self, name, indexes):
        mark = f"new-{len(self.edits[name])}-{name}"

        def edit(facts):
            for device in (it for it in facts["gpu"]["devices"] if it["index"] in indexes):
                device.update(serial=f"{mark}-{device['index']}", uuid=f"GPU-{mark}-{device['index']}")

        self.edits[name].append(edit)

    def _start(self, selected, check=False, **variables):
        self.wait(minutes=1)
        given = {"readiness_root": "/simulated", "readiness_report_dir": str(self.reports), **self.variables}
        shared = validate({**given, **{f"readiness_{name}": value for name, value in variables.items()}})
        self._make = lambda names: {name: Node(name, shared, name) for name in names}
        others = [name for name in self.numbers if name not in selected]
        return new_run(self._make(selected), others, check_mode=check, started_at=self.now)

    def run(self, *limit, check=False, **variables):
        """cluster_ready.yml, on nodes that are configured already."""
        with mock.patch.object(clock, "now", lambda: self.now):
            run, self._loads = self._start(limit or list(self.numbers), check, **variables), []
            open_baseline(run, self._make)
            for stage in (inspect.plan, inspect.judge, dcgm.plan, dcgm.judge):
                self._answer(run, stage)
            for stage in (framework.plan, framework.try_toolkit, framework.judge):
                self._answer(run, stage)
            workloads = Scripted(self._spoil_workload)
            play_workloads(run, workload.begin_devices, workloads)
            with mock.patch.multiple(rounds, request=self._request, take_results=self._take_results):
                self._results = []
                play_within_nodes(run, launch=lambda _run: None)
                play_storage(run, self.storage)
                self._answer(run, recheck.plan)
                recheck.borrow(run)
                play_rdma(run, self._rdma)
                play_collectives(run, launch=lambda _run: None)
            for begin in (soak.begin, workload.begin_training):
                play_workloads(run, begin, workloads)
            self.meanwhile()
            for stage in (recheck.read_health, recheck.give_back, release.read_health, release.plan, report.plan):
                self._answer(run, stage)
            written, ending = report.write(run).values, run.summary
        soaks_s = tuple(it["duration_s"] for _name, it in workloads.starts if it["workload"] == "soak")
        exits_0 = not (written["failing"] or ending.error)
        return Outcome(Path(written["folder"]), ending.message, exits_0, self._loads, soaks_s)

    def watch(self, *limit, **variables):
        with mock.patch.object(clock, "now", lambda: self.now):
            run = self._start(limit or list(self.numbers), **variables)
            open_baseline(run, self._make)
            for stage in (watch.begin, inspect.plan, inspect.judge, report.plan):
                self._answer(run, stage)
            written, ending = report.write(run).values, run.summary
        return Outcome(Path(written["folder"]), ending.message, not (written["failing"] or ending.error), [])

    def drain(self, *limit, check=False, **variables):
        """cluster_drain.yml. Returns its last words. `self.scontrol(node, arguments)` answers for Slurm."""
        with mock.patch.object(clock, "now", lambda: self.now):
            run = self._start(limit or list(self.numbers), check, **variables)
            open_baseline(run, self._make)
            decision = drain.begin(run)
            while name := decision.values.get("node"):
                node, key = run.nodes.get(name) or run.borrowed[name], drain.SCONTROL.key()
                arguments, is_gone = node.outbox.pop(key)["args"], "unreachable" in self.faults[name]
                node.replies[key] = copy.copy(_GONE) if is_gone else self.scontrol(node, arguments)
                decision = drain.go_on(run)
        return run.summary

    def recheck(self, *limit, **variables):
        """The README's command."""
        return self.run(*limit, baseline=str(self.reports / "latest/report.json"), **variables)

    def merge(self, *paths, **variables):
        with mock.patch.object(clock, "now", lambda: self.now):
            run = self._start(list(self.numbers), merge_paths=list(map(str, paths)), **variables)
            folder, ending = Path(merge.write(run).values["folder"]), run.summary
        return Outcome(folder, ending.message, not ending.error, [])

    def diagnose(self):
        run = self._start(list(self.numbers))
        for stage in (stages.list_logs, stages.share_out, stages.conclude):
            stage(run)

    def latest(self):
        return Outcome(self.reports / "latest", "", True, [])

    def _answer(self, run, stage):
        stage(run)
        answers = {"node_facts": self._node_facts, "framework_probe": self._framework, "dcgm_diagnostics": self._dcgm}
        for node in {**run.nodes, **run.borrowed}.values():
            orders, node.outbox = node.outbox, {}
            for step in orders.keys() & answers.keys():
                is_gone = "unreachable" in self.faults[node.name]
                node.replies[step] = copy.copy(_GONE) if is_gone else answers[step](node, orders[step]["args"])

    def _node_facts(self, node, _arguments):
        return Reply({"ansible_facts": {"node_facts": self.facts(node.name)}}, received_at=2**32)

    def _dcgm(self, node, arguments):
        fails = "dcgm_level_3" in self.faults[node.name] and arguments["level"] >= 3
        status = "skip" if "dcgm_skips_memory" in self.faults[node.name] else "fail" if fails else "pass"
        results = {"memory": status, "pcie": "pass"}
        return Reply(
            {"tests": [{"test": test, "status": it, "gpu": None, "message": ""} for test, it in results.items()]}
        )

    def _framework(self, node, _arguments):
        faults = self.faults[node.name]

        def device(index):
            share = 0.5 if "slow_gpu" in faults and index == 2 else 0.8 if "all_gpus_lag" in faults else 1
            matmul = {"status": "ok", "dtype": "bfloat16", "size": 8192, "tflops": self.tflops * share}
            return {"status": "ok", "index": index, "matmul": matmul}

        torch = {"status": "ok", "name": "pytorch", "built_for": "cuda", "devices": list(map(device, range(8)))}
        return Reply({"frameworks": [] if "no_framework" in faults else [torch]})

    def _spoil_workload(self, name, result, started):
        faults, rank = self.faults[name], result.ranks[1]
        self.spoil(name, result, started)
        if "wrong_in_a_soak" in faults and started["workload"] == "soak" and started["duration_s"] >= 60:
            rank.figures["wrong_sums"] = 1
        if "silent_corruption" in faults and rank.ballots:
            rank.ballots["softmax"].digest = f"only {name}'s"
        if "slow_in_training" in faults and started["workload"] == "training":
            rank.figures["compute_s"] *= 1.5

    @property
    def tflops(self):
        return {"a800": 270.0, "h100": 750.0, "l40s": 250.0}[self.profile]

    def _rdma(self, node, arguments):
        if "rails" in arguments:
            node.start(arguments)
            return Reply({"busy": None})
        started = node.state(dict)
        own, far = started["rails"], started.get("peer_rails")
        addresses = {f"198.18.0.{10 + number}": name for name, number in self.numbers.items()}
        peer = node.name if far else addresses[started["peer"]]
        here = [self._rail(node, peer, *ends) for ends in zip(own, far or own, strict=True)]
        there = [self._rail(node, peer, *ends) for ends in zip(far, own, strict=True)] if far else []
        return Reply(asdict(PairResult(here, peer_rails=there)))

    def _rail(self, node, peer, rail, far):
        faults = self.faults[node.name] | self.faults[peer]
        gbits_s = 0.975 * max(it.rate_gbits_s or 0 for it in node.networks.rails)
        if RAIL in (rail["device"], far["device"]) and not faults.isdisjoint({"slow_rail", "rail_degraded:mlx5_3"}):
            gbits_s /= 2
        is_cut = f"cut_from:{peer}" in self.faults[node.name] or f"cut_from:{node.name}" in self.faults[peer]
        transfer = Transfer("ib_write_bw", error="timed out") if is_cut else Transfer("ib_write_bw", gbits_s)
        if node.state(dict).get("latency") and not is_cut:
            transfer = Transfer(
                "ib_write_lat", latency_us=14.0 if "high_latency" in faults and rail["device"] == RAIL else 1.6
            )
        return RailTransfers(rail["device"], 1, rail.get("gpu"), transfer, transfer)

    def _request(self, run, requests):
        self._loads += requests
        self._results = [self._collective(run, request) for request in requests]

    def _take_results(self, _run):
        results, self._results = self._results, []
        return results

    def _collective(self, run, request):
        names = request.nodes
        faults = set().union(*(self.faults[name] for name in names))
        for name in names:
            self.faults[name] |= {it.removeprefix("under_load:") for it in self.faults[name] if "under_load:" in it}
        rails = run.nodes[names[0]].networks.rails
        gbytes_s = 0.95 * sum(rail.rate_gbits_s or 0 for rail in rails) / 8 if len(names) > 1 else 3 * self.tflops / 4.5
        gbytes_s *= 0.4 if "holds_back_groups" in faults and len(names) > 2 else 1
        gbytes_s *= 0.8 if "slow_ring" in faults and len(names) > 1 else 1
        gbytes_s *= 0.55 if any(f"slow_to:{other}" in faults for other in names) else 1
        gbytes_s *= 0.6 if "far_under_the_mark" in faults else 1
        wrong = "wrong_across_nodes" in faults and len(names) > 1
        tool = ToolRun(ranks=8 * len(names), hosts=len(names), groups=1, host_names=names, wrong_values=int(wrong))
        tool.rows, tool.complete = [CollectiveRow(request.max_bytes, gbytes_s)], True
        log = NetworkLog("2.21.5", ["IB"], net_channels=8)
        log.hosts = {name: self.logs[name] for name in names if name in self.logs}
        log.socket_hosts = [name for name in names if "socket_fallback" in self.faults[name]]
        hostnames = dict(zip(names, names, strict=True))
        return LaunchResult(
            request,
            "mpirun",
            tool.ranks,
            True,
            hostnames,
            command="mpirun",
            attempts=[CollectiveOutput([tool])],
            log=log,
        )
