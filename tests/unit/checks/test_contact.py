"""A node that gives no facts."""

import subprocess
from unittest import mock

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils import _inspection, _remote
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._checks import contact
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model import Node, Reply, Run
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._variables.validation import validate
from support.fleets import finding

# What ansible-core 2.19 gives for a node whose Python is older than it supports.
TOO_OLD = {
    "failed": True,
    "msg": "Module result deserialization failed: No start of json char found",
    "module_stdout": "",
    "module_stderr": '  File "<stdin>", line 3\nSyntaxError: future feature annotations is not defined\n',
}


def after_call(execute, pythons="", timeout_s=60):
    action = mock.Mock(_execute_module=execute)
    action._low_level_execute_command.return_value = {"stdout": pythons}
    run = Run({"gpu1": Node("gpu1", validate({}))})
    order = {"module": "node_facts", "args": {}, "timeout_s": timeout_s, "root_optional": True}
    run.nodes["gpu1"].replies["node_facts"] = _remote.call_module(action, order, {})
    _inspection.absorb_facts(run)
    return run


@pytest.mark.parametrize(
    ("python", "advice"),
    [("3.8", "use ansible-core 2.19"), ("3.7", "use ansible-core 2.17"), ("3.6", "install Python")],
)
def test_old_python_names_the_ansible_core_that_fits(python, advice, monkeypatch):
    monkeypatch.setattr(contact, "ansible_version", "2.21.6")
    run = after_call(lambda *_, **__: TOO_OLD, f"Python 2.7 /usr/bin/python\r\nPython {python} /usr/bin/python3\r\n")
    found = finding(run, "gpu1", "node.python")

    assert found.status == "unknown"
    assert found.remedy.advice.startswith(advice)


def test_node_that_never_answers_is_given_up_and_its_ssh_ended(monkeypatch):
    connection = subprocess.Popen(["sleep", "600"])
    monkeypatch.setattr(_remote, "_children", lambda: [connection.pid])

    run = after_call(lambda *_, **__: connection.wait(), timeout_s=0.1)

    assert finding(run, "gpu1", "node.facts").observed == "no answer within 0.1 s"
    assert connection.wait(60) < 0


@pytest.mark.parametrize(
    ("failure", "check", "status"), [("unreachable", "node.reachable", "fail"), ("no_root", "node.root", "unknown")]
)
def test_no_connection_fails_and_no_root_is_unknown(failure, check, status):
    run = Run({"gpu1": Node("gpu1", validate({}))})
    run.nodes["gpu1"].replies["node_facts"] = Reply(failure=failure, reason="refused")
    _inspection.absorb_facts(run)

    assert [(it.check, it.status, it.observed) for it in run.nodes["gpu1"].findings] == [(check, status, "refused")]


def test_answer_that_is_not_facts():
    run = after_call(lambda *_, **__: {"ansible_facts": {"node_facts": {"problems": [], "gpu": 3}}})

    assert finding(run, "gpu1", "node.facts").status == "unknown"
