"""rccl-tests, a port of nccl-tests that keeps its options, its output and NCCL's variables."""

from __future__ import annotations

from dataclasses import replace

from ..._base.host import Host
from ..nvidia.collectives import NCCL_TESTS
from .probe import DTK

_DEVICES = ("/dev/kfd", "/dev/mkfd", "/dev/dri")
_DRIVER_LIBRARIES = "/opt/hyhal"


def _container_arguments(host: Host) -> list[str]:
    arguments = [f"--device={device}" for device in _DEVICES if host.exists(device)]
    if host.exists(_DRIVER_LIBRARIES):
        arguments.append(f"--volume={host.path(_DRIVER_LIBRARIES)}:{_DRIVER_LIBRARIES}:ro")
    return arguments


RCCL_TESTS = replace(
    NCCL_TESTS,
    name="rccl-tests",
    how_to_get="build https://github.com/ROCm/rccl-tests against DTK with `make MPI=1`",
    folders=("/opt/rccl[-_]test*/build", "/opt/rccl[-_]test*", "/usr/local/rccl[-_]test*/build"),
    library_folders=(f"{DTK}/lib", f"{DTK}/lib64", f"{DTK}/hip/lib", f"{_DRIVER_LIBRARIES}/lib"),
    container_arguments=_container_arguments,
    device_files=("/dev/kfd", "/dev/mkfd", "/dev/dri/renderD*"),
    make_device_files=lambda _host: None,
    tuning={},
    enroot_variables={},
)
