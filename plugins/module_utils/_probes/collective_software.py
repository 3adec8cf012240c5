"""The software that the host's collective benchmark would load, as opposed to all that is installed."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from dataclasses import dataclass, field
from typing import Mapping

from .._base.host import Host
from .._base.text import find
from .loader import Loader, build_of, version_of

NCCL = "NCCL"
NCCL_CUDA = "CUDA of NCCL"
CUDA_RUNTIME = "CUDA runtime"
PLUGIN = "network plugin"

_NCCL_FILE, _CUDA_FILE, _UCX_FILE = "libnccl.so.2", "libcudart.so.*", "libucp.so.0"
_LINKED = {
    CUDA_RUNTIME: _CUDA_FILE,
    "RCCL": "librccl.so.*",
    "MPI library": "libmpi.so.*",
    "MPICH library": "libmpich.so.*",
    "UCX": _UCX_FILE,
    "libfabric": "libfabric.so.*",
}
_OPENED_BY_NCCL = {"libibverbs": "libibverbs.so.1", "libmlx5": "libmlx5.so.1"}
_NCCL_BANNER = re.compile(rb"NCCL version (\d+\.\d+\.\d+)[\w.-]*\+cuda(\d+\.\d+)")
_CHECK_IS_A_SWITCH = b"--check <0/1>"  # in the usage of nccl-tests before 2.13.7


@dataclass
class CollectiveSoftware:
    """Versions go by names for people."""

    versions: dict[str, str] = field(default_factory=dict)  # of the benchmark and what it is linked to
    verbs: dict[str, str] = field(default_factory=dict)  # of rdma-core, which any NCCL on the host opens
    plugins: dict[str, dict[str, str]] = field(default_factory=dict)  # by file name, each with what it is linked to
    ucx_lacks_verbs: bool = False
    validates_once: bool = False  # however many passes are asked for


def probe(host: Host, loader: Loader, binary: str | None) -> CollectiveSoftware:
    verbs = {name: path for file in _OPENED_BY_NCCL.values() for name, path in loader.find(file).items()}
    software = CollectiveSoftware(verbs=_versions(host, _OPENED_BY_NCCL, verbs))
    for name, path in loader.find("lib[nr]ccl-net*.so").items():
        carriers = {subject: _LINKED[subject] for subject in ("UCX", "libfabric")}
        software.plugins[name] = {
            PLUGIN: version_of(host, path),
            **_versions(host, carriers, loader.linked(path) or {}),
        }
    linked = loader.linked(binary) if binary else {}
    if linked is None:  # a script that starts the real one
        linked = {**loader.find(_NCCL_FILE), **loader.find(_CUDA_FILE)}
    if binary:
        software.versions = {"benchmark": build_of(host, binary), **_versions(host, _LINKED, linked)}
        software.validates_once = _CHECK_IS_A_SWITCH in (host.read_bytes(binary) or b"")
    if _NCCL_FILE in linked:
        release, cuda = nccl_build(host, linked[_NCCL_FILE])
        software.versions.update({name: value for name, value in ((NCCL, release), (NCCL_CUDA, cuda)) if value})
    ucx = {**loader.find(_UCX_FILE), **linked}.get(_UCX_FILE)
    software.ucx_lacks_verbs = ucx is not None and _lacks_verbs(host, ucx)
    return software


def nccl_on_the_path(host: Host, loader: Loader) -> str | None:
    return next((nccl_build(host, path)[0] for path in loader.find(_NCCL_FILE).values()), None)


def nccl_build(host: Host, path: str, content: bytes | None = None) -> tuple[str | None, str | None]:
    """Its release, and the CUDA that it was built for. A wheel's file has neither in its name."""
    # The strings come well before the hundreds of megabytes of GPU code.
    banner = _NCCL_BANNER.search(content or host.read_bytes(path) or b"")
    if banner:
        return banner.group(1).decode(), banner.group(2).decode()
    return find(r"\.so\.(\d+\.\d+\.\d+)$", host.resolve(path)), None


def _versions(host: Host, files: Mapping[str, str], paths: Mapping[str, str]) -> dict[str, str]:
    matches = {subject: fnmatch.filter(paths, pattern) for subject, pattern in files.items()}
    return {subject: version_of(host, paths[names[0]]) for subject, names in matches.items() if names}


def _lacks_verbs(host: Host, library: str) -> bool:
    """UCX keeps each transport that needs other libraries in a module, in a folder beside its own."""
    modules = f"{posixpath.dirname(host.resolve(library))}/ucx"
    return host.is_dir(modules) and not host.glob(f"{modules}/libuct_ib.so*")
