"""Helpers for tests of the launchers."""

import contextlib
import shutil
from pathlib import Path

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch import rounds, stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import LoadTest

from .modules import run_module


def call_module(node, _step, arguments):
    if Path(arguments["root"], "../../dead", node.name).exists():
        return Reply(failure="unreachable", reason="Connection timed out")
    result = run_module("collective_benchmark", **arguments)
    return Reply(result, "failed", result["msg"]) if result.get("failed") else Reply(result)


def play_launcher(run, call=call_module):
    """What the role `launcher` does, without Ansible."""

    def dispatch(step):
        for node in run.nodes.values():
            if step in node.outbox:
                node.replies[step] = call(node, step, node.outbox.pop(step)["args"])

    plan = stages.plan(run).values
    if plan["loads_images"]:
        dispatch(rounds.IMAGE.key())
        stages.prepare_heads(run)
    if plan["prepares"]:
        dispatch(rounds.HEADS.key())
        stages.prepare_members(run)
        dispatch(rounds.MEMBERS.key())
        stages.start(run)
    for step in (rounds.START.key(), rounds.COLLECT.key(), rounds.RELEASE.key()):
        dispatch(step)


def ask_for_round(run, requests):
    for node in run.nodes.values():
        node.under_test = LoadTest("all_reduce")
    rounds.request(run, requests)


def run_round(run, *requests, call=call_module):
    ask_for_round(run, requests)
    play_launcher(run, call)
    return rounds.take_results(run)


def plant_tool(root, name, script):
    tool = Path(root, "usr/bin", name)
    tool.parent.mkdir(parents=True, exist_ok=True)
    tool.unlink(missing_ok=True)
    tool.write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)


def plant_real_tools(root, *names):
    for name in names:
        plant_tool(root, name, f'exec {shutil.which(name)} "$@"')


def processes_under(folder):
    """The live processes that were started for a node under `folder`, which their PATH gives away."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"\0PATH={folder}/".encode() in b"\0" + (process / "environ").read_bytes():
                found.append(int(process.name))
    return found


def only_run(result):
    assert (result.problem, result.reason) == (None, ""), result.output
    (attempt,) = result.attempts
    (run,) = attempt.runs
    assert run.complete and run.ranks == result.expected_ranks
    assert run.host_names == list(result.hostnames.values())
    return run
