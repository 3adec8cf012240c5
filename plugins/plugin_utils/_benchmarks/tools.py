"""Whether a node has what the benchmarks need. Judged from facts, so before any change and under --check too."""

from __future__ import annotations

from collections.abc import Iterator

from .._model import software as _software
from .._model.finding import Check, Finding, Remedy
from .._model.images import next_image_for_perftest, perftest_of
from .._model.launchers import Obstacle, only_tries_the_toolkit, runs_on_cpu
from .._model.rules import rule_for
from .._model.run import Node, Run
from .._vendors.registry import vendor_of
from .launch.choice import NO_ADDRESS, collective_obstacle
from .launch.environment import address_of

TOOLS = Check(
    "benchmark.tools",
    title="The benchmarks can run",
    reads="PATH, readiness_tool_paths, the usual prefixes and the toolkit",
    rule="Unknown if a benchmark that the run asks for, or its launcher, is missing. In a run without that benchmark, "
    "as under `--check`, it warns. Collectives between CPUs cannot make a node ready, so they are unknown too. "
    "It also warns of an nccl-tests before 2.13.7, which validates each size only once.",
)

_FOR_CPUS = Obstacle(
    "the toolkit is the one for CPUs, which measures no accelerator",
    "run cluster_tools.yml without readiness_tools_variant",
)
_BETWEEN_CPUS = Obstacle(
    "a collective between CPUs measures no accelerator",
    "leave readiness_torch_device_type out, or test the management network alone with --tags collective",
)


def rail_obstacle(node: Node, group: bool) -> Obstacle | None:
    """What keeps the node from the rail test, alone or with others."""
    hooks = vendor_of(node)
    if hooks.rail_tool(node) is None and not next_image_for_perftest(node):
        return Obstacle("ib_write_bw was not found", hooks.how_to_get_rail_tool.removesuffix("."))
    perftest = perftest_of(node) if all(rail.is_hca for rail in node.networks.rails) else None
    if perftest and perftest.problem:
        return Obstacle(
            perftest.problem, "reinstall perftest, so that `ib_write_bw --help` says which memory it can use"
        )
    address = address_of(node)
    if group and address is None:
        return NO_ADDRESS
    if group and perftest and ":" in str(address) and "ipv6-addr" not in perftest.options:
        return Obstacle("this ib_write_bw cannot meet a partner over IPv6", "install perftest 23.07 or later")
    return None


@rule_for(TOOLS)
def _tools(run: Run) -> Iterator[tuple[Node, Finding]]:
    could_end_ready = (
        run.will_run("collective") and run.will_run("rdma") and run.is_tag_selected("benchmark", "framework")
    )
    for nodes in run.pools.values():
        has_partners = len(nodes) > 1
        for node in nodes:
            obstacles = {"collective": collective_obstacle(node, has_partners)}
            if node.networks.has_testable_rails:
                obstacles["rdma"] = rail_obstacle(node, has_partners)
            for test, obstacle in obstacles.items():
                yield node, _finding(run, test, obstacle)
            if only_tries_the_toolkit(node):
                yield node, _finding(run, "collective", _FOR_CPUS, "accelerators")
            elif runs_on_cpu(node) and could_end_ready:
                yield node, _finding(run, "collective", _BETWEEN_CPUS, "accelerators")
            software = node.facts.tools.collective_software
            if software and software.validates_once and _software.uses_host_benchmark(node):
                remedy = Remedy("configure", "build release 2.13.7 or later; a rare wrong value can escape one pass.")
                seen = "it validates each size once"
                yield node, TOOLS.warned(seen, "several passes", remedy, component="validation")


def _finding(run: Run, test: str, obstacle: Obstacle | None, component: str | None = None) -> Finding:
    if obstacle is None:
        return TOOLS.passed("found", "found", component=test)
    remedy = Remedy("configure", f"{obstacle.advice}.")
    return TOOLS.finding(
        "unknown" if run.will_run(test) else "warn", obstacle.reason, "found", remedy, component or test
    )
