"""Stages of the role `framework`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ....module_utils._base.process import MISSING
from ....module_utils._benchmarks.framework.runner import FRAMEWORKS, longest_s
from ..._base.deserialize import load
from ..._model import software
from ..._model.calls import Answered, Call, Failed
from ..._model.evidence import proofs
from ..._model.finding import LoadTest
from ..._model.pythons import OwnPython, setup_script_for, toolkit_of
from ..._model.run import Decision, Node, Run
from ..._vendors.registry import vendor_of
from .. import load_test, loaded
from . import speed, verdicts
from .result import Framework, ProbeResult
from .team import setup_script_of

PROBE = Call("framework_probe", partial(load, ProbeResult))
TOOLKIT_PROBE = replace(PROBE, step="toolkit")
_TORCH = "pytorch"
_PROBE_S = 30


@dataclass
class _Computed:
    frameworks: list[Framework] = field(default_factory=list)  # those that reached the devices


def plan(run: Run) -> Decision:
    for node in run.nodes.values():
        node.start(_Computed())
    pools = load_test.begin(run, "framework", "frameworks and the matrix product")
    fit = [node for nodes in pools.values() for node in nodes]
    for node in fit:
        options, image = node.options, node.options.framework_image
        frameworks = list(options.frameworks or FRAMEWORKS)
        own = {"python": options.framework_python, "image": image, "setup_script": setup_script_of(node)}
        _send(run, node, PROBE if verdicts.was_chosen(node) else replace(PROBE, foreseen=MISSING), frameworks, own)
    message = f"Frameworks and the matrix product on {len(fit)} nodes: about {_PROBE_S} s each" if fit else ""
    takes_s = _PROBE_S * math.ceil(len(fit) / min(run.forks, run.options.max_parallel or run.forks))
    return Decision(message, {"at_once": run.options.max_parallel or 0}, takes_s=takes_s)


def _send(run: Run, node: Node, call: Call[ProbeResult], frameworks: list[str], args: dict[str, Any]) -> None:
    timeout_s = node.options.framework_timeout_s
    shared = {
        "user": None if args.get("image") else node.options.job_user,  # an image does not know the host's users
        "frameworks": frameworks,
        "device_count": len(node.facts.gpu.devices),
        "timeout_s": timeout_s,
    }
    node.under_test = LoadTest(proofs.COMPUTATION)
    load_test.send_load(run, node, call, {**args, **shared}, longest_s(len(frameworks), timeout_s))


def try_toolkit(run: Run) -> Decision:
    """Judges the team's Python. The toolkit follows where that has left an accelerator unproven."""
    for node in run.accelerator_nodes:
        result = _receive(node, PROBE)
        if result is None:
            continue
        toolkit = None if node.options.frameworks else toolkit_of(node)
        # The set-up script may be meant for the site's own toolkit, on a node that has no other Python.
        is_for_toolkit = result.problem and toolkit and not toolkit.variant
        measured = node.state(_Computed).frameworks = [] if is_for_toolkit else verdicts.judge(node, result)
        node.start(OwnPython(not verdicts.unverified(node, [it for it in measured if it.name == _TORCH])))
        if toolkit and not node.is_unfit_for_load and verdicts.unverified(node, measured):
            script = setup_script_for(toolkit, setup_script_of(node))
            device_type = "cpu" if toolkit.is_for_cpu else "accelerator"
            args = {"python": toolkit.python, "setup_script": script, "device_type": device_type}
            _send(run, node, TOOLKIT_PROBE, [_TORCH], args)
        else:
            _conclude(node, result, node.options.framework_python, verdicts.was_chosen(node))
    return Decision(values={"at_once": run.options.max_parallel or 0})


def judge(run: Run) -> Decision:
    for node in run.accelerator_nodes:
        result, toolkit = _receive(node, TOOLKIT_PROBE), node.facts.tools.toolkit
        if result and toolkit:
            node.state(_Computed).frameworks = verdicts.judge_toolkit(node, toolkit, result)
            _conclude(node, result, f"the toolkit {toolkit.label}", is_chosen=False)
    for pool, nodes in run.pools.items():
        speed.judge_pool(run, pool, {node: node.state(_Computed).frameworks for node in nodes})
    if any(map(software.seen_on, run.accelerator_nodes)):
        loaded.compare(run)
    return Decision()


def _receive(node: Node, call: Call[ProbeResult]) -> ProbeResult | None:
    answer = node.receive(call)
    if isinstance(answer, Failed):
        node.add(verdicts.STARTS.unknown(answer.reason))
    return answer.value if isinstance(answer, Answered) else None


def _conclude(node: Node, result: ProbeResult, python: str, is_chosen: bool) -> None:
    node.add(*verdicts.verification(node, node.state(_Computed).frameworks, result, python))
    # One that is too old for the devices may not have got as far as measuring them.
    imported = [it for it in result.frameworks if it.built_for == vendor_of(node).framework_build]
    loaded.judge_age(node, software.note(node, loaded.in_frameworks(imported)), is_chosen)
