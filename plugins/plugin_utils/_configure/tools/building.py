"""Builds a toolkit's archive on the controller, once. The same locks give the same bytes."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import gzip
import hashlib
import json
import os
import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ....module_utils._base.paths import TOOLS_DIR
from ....module_utils._probes.toolkit import MANIFEST
from ..._base.errors import UserError
from ..._model.toolkit_builds import Build
from .archive import checksum_file, sha256_of
from .downloads import PYTHON, install_conda, install_wheels, require_builders

_LOCKS = Path(__file__).with_name("locks")
_LAYOUT = 1  # Raise it when this file makes another tree of the same packages.
# They have a folder of their own, or NCCL would load their libibverbs in place of the one that fits the node's driver.
_PROGRAMS_FOLDER = "programs"
_PROGRAMS = (
    "fio",
    "iblinkinfo",
    "ibnetdiscover",
    "ibqueryerrors",
    "ibstat",
    "ibtracert",
    "saquery",
    "sminfo",
    "smpquery",
)
_SITE = f"lib/python{PYTHON}/site-packages"
# What only a compiler reads, and what would tell of the machine that built it.
_LEFT_OUT = (
    *("include", "conda-meta", "share/man", "share/doc", "**/*.a", "**/__pycache__", "**/*.dist-info/RECORD"),
    *(f"{_SITE}/{it}" for it in ("bin", "torch/include", "torch/test", "nvidia/*/include")),
)
# Python runs this line at its start. The wheels would take the node's C++ runtime, which may be too old.
_OWN_RUNTIME = 'import ctypes, sys; ctypes.CDLL(sys.base_prefix + "/lib/libstdc++.so.6")\n'
_TIME = 1_700_000_000
_COMPRESSION = 1  # Most of it is compressed already.


@functools.cache
def identity(build: Build) -> str:
    """The same for every archive of this build, wherever it was made."""
    locked = b"".join(lock.read_bytes() for lock in _locks(build).values())
    return hashlib.sha256(f"{_LAYOUT} {build}".encode() + locked).hexdigest()[:12]


def cached_path(build: Build, cache: Path) -> Path:
    return cache / f"gpu-cluster-tools-{build.name}-{identity(build)}.tar.gz"


def built(build: Build, cache: Path) -> Path:
    """The archive, with a `.sha256` file beside it. Raises UserError."""
    path = cached_path(build, cache)
    with workshop(cache) as scratch:
        if not path.exists():
            require_builders()
            needed_mb, free_mb = 2 * build.unpacked_mb + build.archive_mb, shutil.disk_usage(cache).free // 10**6
            if free_mb < needed_mb:
                advice = "Make room, or set readiness_tools_cache_dir"
                raise UserError(f"building needs {needed_mb} MB in {cache}, which has {free_mb} MB free. {advice}")
            _assemble(build, scratch / "tree", scratch)
            _pack(scratch / "tree", scratch / "archive")
            checksum_file(path).write_text(f"{sha256_of(scratch / 'archive')}  {path.name}\n", encoding="ascii")
            (scratch / "archive").rename(path)
    return path


@contextlib.contextmanager
def workshop(cache: Path) -> Iterator[Path]:
    """An empty folder in the cache, for one run at a time. It clears away what a killed run has left."""
    scratch = cache / "unfinished"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise UserError(f"{cache} cannot be written: {error.strerror}. Set readiness_tools_cache_dir") from None


def _locks(build: Build) -> dict[str, Path]:
    own = _LOCKS / f"{build.name}.conda.txt"
    paths = {
        "conda": own if own.exists() else _LOCKS / f"python-{build.architecture}.conda.txt",
        "pypi": _LOCKS / f"{build.name}.pypi.txt",
        "programs": _LOCKS / f"programs-{build.architecture}.conda.txt",
    }
    return {kind: path for kind, path in paths.items() if path.exists()}


def _assemble(build: Build, tree: Path, scratch: Path) -> None:
    locks, final = _locks(build), f"{TOOLS_DIR}/current"
    install_conda(locks["conda"], build, tree, final, scratch)
    if "pypi" in locks:
        install_wheels(locks["pypi"], build, tree, scratch)
        (tree / _SITE / "own_runtime.pth").write_text(_OWN_RUNTIME, encoding="ascii")
    programs = _PROGRAMS if "programs" in locks else ()
    if programs:
        install_conda(locks["programs"], build, tree / _PROGRAMS_FOLDER, f"{final}/{_PROGRAMS_FOLDER}", scratch)
    for name in programs:
        (real,) = tree.glob(f"{_PROGRAMS_FOLDER}/*bin/{name}")
        (tree / "bin" / name).symlink_to(".." / real.relative_to(tree))
    for path in [it for top in (tree, tree / _PROGRAMS_FOLDER) for pattern in _LEFT_OUT for it in top.glob(pattern)]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    manifest = {"identity": identity(build), **asdict(build), "programs": programs}
    (tree / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="ascii")


def _pack(tree: Path, path: Path) -> None:
    def neutral(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if member.issym() and not (tree / member.name).exists():
            return None
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", _TIME
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    with path.open("wb") as file:
        with (
            gzip.GzipFile("", "wb", _COMPRESSION, file, _TIME) as packed,
            tarfile.open(fileobj=packed, mode="w") as tar,
        ):
            for entry in sorted(tree.iterdir()):
                tar.add(entry, entry.name, filter=neutral)
        os.fsync(file.fileno())
