"""What the probe needs from each framework. It travels with `child.py`."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import math
from typing import Any, Sequence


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
