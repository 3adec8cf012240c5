"""The GPU Operator's driver, whose tools and libraries are in a container that shares its root with the host."""

from __future__ import annotations

import posixpath

from ..._base.host import Host

ROOT = "/run/nvidia/driver"
SMI = "/usr/bin/nvidia-smi"
_LIBRARY_FOLDERS = ("/usr/lib/*-linux-gnu", "/usr/lib64")
_LIBRARIES = ("libcuda.so*", "libnvidia-*.so*")


def has_tool(host: Host) -> bool:
    return host.which(ROOT + SMI) is not None


def libraries(host: Host) -> list[str]:
    """Only the driver's own. Their folder also has the container's C library, which the host's programs cannot use."""
    for folder in _LIBRARY_FOLDERS:
        # Beside them there may be a folder for 32-bit programs.
        for found in reversed(host.glob(f"{ROOT}{folder}/libcuda.so.1")):
            if "/i386-" not in found:
                return [path for name in _LIBRARIES for path in host.glob(f"{posixpath.dirname(found)}/{name}")]
    return []
