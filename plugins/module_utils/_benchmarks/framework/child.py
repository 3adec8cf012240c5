"""The program that runs in the training team's Python. It and the files it imports need nothing else of the collection.

The first process never imports a framework. It forks one worker to list the devices and then one for each device,
so that a crash or a hang is pinned to a device and a step, and it prints a single line of JSON at the end.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import importlib
import importlib.util
import json
import os
import platform
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
from typing import Any, Callable, Sequence

from .backends import BACKENDS
from .operations import eigh, matmul

MARKER = "framework_probe result: "

_LOG_TAIL_BYTES = 2000
_NOT_OFFERED = re.compile(
    r"not implemented|not support|unsupported|is not registered|no opkernel|could not find device|valid kernel", re.I
)


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


class _Worker:
    """A forked process that writes down each step before it takes it, so that its last words survive a crash."""

    def __init__(self, work: Callable[[Callable[..., None]], None], timeout_s: int) -> None:
        self.notes = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.timeout_s = timeout_s
        self.deadline = time.monotonic() + timeout_s
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._work(work)
            finally:
                os._exit(0)

    def _note(self, **values: Any) -> None:
        self.notes.write(json.dumps(values) + "\n")
        self.notes.flush()

    def _work(self, work: Callable[[Callable[..., None]], None]) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.alarm(self.timeout_s + 5)  # ends the load even if nobody is left to do it
        for stream in (1, 2):
            os.dup2(self.log.fileno(), stream)
        try:
            work(self._note)
            self._note(status="ok", step=None)
        except Exception as error:
            traceback.print_exc()
            self._note(status="error", reason=_describe(error))

    def _wait(self) -> dict[str, Any]:
        """What to report if the worker has left no verdict of its own."""
        hung = {"status": "hung", "reason": f"no end within {self.timeout_s} s"}
        while True:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid and os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM:
                return hung
            if pid and os.WIFSIGNALED(status):
                return {"status": "crashed", "reason": f"killed by {signal.Signals(os.WTERMSIG(status)).name}"}
            if pid:
                return {"status": "crashed", "reason": f"exited with {os.WEXITSTATUS(status)}"}
            if time.monotonic() > self.deadline:
                os.kill(self.pid, signal.SIGKILL)  # and no waiting: a process stuck in the driver never ends
                return hung
            time.sleep(0.02)

    def result(self) -> dict[str, Any]:
        with self.notes, self.log:
            outcome = self._wait()
            self.notes.seek(0)
            for line in self.notes:
                with contextlib.suppress(ValueError):
                    outcome.update(json.loads(line))
            self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            output = self.log.read().decode("utf-8", "replace")
        if outcome["status"] == "ok":
            # The log is kept where it may say why no device was found.
            return {**outcome, "reason": None, "output": output if outcome.get("device_count") == 0 else None}
        return {**outcome, "output": output}


def _list_devices(name: str, request: dict[str, Any], note: Callable[..., None]) -> None:
    note(step="import")
    backend = BACKENDS[name](request["on_cpu"])
    libraries = {library: str(version) for library, version in backend.libraries.items() if version}
    note(version=str(backend.lib.__version__), built_for=backend.built_for, libraries=libraries, step="list_devices")
    if backend.on_cpu or backend.built_for == "cpu":
        note(device_count=int(backend.on_cpu))
    else:
        note(device_count=backend.count())


def _measure_device(name: str, index: int, request: dict[str, Any], note: Callable[..., None]) -> None:
    note(step="import")
    backend = BACKENDS[name](request["on_cpu"])
    note(step="select_device")
    note(**({"name": "cpu"} if backend.on_cpu else backend.select(index)))
    dtype = "float32" if backend.on_cpu else backend.dtype
    size, small, duration_s = request["matrix_size"], request["linear_algebra_size"], request["duration_s"]
    note(step="matmul")
    note(matmul={"dtype": dtype, "size": size, **matmul(backend, size, dtype, duration_s)})
    double_precision: dict[str, Callable[[], dict[str, Any]]] = {
        "matmul_float64": lambda: matmul(backend, small, "float64", duration_s / 10),
        "eigh_float64": lambda: eigh(backend, small, "float64"),
    }
    for step, measure in double_precision.items():
        note(step=step)
        try:
            outcome = measure()
        except Exception as error:
            if not isinstance(error, NotImplementedError) and not _NOT_OFFERED.search(str(error)):
                raise
            outcome = {"status": "not_offered", "reason": _describe(error)}
        note(**{step: {"dtype": "float64", "size": small, **outcome}})


def _installed_versions(modules: Sequence[str]) -> dict[str, str]:
    """From the names of the packages' folders, which can be read even when the import crashes."""
    versions: dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for module in modules:
            for path in glob.glob(f"{glob.escape(folder)}/{module}*-*.dist-info"):
                package, _dash, version = os.path.basename(path)[: -len(".dist-info")].partition("-")
                if package in (module, f"{module}_ascend"):
                    versions.setdefault(module, version)
    return versions


def _probe_framework(name: str, request: dict[str, Any]) -> dict[str, Any]:
    if importlib.util.find_spec(BACKENDS[name].module) is None:
        return {"name": name, "status": "absent"}
    found = _Worker(functools.partial(_list_devices, name, request), request["timeout_s"]).result()
    count = found.get("device_count") if found["status"] == "ok" else 0
    workers = [
        _Worker(functools.partial(_measure_device, name, index, request), request["timeout_s"])
        for index in range(request["device_count"] if count is None else count)
    ]
    devices = [{"index": index, **worker.result()} for index, worker in enumerate(workers)]
    return {"name": name, "packages": _installed_versions(BACKENDS[name].packages), **found, "devices": devices}


def main(request: dict[str, Any]) -> None:
    sys.path[:] = [folder for folder in sys.path if folder]  # nothing is imported from the working directory
    # Frameworks write caches and logs to the home folder and the working directory.
    scratch = tempfile.mkdtemp(prefix="framework_probe.")
    os.environ["HOME"] = scratch
    os.chdir(scratch)
    signal.signal(signal.SIGTERM, lambda *_details: sys.exit(1))  # so that the folder is removed
    try:
        frameworks = [_probe_framework(name, request) for name in request["frameworks"]]
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    print("\n" + MARKER + json.dumps({"python_version": platform.python_version(), "frameworks": frameworks}))
