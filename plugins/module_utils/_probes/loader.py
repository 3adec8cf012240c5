"""Which files the dynamic loader would give a program, worked out without running either."""

from __future__ import annotations

import hashlib
import posixpath
import re
import struct
from dataclasses import dataclass, field
from typing import BinaryIO, Iterable, Sequence

from .._base.host import Host

_DEFAULT_FOLDERS = ("/usr/local/lib", "/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib")
_ELF, _ELF_64_LITTLE_ENDIAN = b"\x7fELF", b"\x7fELF\x02\x01"
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29
_LARGEST_SECTION_BYTES = 64 << 20
_CODE, _LINKS, _LINK_NAMES = b".text", b".dynamic", b".dynstr"


@dataclass
class _Links:
    needed: list[str] = field(default_factory=list)
    rpath: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)


def system_folders(host: Host) -> list[str]:
    """As globs, in the order in which ldconfig fills its cache."""
    files = [*host.glob("/etc/ld.so.conf.d/*.conf"), "/etc/ld.so.conf"]
    configured = "\n".join(host.read(path) or "" for path in files)
    return [*re.findall(r"^\s*(/[^\s#]+)", configured, re.MULTILINE), *_DEFAULT_FOLDERS]


class Loader:
    """Searches as ld.so(8) describes. `library_path` stands for LD_LIBRARY_PATH, and may hold globs."""

    def __init__(self, host: Host, library_path: Sequence[str]) -> None:
        self._host = host
        self._library_path, self._system = self._existing(library_path), self._existing(system_folders(host))

    def _existing(self, patterns: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(folder for pattern in patterns for folder in self._host.glob(pattern)))

    def find(self, pattern: str, before: Sequence[str] = (), after: Sequence[str] = ()) -> dict[str, str]:
        """The path of each library whose name matches. A 32-bit library of that name is passed over."""
        found: dict[str, str] = {}
        for folder in ("/",) if pattern.startswith("/") else (*before, *self._library_path, *after, *self._system):
            for path in self._host.glob(f"{folder}/{pattern}"):
                start = self._host.read_bytes(path, len(_ELF_64_LITTLE_ENDIAN)) or b""
                if start == _ELF_64_LITTLE_ENDIAN or not start.startswith(_ELF):
                    found.setdefault(posixpath.basename(path), path)
        return found

    def linked(self, program: str) -> dict[str, str] | None:
        """Every library that comes with `program`, by name. None if it does not say, as a script does not."""
        if not _sections(self._host, program, _LINKS):
            return None
        loaded: dict[str, str] = {}
        waiting: list[tuple[str, list[str]]] = [(self._host.resolve(program), [])]
        for path, inherited in waiting:
            links = _links(self._host, path)
            rpath = inherited if links.runpath else [*links.rpath, *inherited]
            for name in (name for name in links.needed if posixpath.basename(name) not in loaded):
                found = self.find(name, () if links.runpath else rpath, links.runpath)
                loaded.update(found)
                waiting += [(each, rpath) for each in found.values()]
        return loaded


def build_of(host: Host, path: str) -> str:
    """A digest of the machine code alone, so that one source built on each node gives one value."""
    code = _sections(host, path, _CODE).get(_CODE) or host.read_bytes(path) or b""
    return f"build {hashlib.sha256(code).hexdigest()[:8]}"


def version_of(host: Host, path: str) -> str:
    """From the file's name, unless that is the same in every release, as UCX's 0.0.0 is."""
    version = posixpath.basename(host.resolve(path)).partition(".so.")[2]
    return version if re.fullmatch(r"[1-9]\d*(\.\d+){2,}", version) else build_of(host, path)


def _links(host: Host, path: str) -> _Links:
    sections, links = _sections(host, path, _LINKS, _LINK_NAMES), _Links()
    table, names = sections.get(_LINKS, b""), sections.get(_LINK_NAMES, b"")
    for tag, at in struct.iter_unpack("<QQ", table[: len(table) // 16 * 16]):
        text = _name(names, at).decode(errors="replace") if tag in (_NEEDED, _RPATH, _RUNPATH) else ""
        if text and tag == _NEEDED:
            links.needed.append(text)
        elif text:
            folders = re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _match: posixpath.dirname(path), text).split(":")
            (links.rpath if tag == _RPATH else links.runpath).extend(filter(posixpath.isabs, folders))
    return links


def _name(names: bytes, at: int) -> bytes:
    return names[at : at + 4096].partition(b"\0")[0]


def _sections(host: Host, path: str, *wanted: bytes) -> dict[bytes, bytes]:
    """Empty for anything but a whole 64-bit ELF file."""
    try:
        with open(host.path(path), "rb") as file:
            header = file.read(64)
            if not header.startswith(_ELF_64_LITTLE_ENDIAN):
                return {}
            start, count, names_at = struct.unpack("<40xQ12xHH", header)
            entries = list(struct.iter_unpack("<I20xQQ24x", _read(file, start, 64 * count)))
            names = _read(file, *entries[names_at][1:])
            return {_name(names, at): _read(file, *place) for at, *place in entries if _name(names, at) in wanted}
    except (OSError, ValueError, OverflowError, IndexError, struct.error):
        return {}


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(min(size, _LARGEST_SECTION_BYTES))
