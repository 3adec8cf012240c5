"""The toolkits that this collection can build. Each has its packages in `_configure/tools/locks`."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._probes.toolkit import CPU


@dataclass(frozen=True)
class Build:
    """It is also the content of `toolkit.json`, so that an archive from another release can be judged."""

    variant: str
    architecture: str
    glibc: str  # the oldest that it runs on
    torch: str
    archive_mb: int  # for the room that a node needs, before there is an archive to measure
    unpacked_mb: int
    vendor: str | None = None
    driver: str | None = None  # the oldest
    cuda: str | None = None
    nccl: str | None = None
    capabilities: tuple[int, ...] = ()  # the chips that it has machine code for

    @property
    def name(self) -> str:
        return f"{self.variant}-{self.architecture}"


CPU_BUILDS = (
    Build(CPU, "x86_64", "2.17", "2.13.0", 315, 1005),
    Build(CPU, "aarch64", "2.28", "2.9.1", 190, 660),
)
