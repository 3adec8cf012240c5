"""`dcgmi diag -j`, in the layouts of DCGM 2 to 4 (dcgmi/Diag.cpp)."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any, Iterator

from .._base.process import TIMED_OUT
from .._base.text import ParseError, clean, excerpt
from .._guard.guard import Guard
from .._guard.load_watch import LoadWatch

# The upper ends of the times in NVIDIA's manual for eight GPUs, with room to spare.
LONGEST_S = {1: 120, 2: 900, 3: 3600, 4: 10800}
_TOP_KEYS = ("DCGM Diagnostic", "DCGM GPU Diagnostic")
DEPLOYMENT = "Deployment"  # the category of level 1
# Neither carries our mark: the host engine, which dcgmi may embed, starts nvvs, and that starts every worker.
_STARTERS = ("dcgmi", "nvvs")
# Graphics processes, a CUDA variable and persistence mode. DCGM only warns of them, but its JSON says Fail.
_ADVICE_IDS = (25, 28, 29)
_STATUSES = {"Pass": "pass", "Warn": "warn", "Fail": "fail", "Skip": "skip", "Not Run": "skip"}


@dataclass
class TestResult:
    test: str
    gpu: str | None  # None for a test of the whole node, or of another part
    status: str  # pass, warn, fail or skip
    message: str
    category: str = ""


@dataclass
class DcgmResult:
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
        tests = [(test, group["category"]) for group in report["test_categories"] for test in group["tests"]]
        results = [result for test, category in tests for result in _results(test, str(category))]
    except ParseError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration, RecursionError):
        raise ParseError(f"not a complete DCGM report: {excerpt(text, 120)!r}") from None
    if not any(result.status in ("pass", "warn", "fail") for result in results):
        raise ParseError("DCGM ran no test")
    return results


def _results(test: dict[str, Any], category: str) -> Iterator[TestResult]:
    entries = _entries(test)
    is_explained = any(map(_errors, entries))
    for entry in entries:
        # DCGM 3.3.1 gives each further error an entry without a status.
        status = _STATUSES[entry.get("status") or entries[0]["status"]]
        for gpu, errors in _by_gpu(entry).items():
            result = TestResult(str(test["name"]), gpu, status, " ".join(errors)[:300], category)
            if status == "fail" and errors and all(code in _ADVICE_IDS for code in errors.values()):
                result.status = "warn"
            elif status == "fail" and is_explained and not _errors(entry):
                result.status = "skip"  # DCGM 4 fails every GPU for the error of one
            yield result


def _entries(test: dict[str, Any]) -> list[dict[str, Any]]:
    """DCGM 4 has what belongs to no GPU only in a summary, which repeats all the rest."""
    entries = [entry for entry in test.get("results", []) if entry]
    summary = test.get("test_summary")
    if summary:
        known = {text for entry in entries for text in _errors(entry)}
        rest = [{"warning": text, "error_id": code} for text, code in _errors(summary).items() if text not in known]
        if rest or summary["status"] not in [entry["status"] for entry in entries]:
            entries.append({"status": summary["status"], "warnings": rest})
    return entries


def _errors(entry: dict[str, Any]) -> dict[str, int | None]:
    """Each message and its error id. The deployment tests of 3.3.3 to 3.3.9 spell the inner key with an s."""
    listed = entry.get("warnings", [])
    if isinstance(listed, str):
        return {listed: entry.get("error_id")}
    errors = [error if isinstance(error, dict) else {"warning": error} for error in listed if error]
    return {error.get("warning") or error["warnings"]: error.get("error_id") for error in errors}


def _by_gpu(entry: dict[str, Any]) -> dict[str | None, dict[str, int | None]]:
    errors = _errors(entry)
    group = "CPU" if "cpu_id" in entry else entry.get("entity_group", "GPU")
    ids = next((entry[key] for key in ("entity_id", "cpu_id", "gpu_id", "gpu_ids") if key in entry), None)
    if group != "GPU":  # Grace CPUs are tested too, and are also numbered from 0.
        return {None: {f"{group}{ids} {text}".strip(): code for text, code in (errors or {"": None}).items()}}
    if "entity_id" in entry or isinstance(ids, str):
        return {f"GPU{index}": errors for index in re.findall(r"(?<![-\d])\d+", str(ids))} or {None: errors}
    # A deployment test of DCGM 2 or 3. Where it has a `gpu_id`, that was never filled in, and only the text tells.
    found: dict[str | None, dict[str, int | None]] = {}
    for text, code in errors.items():
        named = re.search(r"\bGPU (\d+)", text)
        found.setdefault(f"GPU{named[1]}" if named else None, {})[text] = code
    return found or {None: {}}


def diagnose(guard: Guard, level: int) -> DcgmResult:
    busy = guard.before_load()
    if busy:
        return DcgmResult(busy=busy)
    guard = replace(guard, resident_processes=[*guard.resident_processes, *_STARTERS], own_starters=_STARTERS)
    try:
        process = guard.host.start(["dcgmi", "diag", "-r", str(level), "-j"])
    except OSError as error:
        return DcgmResult(reason=f"dcgmi cannot start: {error.strerror}")
    with LoadWatch(guard, on_busy=process.stop) as watch:
        result = process.wait(LONGEST_S[level])
    if watch.busy:
        return DcgmResult(busy=watch.busy)
    if result.problem == TIMED_OUT or (result.problem and not result.stdout.strip()):
        return DcgmResult(reason=result.reason)
    try:
        return DcgmResult(parse(result.stdout))  # it exits with an error when a test fails
    except ParseError as error:
        return DcgmResult(reason=str(error))
