"""One machine under two names, and what merely looks like it."""

import json
from functools import cache

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.framework import stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from support.fleets import booted, facts
from support.parts import Merged, addressed, write_part
from support.runs import judged


@cache
def _machine(profile, number):
    node = booted(addressed(facts(profile), number), number)
    node["host"].update(hostname=f"host{number}", serial="To Be Filled By O.E.M.")
    for device in node["gpu"]["devices"]:
        device["uuid"] = device["uuid"] and f"GPU-{number}-{device['index']}"
    return json.dumps(node)


def machine(number, profile="h100", **host):
    """The serial numbers of all its parts are the same on every machine."""
    node = json.loads(_machine(profile, number))
    node["host"].update(host)
    return node


def duplicates(run):
    return {name for name, node in run.nodes.items() for it in node.findings if it.check == "node.unique" and it.remedy}


def beside_an_earlier_node(now, earlier):
    run = judged({"now": now})
    run.earlier_nodes, run.not_selected = judged({"earlier": earlier}).nodes, ["earlier"]
    run.earlier_nodes["earlier"].contact = None
    judge_facts(run.with_earlier_nodes())
    return duplicates(run.with_earlier_nodes())


@pytest.mark.parametrize("profile", ["h100", "ascend910b", "dcu"])
def test_neither_name_passes_or_is_changed_or_loaded(profile):
    run = judged({"a": machine(1, profile), "b": machine(2, profile), "alias": machine(1, profile)})
    stages.plan(run)

    assert duplicates(run) == {"a", "alias"}
    assert [run.status(run.nodes[name]) for name in ("a", "alias")] == ["not_ready", "not_ready"]
    assert [(node.is_usable, node.outbox) for node in (run.nodes["a"], run.nodes["alias"])] == [(False, {})] * 2


def test_two_containers_with_the_same_accelerators_are_one_machine():
    assert duplicates(judged({"a": machine(1), "b": machine(1, hostname="container")})) == {"a", "b"}


@pytest.mark.parametrize("profile", ["h100", "ascend910b", "dcu"])
@pytest.mark.parametrize("shared", [{"boot_id": "one kernel"}, {"hostname": "localhost"}, {"boot_id": None}])
def test_containers_clones_and_placeholders_are_machines_of_their_own(profile, shared):
    assert duplicates(judged({"a": machine(1, profile, **shared), "b": machine(2, profile, **shared)})) == set()


def test_containers_that_share_all_but_their_accelerators_are_machines_of_their_own():
    other = machine(1)
    other["gpu"] = machine(2)["gpu"]

    assert duplicates(judged({"a": machine(1), "b": other})) == set()


@pytest.mark.parametrize("since", [{}, {"boot_id": "rebooted"}])
def test_the_other_name_may_be_that_of_an_earlier_node(since):
    assert beside_an_earlier_node(machine(1, **since), machine(1)) == {"now", "earlier"}


@pytest.mark.parametrize("since", [{}, {"boot_id": "rebooted"}])
def test_a_renamed_machine_is_no_duplicate(since):
    assert beside_an_earlier_node(machine(1, hostname="new", **since), machine(1)) == set()


@pytest.mark.parametrize("moved", [1, 8])
def test_accelerators_that_were_moved_from_an_earlier_node_make_no_duplicate(moved):
    now, earlier = machine(2, hostname="localhost"), machine(1, hostname="localhost")
    now["gpu"]["devices"][:moved] = earlier["gpu"]["devices"][:moved]

    assert beside_an_earlier_node(now, earlier) == set()


def test_a_merge_finds_a_machine_that_two_parts_have_under_different_names(tmp_path):
    first = write_part(tmp_path / "first", {"a": machine(1), "b": machine(2), "e": machine(5)})
    second = write_part(tmp_path / "second", {"c": machine(3), "d": machine(1)})

    assert Merged([first, second], tmp_path / "all").problems()["node.unique", "fail"] == {"a", "d"}
    renamed = Merged([first, second], tmp_path / "renamed", inventory=["b", "c", "d", "e"])
    assert ("node.unique", "fail") not in renamed.problems()
