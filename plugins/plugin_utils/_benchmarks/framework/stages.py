"""Stages of the role `framework`."""

from __future__ import annotations

from functools import partial

from ....module_utils._benchmarks.framework.runner import FRAMEWORKS, longest_s
from ..._base.deserialize import load
from ..._model import software
from ..._model.calls import Answered, Call, Failed
from ..._model.evidence import proofs
from ..._model.finding import LoadTest
from ..._model.run import Decision, Node, Run
from ..._vendors.registry import vendor_of
from .. import load_test, loaded
from . import speed, verdicts
from .result import Framework, ProbeResult
from .team import setup_script_of

PROBE = Call("framework_probe", partial(load, ProbeResult))


def plan(run: Run) -> Decision:
    fit = [node for nodes in load_test.begin(run, "framework").values() for node in nodes]
    for node in fit:
        _send(run, node)
    message = f"Frameworks and the matrix product on {len(fit)} nodes: about 30 s each" if fit else ""
    return Decision(message, {"at_once": run.options.max_parallel or 0})


def _send(run: Run, node: Node) -> None:
    options = node.options
    image, timeout_s = options.framework_image, options.framework_timeout_s
    frameworks = list(options.frameworks or FRAMEWORKS)
    args = {
        "python": options.framework_python,
        "image": image,
        "setup_script": setup_script_of(node),
        "user": None if image else options.job_user,  # an image does not know the host's users
        "frameworks": frameworks,
        "device_count": len(node.facts.gpu.devices),
        "timeout_s": timeout_s,
    }
    node.under_test = LoadTest(proofs.COMPUTATION)
    load_test.send_load(run, node, PROBE, args, longest_s(len(frameworks), timeout_s))


def judge(run: Run) -> Decision:
    for pool, nodes in run.pools.items():
        speed.judge_pool(run, pool, {node: _judge_reply(node) for node in nodes})
    if any(map(software.seen_on, run.accelerator_nodes)):
        loaded.compare(run)
    return Decision()


def _judge_reply(node: Node) -> list[Framework]:
    answer = node.receive(PROBE)
    if isinstance(answer, Failed):
        node.add(verdicts.STARTS.unknown(answer.reason))
    if not isinstance(answer, Answered):
        return []
    measured = verdicts.judge(node, answer.value)
    # One that is too old for the devices may not have got as far as measuring them.
    imported = [it for it in answer.value.frameworks if it.built_for == vendor_of(node).framework_build]
    loaded.judge_age(node, software.note(node, loaded.in_frameworks(imported)), verdicts.was_chosen(node))
    return measured
