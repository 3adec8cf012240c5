"""Every signature that comes with the collection."""

from __future__ import annotations

from . import ascend, devices, frameworks, kernel, launchers, nccl

SHIPPED = [
    *ascend.SIGNATURES,
    *nccl.SIGNATURES,
    *devices.SIGNATURES,
    *frameworks.SIGNATURES,
    *launchers.SIGNATURES,
    *kernel.SIGNATURES,
]
