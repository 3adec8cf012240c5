"""Stages of the role `dcgm`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ...module_utils._benchmarks.dcgm import DEPLOYMENT, LONGEST_S, DcgmResult
from ...module_utils._vendors.nvidia.probe import NvidiaFacts
from .._base.deserialize import load
from .._model.calls import Answered, Call, Failed
from .._model.evidence import proofs
from .._model.finding import Check, Finding, LoadTest, Remedy
from .._model.history import standing_failures
from .._model.run import Decision, Node, Run
from .._model.standing import effort_to_repeat
from . import load_test

DIAGNOSE = Call("dcgm_diagnostics", partial(load, DcgmResult))

DIAGNOSTICS = Check(
    "gpu.dcgm",
    title="DCGM's diagnostics pass",
    reads="dcgmi diag -j",
    rule="Only with `readiness_dcgm_level`, or after a failure. Fails or warns as DCGM does. Not tested where DCGM is "
    "not installed. A level whose own tests were all skipped counts as level 1.",
    needs_load=True,
)


def plan(run: Run) -> Decision:
    levels = {node: level for node in run.accelerator_nodes if (level := _level(run, node))}
    fit = {node for nodes in load_test.begin(run).values() for node in nodes} if levels else set()
    for node, level in levels.items() if not run.check_mode else ():
        gpu = node.facts.gpu
        if isinstance(gpu, NvidiaFacts) and not gpu.has_dcgm:
            node.not_tested["DCGM diagnostics"] = "dcgmi is not installed"
        elif isinstance(gpu, NvidiaFacts) and node in fit:
            node.under_test = LoadTest(proofs.DCGM, level)
            load_test.send_load(run, node, DIAGNOSE, {"level": level}, LONGEST_S[level])
    return Decision(values={"at_once": run.options.max_parallel or 0})


def _level(run: Run, node: Node) -> int:
    """A level that the node has failed is repeated, unless the user names another."""
    return int(node.options.dcgm_level) or effort_to_repeat(run, [node], proofs.DCGM)


def judge(run: Run) -> Decision:
    for node in run.accelerator_nodes:
        answer = node.receive(DIAGNOSE)
        if isinstance(answer, Answered | Failed):
            diagnosis = answer.value if isinstance(answer, Answered) else DcgmResult(reason=answer.reason)
            _note_skipped(node, diagnosis)
            node.add(*_findings(diagnosis), *_not_repeated(run, node, diagnosis))
    return Decision()


def _note_skipped(node: Node, diagnosis: DcgmResult) -> None:
    """DCGM skips what it has no plugin or no figures for, and that must not clear the failure of a higher level."""
    ran = [result for result in diagnosis.tests if result.status != "skip"]
    skipped = {result.test for result in diagnosis.tests} - {result.test for result in ran}
    if skipped:
        node.not_tested[f"DCGM's {', '.join(sorted(skipped))}"] = "DCGM skipped it"
    if ran and all(result.category == DEPLOYMENT and result.status != "fail" for result in ran):
        node.under_test = LoadTest(proofs.DCGM, 1)


def _not_repeated(run: Run, node: Node, diagnosis: DcgmResult) -> Iterator[Finding]:
    """A test that a GPU has failed, and that DCGM skips now, must not be cleared by the tests around it."""
    remedy = Remedy("configure", "make DCGM run that test again; `dcgmi diag -r 3 -v` says why it skips it.")
    for failure in (it for it in standing_failures(run, node) if it.check == DIAGNOSTICS.id):
        test = str(failure.observed).partition(": ")[0]
        skipped = {result.gpu for result in diagnosis.tests if (result.test, result.status) == (test, "skip")}
        if skipped and (failure.component is None or skipped & {None, failure.component}):
            yield DIAGNOSTICS.unknown(f"DCGM skipped {test}, which failed before", remedy, component=failure.component)


def _findings(diagnosis: DcgmResult) -> Iterator[Finding]:
    if not diagnosis.tests:
        remedy = Remedy("configure", "start the nvidia-dcgm service, and see that `dcgmi diag -r 1` works.")
        yield DIAGNOSTICS.unknown(diagnosis.reason or "no results", remedy)
        return
    repair = Remedy("reset", "do what DCGM says, and reboot; if the test fails again, return the GPU.")
    troubled = [result for result in diagnosis.tests if result.status in ("fail", "warn")]
    for result in troubled:
        judge = DIAGNOSTICS.failed if result.status == "fail" else DIAGNOSTICS.warned
        remedy = repair if result.status == "fail" else Remedy("configure", "do what DCGM says.")
        yield judge(f"{result.test}: {result.message}", "Pass", remedy, component=result.gpu)
    if not troubled:
        yield DIAGNOSTICS.passed(sorted({result.test for result in diagnosis.tests if result.status == "pass"}))
