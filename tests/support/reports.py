"""Reports written in process, also for clusters far too large to simulate node by node."""

import json
import random
from pathlib import Path

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model import measurements
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.evidence.proofs import PROOFS_BY_TAG
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import stages
from lab.simulator import addresses, build
from support.engine import set_options
from support.runs import facts_of

_PROOFS = ("framework.verified", "benchmark.node_collective", "benchmark.rail_bandwidth", "benchmark.health")
HOSTILE = "<script>alert(1)</script> \"q\" 'a' {{ 7*7 }} $(touch pwned) `id` ../../x |[a](b) \x1b[31m\x00\udcff"


def sample_facts(folder, faults=(), profile="h100"):
    """The facts of one tuned node, as JSON for `fleet_facts`."""
    cluster = build(folder, 1, profile, True, [f"1:{fault}" for fault in faults])
    return json.dumps(facts_of(cluster.roots["node001"]))


def fleet_facts(count, usual, exceptions=None):
    """`(name, facts)` of nodes that are copies of `usual`, or of `exceptions[number]`, with identities of their own."""
    for number in range(1, count + 1):
        name = f"gpu{number:0{max(2, len(str(count)))}}"
        facts = json.loads((exceptions or {}).get(number, usual))
        facts["host"].update(hostname=name, serial=f"S{number}")
        facts["host"].update(machine_id=addresses.machine_id(number), system_uuid=addresses.system_uuid(number))
        if facts["activity"]["slurm"]:
            facts["activity"]["slurm"]["node_name"] = name
        for device in facts["gpu"]["devices"]:
            device.update(serial=f"{number}-{device['index']}", uuid=f"GPU-{number}-{device['index']}")
        for position, port in enumerate(facts["rdma"]["ports"]):
            port["guid"] = f"{number:04x}:{position:04x}"
        yield name, facts


def lose_contact(node):
    node.inspected, node.pool = None, None
    node.contact = Reply(failure="unreachable", reason="ssh: connect to host port 22: No route to host")


def add_made_up_benchmarks(run, rail_figures=None):
    """Numbers for the report to draw, and a pass of each test. They stand for no measurement."""
    noise = random.Random(1)
    run.benchmarks_asked = set(PROOFS_BY_TAG)
    for pool, nodes in run.pools.items():
        for node in nodes:
            passed = [*_PROOFS, *["benchmark.pool_collective"] * run.has_peer(node)] if not node.has_failed else []
            node.add(*(CATALOGUE.checks[check].passed("made up") for check in passed))
            measured = node.measurements
            for rail in node.networks.rails:
                figure = (rail_figures or {}).get((node.name, rail.name), noise.uniform(388, 394))
                if rail.is_active:
                    measured.rails[rail.name] = measurements.RailResult(figure, 360, "a peer", "ib_write_bw")
            measured.collectives.append(_collective(1, noise.uniform(465, 480), 400))
        if len(nodes) > 1:
            run.measurements[pool].collectives.append(_collective(len(nodes), 372, 320))


def _collective(nodes, peak, pass_mark):
    curve = [(size, peak * size / (size + 2**24)) for size in (2**power for power in range(10, 34))]
    return measurements.CollectiveResult("all_reduce", nodes, 8 * nodes, peak, pass_mark, curve, "all_reduce_perf")


def write_report(run, parent):
    """The report's folder."""
    set_options(run, report_dir=str(parent))
    stages.plan(run)
    return Path(stages.write(run).values["folder"])


def summary_of(run):
    return run.summary.message.lstrip()


def read_report(folder):
    return json.loads((folder / "report.json").read_text())
