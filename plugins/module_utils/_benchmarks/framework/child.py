"""The program that runs in the training team's Python. It and the files it imports need nothing else of the collection.

The first process never imports a framework. It forks one worker to list the devices and then one for each device,
so that a crash or a hang is pinned to a device and a step, and it prints a single line of JSON at the end.
"""

from __future__ import annotations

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
from typing import Any, Callable, Sequence

from .backends import BACKENDS
from .operations import eigh, matmul
from .worker import Worker, describe

MARKER = "framework_probe result: "

_NOT_OFFERED = re.compile(
    r"not implemented|not support|unsupported|is not registered|no opkernel|could not find device|valid kernel", re.I
)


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
            outcome = {"status": "not_offered", "reason": describe(error)}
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
    found = Worker(functools.partial(_list_devices, name, request), request["timeout_s"]).result()
    count = found.get("device_count") if found["status"] == "ok" else 0
    workers = [
        Worker(functools.partial(_measure_device, name, index, request), request["timeout_s"])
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
