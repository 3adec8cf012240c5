"""The CUDA software on the host: toolkits, cuDNN, NCCL and its network plugins. Nothing is loaded or run."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field

from ..._base.host import Host
from ..._base.text import find
from ..._probes.collective_software import nccl_build
from ..._probes.loader import Loader, system_folders

DEFAULT_TOOLKIT = "/usr/local/cuda"

_TOOLKITS = ("/usr/local/cuda*", "/opt/cuda*")
_TOOLKIT_VERSION = re.compile(r'(?:"cuda"\s*:\s*\{[^}]*?"version"\s*:\s*"|CUDA Version )(\d+(?:\.\d+)+)')
# A plugin exports one such symbol for each interface it offers, and NCCL holds the names of those it looks for.
_PLUGIN_INTERFACE = re.compile(rb"ncclNetPlugin_v(\d{1,3})\0")


@dataclass
class CudaToolkit:
    path: str
    version: str | None
    is_default: bool
    has_forward_compatibility: bool  # the cuda-compat package, which lets an older driver run it


@dataclass
class Library:
    path: str
    version: str | None = None
    cuda_version: str | None = None  # what it was built for
    plugin_interfaces: list[int] = field(default_factory=list)


@dataclass
class CudaSoftware:
    toolkits: list[CudaToolkit] = field(default_factory=list)
    cudnn: Library | None = None
    nccl: Library | None = None
    network_plugins: list[Library] = field(default_factory=list)


def probe(host: Host) -> CudaSoftware:
    folders = [*host.library_paths, *system_folders(host), f"{DEFAULT_TOOLKIT}/lib64"]
    plugins = [_plugin(host, path) for path in Loader(host, folders).find("libnccl-net*.so").values()]
    cudnn = next((_cudnn(host, path) for path in _files(host, folders, "libcudnn.so.*")), None)
    nccl = next((_nccl(host, path) for path in _files(host, folders, "libnccl.so.*")), None)
    return CudaSoftware(_toolkits(host), cudnn, nccl, plugins)


def _toolkits(host: Host) -> list[CudaToolkit]:
    toolkits = []
    for path in sorted({host.resolve(path) for pattern in _TOOLKITS for path in host.glob(pattern)}):
        text = host.read(f"{path}/version.json") or host.read(f"{path}/version.txt")
        if text is None and not host.exists(f"{path}/bin/nvcc"):
            continue
        version = find(_TOOLKIT_VERSION, text) or find(r"cuda-(\d+\.\d+)", path)
        is_default = path == host.resolve(DEFAULT_TOOLKIT)
        has_compat = bool(host.glob(f"{path}/compat/libcuda.so*"))
        toolkits.append(CudaToolkit(path, version, is_default, has_compat))
    return toolkits


def _files(host: Host, folders: list[str], pattern: str) -> list[str]:
    return [host.resolve(path) for folder in folders for path in host.glob(f"{folder}/{pattern}")]


def _version_in_name(path: str) -> str | None:
    return posixpath.basename(path).partition(".so.")[2] or None


def _interfaces(binary: bytes) -> list[int]:
    return sorted(set(map(int, _PLUGIN_INTERFACE.findall(binary))))


def _plugin(host: Host, path: str) -> Library:
    """Under the name by which NCCL opens it, which may be a link to another."""
    interfaces = _interfaces(host.read_bytes(path) or b"")
    return Library(path, _version_in_name(host.resolve(path)), plugin_interfaces=interfaces)


def _nccl(host: Host, path: str) -> Library:
    binary = host.read_bytes(path) or b""
    return Library(path, *nccl_build(host, path, binary), _interfaces(binary))


def _cudnn(host: Host, path: str) -> Library:
    version = _version_in_name(path)
    major = (version or "").partition(".")[0]
    # The library does not say which CUDA it is for, but its folder or its package's name does.
    packages = [found for kind in ("doc", "licenses") for found in host.glob(f"/usr/share/{kind}/libcudnn{major}-*")]
    return Library(path, version, find(r"cuda-?(\d\d)\b", " ".join([path, *packages])))
