"""The speed of the matrix product on each device, against its peers and against published figures."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .._finding import Check, Finding, Remedy, Status
from .._model import Node
from .._vendors.registry import vendor_of
from .result import Framework
from .verdicts import device_name

_FEWEST_PEERS = 3
_REMEDY = Remedy("reseat", "check the device's cooling, power and clocks under load; return it if it stays slow.")

SPEED = Check(
    "framework.matmul_speed",
    title="Each device multiplies matrices at full speed",
    reads="framework_probe",
    rule="After a warm-up, a device warns under 90% of its pool's median and fails under 85%. Where a figure is "
    "published (stas00/ml-engineering; the best shape, so a ceiling), it also warns under 70% of that and fails under "
    "50%. `readiness_matmul_tflops` takes the place of the published figure, and fails under it.",
    needs_load=True,
)


@dataclass(frozen=True)
class _Mark:
    tflops: float
    origin: str
    warn_share: float
    fail_share: float

    def status(self, tflops: float) -> Status:
        share = tflops / self.tflops
        return "fail" if share < self.fail_share else "warn" if share < self.warn_share else "pass"


def judge_pool(measured: Mapping[Node, Sequence[Framework]]) -> None:
    """Devices are peers if the same framework multiplied the same type on them."""
    groups: dict[tuple[str, str], dict[Node, dict[str, float]]] = {}
    for node, frameworks in measured.items():
        for framework in frameworks:
            for device in framework.devices:
                if device.matmul and device.matmul.status == "ok":
                    speeds = groups.setdefault((framework.name, device.matmul.dtype), {}).setdefault(node, {})
                    speeds[device_name(node, device)] = device.matmul.tflops
    for (name, dtype), nodes in groups.items():
        everyone = [tflops for speeds in nodes.values() for tflops in speeds.values()]
        peers = _Mark(statistics.median(everyone), f"the median of {len(everyone)} devices", 0.9, 0.85)
        for node, speeds in nodes.items():
            marks = [*_fixed_marks(node, dtype), *([peers] if len(everyone) >= _FEWEST_PEERS else [])]
            node.add(*_judge_node(speeds, marks, name, dtype))


def _fixed_marks(node: Node, dtype: str) -> list[_Mark]:
    if node.variables["readiness_matmul_tflops"]:
        return [_Mark(node.variables["readiness_matmul_tflops"], "readiness_matmul_tflops", 1, 1)]
    pci = node.facts.pci.by_address()
    chip = next((pci[address].device_id for address in node.facts.gpu.pci_addresses), None)
    best = vendor_of(node.facts).best_matmul_tflops.get(chip or "")
    return [_Mark(best, "the best published figure", 0.7, 0.5)] if best and dtype == "bfloat16" else []


def _judge_node(speeds: dict[str, float], marks: list[_Mark], framework: str, dtype: str) -> Iterator[Finding]:
    rounded = {name: round(tflops, 1) for name, tflops in speeds.items()}
    source = f"framework_probe ({framework}, {dtype})"
    if not marks:
        yield SPEED.not_applicable(f"no published figure and too few peers for {rounded} TFLOPS", source=source)
        return
    for name, tflops in speeds.items():
        mark = min(marks, key=lambda mark: ("fail", "warn", "pass").index(mark.status(tflops)))
        if mark.status(tflops) != "pass":
            observed = f"{tflops:.0f} TFLOPS, {tflops / mark.tflops:.0%} of the mark"
            yield SPEED.finding(mark.status(tflops), observed, _describe(mark), _REMEDY, name, source)
            del rounded[name]
    if rounded:
        expected = "; ".join(map(_describe, marks)) + ("" if len(marks) > 1 else "; no other mark is known")
        yield SPEED.passed({"tflops": rounded}, expected, source=source)


def _describe(mark: _Mark) -> str:
    return f"at least {mark.warn_share:.0%} of {mark.tflops:.0f} TFLOPS, {mark.origin}"
