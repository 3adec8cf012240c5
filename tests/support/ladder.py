"""The benchmark roles without Ansible: the real stages and modules, in this process."""

import json
from pathlib import Path

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks import release
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.collective import stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.framework import stages as framework
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.rdma import stages as rdma
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._store.deltas import plain

from .launch import play_launcher
from .modules import run_module


def call_rdma(node, arguments):
    """A node that dies during the call does not answer it either."""
    result = run_module("rdma_bandwidth", **arguments)
    if Path(arguments["root"], "../../dead", node.name).exists():
        return Reply(failure="unreachable", reason="Connection timed out")
    return Reply(result, "failed", result["msg"]) if result.get("failed") else Reply(result)


def _rounds(run, decision, next_round, play_wave):
    lines = []
    while decision.values["goes_on"]:
        lines.append(decision.message)
        for wave in sorted({wave for waves in json.loads(decision.values["waves"]).values() for wave in waves}):
            play_wave(wave)
        decision = next_round(run)
    return lines


def play_rdma(run, call=call_rdma):
    """Returns the console's line for each round."""

    def play_wave(wave):
        for step in (f"rdma_start_{wave}", f"rdma_collect_{wave}"):
            for node in (node for node in run.nodes.values() if step in node.outbox):
                node.replies[step] = call(node, node.outbox.pop(step)["args"])

    while (decision := rdma.begin(run)).values.get("asks_images"):
        for node in (node for node in run.nodes.values() if "rdma_image" in node.outbox):
            node.replies["rdma_image"] = call(node, node.outbox.pop("rdma_image")["args"])
    return _rounds(run, decision, rdma.next_round, play_wave)


def play_collectives(run, begin=stages.begin_across_nodes, launch=play_launcher):
    def play_wave(wave):
        stages.start_wave(run, wave)
        launch(run)

    return _rounds(run, begin(run), stages.next_round, play_wave)


def play_within_nodes(run, launch=play_launcher):
    return play_collectives(run, stages.begin_within_nodes, launch)


def play_framework(run):
    for stage, key in ((framework.plan, framework.PROBE.key()), (framework.try_toolkit, framework.TOOLKIT_PROBE.key())):
        stage(run)
        for node in (node for node in run.nodes.values() if key in node.outbox):
            arguments = {name: it for name, it in node.outbox.pop(key)["args"].items() if it is not None}
            node.replies[key] = Reply(run_module("framework_probe", **arguments))
    framework.judge(run)


def play_ladder(run):
    return [*play_within_nodes(run), *play_rdma(run), *play_collectives(run)]


def benchmark_problems(run):
    """Each benchmark finding that is a warning or worse, by `(node, check without its area, status, component)`."""
    return {
        (node.name, finding.check.removeprefix("benchmark."), finding.status, finding.component): finding
        for node in run.nodes.values()
        for finding in node.findings
        if finding.is_problem and finding.check.startswith("benchmark.")
    }


def statuses(run):
    """When the run ends, and each node shows the same facts as before the load."""
    release.read_health(run)
    for node in (node for node in run.nodes.values() if node.outbox.pop("node_facts", None)):
        node.replies["node_facts"] = Reply({"ansible_facts": {"node_facts": plain(node.facts)}}, received_at=2**32)
    release.plan(run)
    return [run.status(node) for node in run.nodes.values()]


def status_at_the_end(run, name):
    return statuses(run)[list(run.nodes).index(name)]
