"""The speed of the matrix product on each device, against its peers and against its maker's peak."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..._model.evidence import proofs
from ..._model.finding import Check, Finding, Remedy, Status
from ..._model.measurements import kind
from ..._model.run import Node, Run
from ..._vendors.registry import vendor_of
from .result import Framework
from .verdicts import device_name

_FEWEST_PEERS = 3
_WORST_FIRST: tuple[Status, ...] = ("fail", "unknown", "warn", "pass")
_REMEDY = Remedy("reseat", "check the device's cooling, power and clocks under load; return it if it stays slow.")
_SETTLE = Remedy(
    "configure",
    "check the device's cooling, power limit and clocks under load. If healthy devices of this model are no faster "
    "with this framework, set readiness_matmul_tflops to the least that you accept.",
)

SPEED = Check(
    "framework.matmul_speed",
    title="Each device multiplies matrices at full speed",
    reads="framework_probe",
    rule="After a warm-up, a device warns under 90% of its pool's median and fails under 85%. It is also held to the "
    "share of its maker's peak that healthy parts reach: it warns under 85% of that figure and is unknown under 75%. "
    "It fails under 60% where published measurements of the model bear the figure out. `readiness_matmul_tflops` "
    "takes the place of the figure, and fails under it.",
    needs_load=True,
)


@dataclass(frozen=True)
class _Mark:
    tflops: float
    origin: str
    warn_share: float
    fail_share: float
    doubt_share: float = 0  # under it, either the device or the mark is at fault

    def status(self, tflops: float) -> Status:
        limits = zip(_WORST_FIRST, (self.fail_share, self.doubt_share, self.warn_share), strict=False)
        return next((status for status, share in limits if tflops < share * self.tflops), "pass")


def judge_pool(run: Run, pool: str, measured: Mapping[Node, Sequence[Framework]]) -> None:
    """Devices are peers if the same framework multiplied the same type on them."""
    groups: dict[tuple[str, str], dict[Node, dict[str, float]]] = {}
    for node, frameworks in measured.items():
        for framework in frameworks:
            for device in framework.devices:
                if device.matmul and device.matmul.status == "ok":
                    speeds = groups.setdefault((framework.name, device.matmul.dtype), {}).setdefault(node, {})
                    speeds[device_name(node, device)] = device.matmul.tflops
    for (name, dtype), nodes in groups.items():
        figures = {node: list(speeds.values()) for node, speeds in nodes.items()}
        everyone = run.peer_figures(pool, kind(proofs.COMPUTATION, name, dtype), figures)
        peers = _Mark(statistics.median(everyone), f"the median of {len(everyone)} devices", 0.9, 0.85)
        for node, speeds in nodes.items():
            marks = [*_fixed_marks(node, dtype), *([peers] if len(everyone) >= _FEWEST_PEERS else [])]
            node.add(*_judge_node(speeds, marks, name, dtype))


def _fixed_marks(node: Node, dtype: str) -> list[_Mark]:
    if node.options.matmul_tflops:
        return [_Mark(node.options.matmul_tflops, "readiness_matmul_tflops", 1, 1)]
    peak = vendor_of(node).matmul_peak(node.facts)
    if peak is None:
        return []
    usual, origin = peak.usual_share * peak.tflops, f"{peak.usual_share:.0%} of the published peak of {peak.tflops:g}"
    if peak.power_share < 1 and node.options.expect.power_limit_w:
        # Speed falls more slowly than power, so this errs on the low side. A cap that nobody declared is no excuse.
        usual, origin = usual * peak.power_share, f"{origin}, scaled to {peak.power_share:.0%} of the power"
    is_certain = peak.is_measured and peak.power_share == 1 and dtype == "bfloat16"
    return [_Mark(usual, origin, warn_share=0.85, fail_share=0.6 if is_certain else 0, doubt_share=0.75)]


def _judge_node(speeds: dict[str, float], marks: list[_Mark], framework: str, dtype: str) -> Iterator[Finding]:
    rounded = {name: round(tflops, 1) for name, tflops in speeds.items()}
    source = f"framework_probe ({framework}, {dtype})"
    if not marks:
        yield SPEED.not_applicable(f"no published figure and too few peers for {rounded} TFLOPS", source=source)
        return
    for name, tflops in speeds.items():
        mark = min(marks, key=lambda mark: _WORST_FIRST.index(mark.status(tflops)))
        status = mark.status(tflops)
        if status != "pass":
            observed = f"{tflops:.0f} TFLOPS, {tflops / mark.tflops:.0%} of the reference figure"
            remedy = _SETTLE if mark.doubt_share and status != "fail" else _REMEDY
            yield SPEED.finding(status, observed, _describe(mark), remedy, name, source)
            del rounded[name]
    if rounded:
        expected = "; ".join(map(_describe, marks)) + ("" if len(marks) > 1 else "; no other reference figure is known")
        yield SPEED.passed({"tflops": rounded}, expected, source=source)


def _describe(mark: _Mark) -> str:
    return f"at least {mark.warn_share:.0%} of {mark.tflops:.0f} TFLOPS, {mark.origin}"
