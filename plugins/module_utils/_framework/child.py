"""The program that runs in the training team's Python. It is sent on standard input, so it stands alone.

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
import math
import operator
import os
import platform
import re
import shutil
import signal
import statistics
import sys
import tempfile
import time
import traceback
from typing import Any, Callable, Iterator, Sequence

MARKER = "framework_probe result: "

# The largest error allowed in one element, as a share of the typical element. Rounding alone stays under half of it.
TOLERANCES = {"bfloat16": 0.125, "float16": 0.05, "float32": 1e-3, "float64": 1e-9}
_BATCH_S = 0.1
_LATER_CALLS = 3
_LOG_TAIL_BYTES = 2000
_NOT_OFFERED = re.compile(
    r"not implemented|not support|unsupported|is not registered|no opkernel|could not find device|valid kernel", re.I
)


class Backend:
    """What the measurements need from a framework. Tensors of all four share `@`, `+`, `-`, `*` and indexing."""

    module = ""
    packages: Sequence[str] = ()  # those whose versions must fit the vendor's toolkit
    dtype = "float16"

    def __init__(self, on_cpu: bool) -> None:
        self.lib: Any = importlib.import_module(self.module)
        self.on_cpu = on_cpu
        self.built_for = "cpu"
        self.libraries: dict[str, Any] = {}

    def count(self) -> int | None:
        """The accelerators that the framework sees, or None if this release cannot say."""
        raise NotImplementedError

    def select(self, index: int) -> dict[str, Any]:
        """Work on one device from now on, and describe it."""
        raise NotImplementedError

    def random(self, size: int, dtype: str) -> Any:
        values = importlib.import_module("numpy").random.standard_normal((size, size))
        return self.from_numpy(values.astype(dtype))

    def from_numpy(self, values: Any) -> Any:
        raise NotImplementedError

    def to_python(self, tensor: Any) -> Any:
        """A list or a number. It waits for the device, which is what makes the timings true."""
        return tensor.numpy().tolist()

    def transpose(self, matrix: Any) -> Any:
        return matrix.T

    def largest(self, tensor: Any) -> float:
        return float(self.to_python(tensor.abs().max()))

    def eigh(self, matrix: Any) -> Any:
        return self.lib.linalg.eigh(matrix)


class Torch(Backend):
    module = "torch"
    packages = ("torch_npu",)

    def __init__(self, on_cpu: bool) -> None:
        super().__init__(on_cpu)
        self.kind = "cuda"  # also in ROCm and DTK builds
        self.device = "cpu"
        if importlib.util.find_spec("torch_npu"):
            self.built_for = self.kind = "npu"
            importlib.import_module("torch_npu")
        elif getattr(self.lib.version, "hip", None):
            self.built_for, self.libraries["hip"] = "rocm", self.lib.version.hip
        elif self.lib.version.cuda:
            self.built_for, self.libraries["cuda"] = "cuda", self.lib.version.cuda
            self.libraries["cudnn"] = self.lib.backends.cudnn.version()
            with contextlib.suppress(AttributeError, TypeError):
                self.libraries["nccl"] = ".".join(map(str, self.lib.cuda.nccl.version()))

    def count(self) -> int:
        return int(getattr(self.lib, self.kind).device_count())

    def select(self, index: int) -> dict[str, Any]:
        self.device = f"{self.kind}:{index}"
        runtime = getattr(self.lib, self.kind)
        runtime.set_device(index)
        about = runtime.get_device_properties(index)
        if self.built_for == "cuda" and about.major >= 8:
            self.dtype = "bfloat16"
        if not hasattr(about, "pci_bus_id"):
            return {"name": about.name}
        address = f"{about.pci_domain_id:04x}:{about.pci_bus_id:02x}:{about.pci_device_id:02x}.0"
        return {"name": about.name, "pci_address": address}

    def random(self, size: int, dtype: str) -> Any:
        return self.lib.randn(size, size, dtype=getattr(self.lib, dtype), device=self.device)

    def to_python(self, tensor: Any) -> Any:
        return tensor.cpu().tolist()


class Paddle(Backend):
    module = "paddle"

    def __init__(self, on_cpu: bool) -> None:
        super().__init__(on_cpu)
        self.lib.set_device("cpu")
        if "npu" in (self.lib.device.get_all_custom_device_type() or []):
            self.built_for = "npu"
        elif self.lib.is_compiled_with_rocm():
            self.built_for = "rocm"
        elif self.lib.is_compiled_with_cuda():
            self.built_for = "cuda"
            self.libraries.update(cuda=self.lib.version.cuda(), cudnn=self.lib.version.cudnn())

    def count(self) -> int:
        if self.built_for == "npu":
            return len(self.lib.device.get_available_custom_device())
        return int(self.lib.device.cuda.device_count())

    def select(self, index: int) -> dict[str, Any]:
        if self.built_for == "npu":
            self.lib.set_device(f"npu:{index}")
            return {}
        self.lib.set_device(f"gpu:{index}")
        return {"name": self.lib.device.cuda.get_device_name(index)}

    def from_numpy(self, values: Any) -> Any:
        return self.lib.to_tensor(values)

    def largest(self, tensor: Any) -> float:
        # Older releases have no half-precision maximum, and some skip NaN in it.
        wide = tensor.astype("float64" if "64" in str(tensor.dtype) else "float32")
        return math.nan if bool(wide.isnan().any()) else float(wide.abs().max())


class TensorFlow(Backend):
    module = "tensorflow"

    def __init__(self, on_cpu: bool) -> None:
        super().__init__(on_cpu)
        # Soft placement would run on the CPU whatever the device does not offer.
        self.lib.config.set_soft_device_placement(False)
        build = self.lib.sysconfig.get_build_info()
        if build.get("is_rocm_build"):
            self.built_for = "rocm"
        elif build.get("is_cuda_build"):
            self.built_for = "cuda"
            self.libraries.update(cuda=build.get("cuda_version"), cudnn=build.get("cudnn_version"))
        if on_cpu:
            self.lib.config.set_visible_devices([], "GPU")

    def count(self) -> int:
        return len(self.lib.config.list_physical_devices("GPU"))

    def select(self, index: int) -> dict[str, Any]:
        device = self.lib.config.list_physical_devices("GPU")[index]
        self.lib.config.set_visible_devices([device], "GPU")
        self.lib.config.experimental.set_memory_growth(device, True)
        self.lib.device("/GPU:0").__enter__()
        return {"name": self.lib.config.experimental.get_device_details(device).get("device_name")}

    def from_numpy(self, values: Any) -> Any:
        return self.lib.identity(values)

    def transpose(self, matrix: Any) -> Any:
        return self.lib.transpose(matrix)

    def largest(self, tensor: Any) -> float:
        return float(self.lib.reduce_max(self.lib.abs(tensor)))


class MindSpore(Backend):
    module = "mindspore"
    packages = ("mindspore",)

    def __init__(self, on_cpu: bool) -> None:
        super().__init__(on_cpu)
        self.lib.set_context(mode=self.lib.PYNATIVE_MODE)
        self.target = "CPU" if on_cpu else self.lib.get_context("device_target")
        self.built_for = {"Ascend": "npu", "GPU": "cuda"}.get(self.target, "cpu")
        if on_cpu:
            self.lib.set_context(device_target="CPU")

    def count(self) -> int | None:
        return int(self.lib.hal.device_count(self.target)) if hasattr(self.lib, "hal") else None

    def select(self, index: int) -> dict[str, Any]:
        self.lib.set_context(device_target=self.target, device_id=index)
        return {}

    def from_numpy(self, values: Any) -> Any:
        return self.lib.Tensor(values)

    def to_python(self, tensor: Any) -> Any:
        return tensor.asnumpy().tolist()

    def eigh(self, matrix: Any) -> Any:
        return importlib.import_module("mindspore.scipy.linalg").eigh(matrix)


BACKENDS = {"pytorch": Torch, "tensorflow": TensorFlow, "paddle": Paddle, "mindspore": MindSpore}


def _timed(backend: Backend, call: Callable[[], Any], calls: int = 1) -> tuple[float, Any]:
    """Seconds per call, and the last call's matrix or eigenvalues and eigenvectors."""
    started = time.perf_counter()
    for _call in range(calls):
        result = call()
    backend.to_python((result[1] if isinstance(result, (tuple, list)) else result)[0, 0])
    return (time.perf_counter() - started) / calls, result


def _verdict(errors: Sequence[float], dtype: str) -> dict[str, Any]:
    worst = max(errors) if all(map(math.isfinite, errors)) else None
    correct = worst is not None and worst <= TOLERANCES[dtype]
    return {"status": "ok" if correct else "wrong", "error": worst, "tolerance": TOLERANCES[dtype]}


def _sampled_errors(backend: Backend, left: Any, right: Any, product: Any, size: int) -> Iterator[float]:
    """A few elements worked out here, by code that the device has no part in."""
    places = (0, size // 3, size // 2 + 1, size - 1)
    columns = [backend.to_python(right[:, j]) for j in places]
    for i in places:
        row = backend.to_python(left[i])
        for j, column in zip(places, columns):
            yield abs(backend.to_python(product[i, j]) - sum(map(operator.mul, row, column)))


def _random(backend: Backend, size: int, dtype: str) -> Any:
    matrix = backend.random(size, dtype)
    if dtype not in str(matrix.dtype).lower():
        raise NotImplementedError(f"the device holds {dtype} as {matrix.dtype}")
    return matrix


def matmul(backend: Backend, size: int, dtype: str, duration_s: float) -> dict[str, Any]:
    left, right = _random(backend, size, dtype), _random(backend, size, dtype)
    multiply = functools.partial(operator.matmul, left, right)
    first_call_s, first = _timed(backend, multiply)
    # The transposed product is made by other units of the device, so it checks every element of the first.
    mirrored = backend.transpose(backend.transpose(right) @ backend.transpose(left))
    errors = [*_sampled_errors(backend, left, right, first, size), backend.largest(first - mirrored)]
    calls = max(1, min(200, int(_BATCH_S / _timed(backend, multiply)[0])))
    batches: list[float] = []
    while len(batches) < _LATER_CALLS or sum(batches) * calls < duration_s:
        seconds, product = _timed(backend, multiply, calls)
        batches.append(seconds)
        errors.append(backend.largest(product - first))
    # Clocks need a moment to settle under load, so the first third is warm-up.
    later_call_s = statistics.median(batches[len(batches) // 3 :])
    speed = {"first_call_s": first_call_s, "later_call_s": later_call_s, "tflops": 2 * size**3 / later_call_s / 1e12}
    return {**speed, **_verdict([error / math.sqrt(size) for error in errors], dtype)}


def eigh(backend: Backend, size: int, dtype: str) -> dict[str, Any]:
    half = _random(backend, size, dtype)
    matrix = half + backend.transpose(half)
    seconds, errors = [], []
    for _call in range(1 + _LATER_CALLS):
        elapsed, (values, vectors) = _timed(backend, functools.partial(backend.eigh, matrix))
        seconds.append(elapsed)
        scaled = vectors * values
        errors.append(backend.largest(matrix @ vectors - scaled))
        errors.append(backend.largest(scaled @ backend.transpose(vectors) - matrix))
    return {"first_call_s": seconds[0], "later_call_s": statistics.median(seconds[1:]), **_verdict(errors, dtype)}


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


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


class Worker:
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


def probe_framework(name: str, request: dict[str, Any]) -> dict[str, Any]:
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
        frameworks = [probe_framework(name, request) for name in request["frameworks"]]
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    print("\n" + MARKER + json.dumps({"python_version": platform.python_version(), "frameworks": frameworks}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
