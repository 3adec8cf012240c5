"""A launcher is a class in each of the two lists, and a choice in the module and in the role."""

import pytest
import yaml
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective import launchers as on_node
from ansible_collections.gpu_cluster.readiness.plugins.modules import collective_benchmark
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import (
    LaunchProblem,
    LaunchRequest,
)
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.launchers import (
    LAUNCHERS,
    Launcher,
    Obstacle,
)
from lab.simulator import build
from support.engine import set_options
from support.launch import only_run, plant_tool, run_round
from support.runs import PROJECT, inspected

A, B = "node001", "node002"
TABLE = """\
# nThread 1 nGpus 1 iters: 20 validation: 1
{ranks}
#  size  count  type  redop  root  time  algbw  busbw  #wrong
  1024 256 float sum -1 10.0 50.0 93.75 0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 93.75
"""


class NodeToy(on_node.NodeLauncher):
    def start_command(self, executor):
        hosts = ",".join(member.address for member in self.options.members)
        return on_node.Invocation([executor.require("toyrun"), hosts, str(self.options.ranks)])


class Toy(Launcher):
    name = module_launcher = "toy"

    def group_obstacle(self, node):
        return Obstacle("toyd does not run", "start it") if node.options.rack == "without toyd" else None


@pytest.fixture
def toy_site(tmp_path, monkeypatch):
    monkeypatch.setitem(on_node.LAUNCHERS, "toy", NodeToy)
    monkeypatch.setitem(LAUNCHERS, "toy", Toy())
    cluster = build(tmp_path / "c", 2, "a800", True, ["all:no_mpirun"])
    ranks = (f"#  Rank {rank} Group 0 Pid 1 on {(A, B)[rank // 8]} device {rank % 8} [] A800" for rank in range(16))
    plant_tool(cluster.roots[A], "toyrun", "echo '{}'".format(TABLE.format(ranks="\n".join(ranks))))
    run = inspected(cluster)
    for node in run.nodes.values():
        set_options(node, launcher="toy")
    return run


def test_a_launcher_that_is_in_both_lists_runs_a_round(toy_site):
    (result,) = run_round(toy_site, LaunchRequest([A, B]))
    assert only_run(result).rows[0].busbw_gbytes_s == 93.75
    addresses = ",".join(node.networks.management.address for node in toy_site.nodes.values())
    assert f"/toyrun {addresses} 16 /bin/sh " in result.command and "all_reduce_perf" in result.command
    assert (result.launcher, set(result.watch)) == ("toy", {A, B})


def test_its_obstacle_calls_the_round_off(toy_site):
    set_options(toy_site.nodes[B], rack="without toyd")
    (result,) = run_round(toy_site, LaunchRequest([A, B]))
    assert (result.problem, result.reason) == (LaunchProblem.MISSING, f"{B}: toyd does not run; start it")


def test_the_role_offers_the_controllers_launchers():
    spec = yaml.safe_load((PROJECT / "roles/launcher/meta/argument_specs.yml").read_text())
    assert spec["argument_specs"]["main"]["options"]["readiness_launcher"]["choices"] == ["auto", *LAUNCHERS]


def test_the_module_offers_the_nodes_launchers_and_the_controller_uses_each():
    documented = yaml.safe_load(collective_benchmark.DOCUMENTATION)["options"]["launcher"]["choices"]
    assert documented == list(on_node.LAUNCHERS)
    assert {launcher.module_launcher for launcher in LAUNCHERS.values()} == set(documented)
