"""`dcgmi diag -j`, in the layouts of DCGM 3 and 4."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any, Iterator

from ..._guard import Guard
from ..._load_watch import LoadWatch
from ..._parsers.text import ParseError, clean
from ..._process import TIMED_OUT

# The upper ends of the times in NVIDIA's manual for eight GPUs, with room to spare.
LONGEST_S = {1: 120, 2: 900, 3: 3600, 4: 10800}
_TOP_KEYS = ("DCGM Diagnostic", "DCGM GPU Diagnostic")
# None carries our mark: the host engine, which dcgmi may embed, starts nvvs, and that starts the others.
_WORKERS = ("dcgmi", "nvvs", "BwChecker_*", "nvbandwidth")


@dataclass
class TestResult:
    test: str
    gpu: str | None  # None for a test of the whole node, or of another part
    status: str  # pass, warn, fail or skip
    message: str


@dataclass
class Diagnosis:
    tests: list[TestResult] = field(default_factory=list)
    reason: str | None = None  # why there are no results
    busy: str | None = None


def parse(text: str) -> list[TestResult]:
    text = clean(text)
    try:
        document = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        report = next(document[key] for key in _TOP_KEYS if key in document)
        if report.get("runtime_error"):
            raise ParseError(f"DCGM could not run: {report['runtime_error']}"[:300])
        results = [it for category in report["test_categories"] for test in category["tests"] for it in _results(test)]
    except ParseError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration, RecursionError):
        raise ParseError(f"not a complete DCGM report: {' '.join(text[:200].split())[:120]!r}") from None
    if not any(result.status in ("pass", "warn", "fail") for result in results):
        raise ParseError("DCGM ran no test")
    return results


def _results(test: dict[str, Any]) -> Iterator[TestResult]:
    summary = test.get("test_summary")
    entries = list(test.get("results", []))
    # DCGM 4 gives a failure that belongs to no GPU only in the summary.
    if summary and summary["status"] not in [entry["status"] for entry in entries]:
        entries.append(summary)
    for entry in entries:
        ids = next((entry[key] for key in ("entity_id", "gpu_id", "gpu_ids") if key in entry), "")
        warnings = entry.get("warnings", [])
        texts = (
            [warnings]
            if isinstance(warnings, str)
            else [it["warning"] if isinstance(it, dict) else it for it in warnings]
        )
        group = entry.get("entity_group", "GPU")
        if group != "GPU":  # DCGM 4 also tests Grace CPUs, and numbers them from 0 as well.
            ids, texts = "", [f"{group}{ids}", *texts]
        for gpu in [f"GPU{index}" for index in re.findall(r"\d+", str(ids))] or [""]:
            yield TestResult(str(test["name"]), gpu or None, entry["status"].lower(), " ".join(texts)[:300])


def diagnose(guard: Guard, level: int) -> Diagnosis:
    busy = guard.before_load()
    if busy:
        return Diagnosis(busy=busy)
    guard = replace(guard, resident_processes=[*guard.resident_processes, *_WORKERS])
    try:
        process = guard.host.start(["dcgmi", "diag", "-r", str(level), "-j"])
    except OSError as error:
        return Diagnosis(reason=f"dcgmi cannot start: {error.strerror}")
    with LoadWatch(guard, on_busy=process.stop) as watch:
        result = process.wait(LONGEST_S[level])
    if watch.busy:
        return Diagnosis(busy=watch.busy)
    if result.problem == TIMED_OUT or (result.problem and not result.stdout.strip()):
        return Diagnosis(reason=result.reason)
    try:
        return Diagnosis(parse(result.stdout))  # it exits with an error when a test fails
    except ParseError as error:
        return Diagnosis(reason=str(error))
