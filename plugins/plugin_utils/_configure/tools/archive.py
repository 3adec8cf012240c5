"""Reads a toolkit's archive to its end on the controller. A node unpacks only the very bytes that have passed."""

from __future__ import annotations

import hashlib
import json
import lzma
import re
import tarfile
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....module_utils._probes.toolkit import MANIFEST
from ..._base.deserialize import load
from ..._base.errors import UserError
from ..._model.toolkit_builds import Build

MOST_ENTRIES = 1_000_000
_PYTHON = "bin/python"
_ELF_MACHINES = {62: "x86_64", 183: "aarch64"}
_BLOCK_BYTES, _CHUNK_BYTES, _HEAD_BYTES = 4096, 1 << 20, 8192
_MOST_LINKS = 40
_PLAIN = (tarfile.REGTYPE, tarfile.DIRTYPE)
_TELLING = re.compile(rf"(^|/)(bin/python[^/]*|{re.escape(MANIFEST)})$")

_Parts = tuple[str, ...]


@dataclass
class Archive:
    path: Path
    checksum: str
    bytes: int
    unpacked_bytes: int
    entries: int
    identity: str  # the same for every archive of one build; for a site's own, the checksum
    depth: int  # of the folders around the one that holds `bin`, as tar counts them
    architecture: str | None
    # These come from `toolkit.json`, which a site's own environment lacks.
    build: Build | None = None
    programs: list[str] = field(default_factory=list)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def examine(path: Path, wanted_checksum: str | None = None) -> Archive:
    """Without a wanted checksum, that in a `.sha256` file beside the archive counts. Raises UserError."""
    try:
        checksum, size = sha256_of(path), path.stat().st_size
        wanted, origin = (wanted_checksum, "readiness_tools_checksum") if wanted_checksum else _noted_checksum(path)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read on the controller: {error.strerror}") from None
    if wanted and wanted != checksum:
        raise UserError(f"{path} ({size} bytes) has the checksum {checksum}, but {origin} says {wanted}. Get it again")
    try:
        members, heads = _read(path)
        links = _require_contained(members)
        top = _top(members, links)
        depth = _depth_for_tar(members, top)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        said = str(error).splitlines()[0]
        raise UserError(f"{path} is truncated, damaged, or no .tar, .tar.gz, .tar.bz2 or .tar.xz ({said})") from None
    except UserError as error:
        raise UserError(f"{path} is refused: {error}") from None
    python = heads.get(_resolved((*top, *_PYTHON.split("/")), links), b"")
    architecture = _ELF_MACHINES.get(int.from_bytes(python[18:20], "little")) if python[:4] == b"\x7fELF" else None
    unpacked = sum(-(-max(member.size, 1) // _BLOCK_BYTES) * _BLOCK_BYTES for member in members.values())
    archive = Archive(path, checksum, size, unpacked, len(members), checksum, depth, architecture)
    return _with_manifest(archive, heads[(*top, MANIFEST)]) if (*top, MANIFEST) in heads else archive


def _noted_checksum(path: Path) -> tuple[str | None, str]:
    note = checksum_file(path)
    if not note.exists():
        return None, ""
    # As sha256sum, BSD's tools and PowerShell write it; the last does so in UTF-16.
    found = re.search(rb"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])", note.read_bytes().replace(b"\0", b"").lower())
    if found is None:
        raise UserError(f"{note} holds no SHA-256 checksum")
    return found[0].decode(), note.name


def _read(path: Path) -> tuple[dict[_Parts, tarfile.TarInfo], dict[_Parts, bytes]]:
    """The entries, and the first bytes of the files that say what the archive is."""
    members: dict[_Parts, tarfile.TarInfo] = {}
    heads: dict[_Parts, bytes] = {}
    with tarfile.open(path) as tar:
        for count, member in enumerate(tar, 1):
            if count > MOST_ENTRIES:
                raise UserError(f"it has more than {MOST_ENTRIES:,} entries")
            parts = _parts(member.name)
            if parts in members and not (member.type == members[parts].type and member.type in _PLAIN):
                raise UserError(f"it has {member.name} twice")
            members[parts] = member
            if member.isfile() and _TELLING.search(member.name) and (file := tar.extractfile(member)):
                heads[parts] = file.read(_HEAD_BYTES)
        # tarfile takes a damaged or missing header for the end. Reading on also checks the compression's own sum.
        rest = [chunk.strip(b"\0") == b"" for chunk in iter(lambda: tar.fileobj.read(_CHUNK_BYTES), b"")]
        if not rest or not all(rest):
            raise tarfile.ReadError("it does not end where its last entry does")
    return members, heads


def _parts(name: str) -> _Parts:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or ".." in parts:
        raise UserError(f"the path {name} leaves its folder")
    return parts


def _require_contained(members: dict[_Parts, tarfile.TarInfo]) -> dict[_Parts, str]:
    """Returns the symbolic links. Nothing may be written through one."""
    links = {parts: member.linkname for parts, member in members.items() if member.issym()}
    for parts, member in members.items():
        if any(parts[:length] in links for length in range(len(parts))):
            raise UserError(f"the path {member.name} goes through a link, and so may leave its folder")
        if member.islnk():
            original = members.get(_parts(member.linkname))
            if original is None or not original.isfile():
                raise UserError(f"{member.name} is a hard link to {member.linkname}, which is no file of its own")
        elif not (member.isfile() or member.isdir() or member.issym()):
            raise UserError(f"{member.name} is a device or a pipe")
    return links


def _top(members: dict[_Parts, tarfile.TarInfo], links: dict[_Parts, str]) -> _Parts:
    """An environment is packed from inside, or together with the folders around it."""
    tops = [parts[:-2] for parts in members if "/".join(parts[-2:]) == _PYTHON]
    top = min(tops, key=len, default=())
    if not tops or any(parts[: len(top)] != top[: len(parts)] for parts in members):
        raise UserError(
            f"it has no {_PYTHON} at its top. Pack an environment that holds its Python, as conda-pack does"
        )
    for parts in links:
        _resolved(parts, links, len(top))
    return top


def _depth_for_tar(members: dict[_Parts, tarfile.TarInfo], top: _Parts) -> int:
    """tar counts a `.` as a folder. All paths must agree, or it would unpack another tree than was examined."""
    inner = (member for parts, member in members.items() if top and len(parts) > len(top))
    depths = set()
    for name in (name for member in inner for name in (member.name, *[member.linkname] * member.islnk())):
        written = [part for part in name.split("/") if part]
        depths.add([count for count, part in enumerate(written, 1) if part != "."][len(top) - 1])
    if len(depths) > 1:
        raise UserError(f"its paths spell the folder {'/'.join(top)} in more than one way")
    return max(depths, default=0)


def _resolved(parts: _Parts, links: dict[_Parts, str], depth: int = 0) -> _Parts:
    """Follows links as the kernel will, where `..` may not climb above the first `depth` folders."""
    done: _Parts = ()
    ahead, followed = list(parts), 0
    while ahead:
        part = ahead.pop(0)
        target = links.get((*done, part), "")
        followed += bool(target)
        if target.startswith("/") or followed > _MOST_LINKS or (part == ".." and len(done) <= depth):
            raise UserError(f"the link {'/'.join(parts)} to {links.get(parts)} leaves its folder, or never ends")
        if target:
            ahead[:0] = [it for it in target.split("/") if it not in ("", ".")]
        else:
            done = done[:-1] if part == ".." else (*done, part)
    return done


def _with_manifest(archive: Archive, text: bytes) -> Archive:
    try:
        manifest = json.loads(text)
        programs = [name for name in manifest["programs"] if re.fullmatch(r"\w[\w.-]*", name)]
        return replace(archive, build=load(Build, manifest), identity=str(manifest["identity"]), programs=programs)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{archive.path} is refused: its {MANIFEST} is not one that this release can read") from None
