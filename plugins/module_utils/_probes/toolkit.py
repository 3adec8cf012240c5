"""The toolkit that `cluster_tools.yml` has placed. Only files are read."""

from __future__ import annotations

import contextlib
import json
import posixpath
import stat
from dataclasses import dataclass

from .._base.host import Host
from .._base.paths import TOOLS_DIR, TOOLS_DIRS

MANIFEST = "toolkit.json"  # in the archive of a toolkit that this collection has built
MARK = ".gpu_cluster_readiness"  # in a folder that is ours
CPU = "cpu"


@dataclass
class Toolkit:
    folder: str
    checksum: str  # of its archive
    # These are None for a site's own environment.
    variant: str | None = None
    torch: str | None = None
    nccl: str | None = None

    @property
    def python(self) -> str:
        return f"{self.folder}/bin/python"

    @property
    def is_for_cpu(self) -> bool:
        return self.variant == CPU

    @property
    def label(self) -> str:
        return f"{self.variant} with PyTorch {self.torch}" if self.variant else f"sha256:{self.checksum[:12]}"


def folders(host: Host, named: str) -> list[str]:
    """Those that are ours, in the order in which they are tried."""
    noted = (host.read(TOOLS_DIRS) or "").splitlines()
    places = [*([] if named == TOOLS_DIR else [named]), *reversed(noted), TOOLS_DIR]
    return [place for place in dict.fromkeys(places) if host.exists(f"{place}/{MARK}")]


def find(host: Host, named: str) -> Toolkit | None:
    for folder in folders(host, named):
        checksum = host.read(f"{folder}/current/.checksum")
        toolkit = Toolkit(folder, checksum or "")
        if checksum and host.which(toolkit.python) and _is_roots_alone(host, folder):
            with contextlib.suppress(ValueError, KeyError, TypeError):
                about = json.loads(host.read(f"{folder}/current/{MANIFEST}") or "")
                toolkit.variant, toolkit.torch, toolkit.nccl = about["variant"], about["torch"], about["nccl"]
            return toolkit
    return None


def _is_roots_alone(host: Host, folder: str) -> bool:
    """Root runs the toolkit's Python, so nobody else may be able to put another in its place."""
    top = host.stat("/")
    for path in (folder, host.resolve(folder)):
        while path != "/":
            status = host.stat(path)
            if status is None or top is None or status.st_uid not in (0, top.st_uid):
                return False
            if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not status.st_mode & stat.S_ISVTX:
                return False
            path = posixpath.dirname(path)
    return True
