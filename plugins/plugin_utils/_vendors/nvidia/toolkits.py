"""The toolkits for NVIDIA's GPUs, and which GPUs each serves."""

from __future__ import annotations

from functools import partial

from ..._model.toolkit_builds import Build
from .generations import generation_with

_nvidia = partial(Build, vendor="nvidia")
_CUDA_13 = partial(_nvidia, "cuda13", glibc="2.28", torch="2.11.0", driver="580", cuda="13.0", nccl="2.28.9")

# The preferred one first. A CUDA 12 program runs on any driver from 525, as long as it needs no PTX compiled.
BUILDS = (
    _CUDA_13(architecture="x86_64", archive_mb=2715, unpacked_mb=4375, capabilities=(75, 80, 86, 90, 100, 120)),
    _CUDA_13(architecture="aarch64", archive_mb=2760, unpacked_mb=4060, capabilities=(80, 90, 100, 110, 120)),
    _nvidia(
        *("cuda12.8", "x86_64", "2.28", "2.10.0", 4190, 6830),
        driver="570",
        cuda="12.8",
        nccl="2.27.5",
        capabilities=(70, 75, 80, 86, 90, 100, 120),
    ),
    _nvidia(
        *("cuda12", "x86_64", "2.17", "2.6.0", 3030, 5025),
        driver="525",
        cuda="12.4",
        nccl="2.21.5",
        capabilities=(50, 60, 70, 75, 80, 86, 90),
    ),
)
_FIRST_VOLTA_ID, _PASCAL = 0x1D80, 60


def lacks_code_for(build: Build, device_id: str) -> str | None:
    """Machine code runs on the later chips of its own major capability. A chip newer than we know gets its chance."""
    known = generation_with(int(device_id, 16))
    if known is None and int(device_id, 16) >= _FIRST_VOLTA_ID:
        return None
    name, needed = (known.name, known.capability) if known else ("GPUs before Volta", _PASCAL)
    return None if any(it // 10 == needed // 10 and it <= needed for it in build.capabilities) else name
