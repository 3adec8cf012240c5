"""The one seam between node code and the machine: files and commands, under a root.

Every path given to or returned by `Host` is a path as the node sees it. Only `Host.path` leaves that view.
"""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import os
import posixpath
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Mapping, Sequence

from .process import FAILED, MAX_OUTPUT_BYTES, MISSING, CommandResult, Process

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
DEFAULT_TIMEOUT_S = 60
_MAX_LINKS = 40


class Host:
    def __init__(
        self,
        root: str = "/",
        timeout_s: float = DEFAULT_TIMEOUT_S,
        tool_paths: Sequence[str] = (),
        library_paths: Sequence[str] = (),
    ) -> None:
        self.root = os.path.realpath(root)
        self.timeout_s = timeout_s
        self.tool_paths = list(tool_paths)
        self.library_paths = list(library_paths)
        self._sysfs_folders: dict[str, str] = {}

    @property
    def is_live(self) -> bool:
        return self.root == "/"

    @property
    def is_privileged(self) -> bool:
        """Whether this process owns the node's root, which on a live machine means being root."""
        return os.geteuid() in (0, os.stat(self.root).st_uid)

    def resolve(self, path: str) -> str:
        """Follow every symbolic link in `path` without leaving the root."""
        return os.path.realpath(posixpath.join("/", path)) if self.is_live else self._resolve(path, 0)

    def _resolve(self, path: str, links_followed: int) -> str:
        if links_followed > _MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        folder, name = posixpath.split(path.rstrip("/"))
        if not name:
            return "/"
        parent = self._sysfs_folders.get(folder) or self._resolve(folder, links_followed)
        if folder.startswith("/sys/"):
            self._sysfs_folders[folder] = parent
        resolved = posixpath.normpath(posixpath.join(parent, name))
        if resolved == "/" or not os.path.islink(self.root + resolved):
            return resolved
        return self._resolve(posixpath.join(parent, os.readlink(self.root + resolved)), links_followed + 1)

    def path(self, path: str) -> str:
        """Where `path` really is, for `open` or for a command's arguments."""
        return posixpath.join("/", path) if self.is_live else self.root + self.resolve(path)

    def _entry(self, path: str) -> str:
        """Like `path`, but the last name is not followed if it is a link."""
        folder, name = posixpath.split(posixpath.normpath(posixpath.join("/", path)))
        return os.path.join(self.path(folder), name)

    def stat(self, path: str) -> os.stat_result | None:
        try:
            return os.stat(self.path(path))
        except (OSError, ValueError):
            return None

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def is_dir(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def read_bytes(self, path: str, limit: int = MAX_OUTPUT_BYTES) -> bytes | None:
        try:
            with open(self.path(path), "rb") as file:
                return file.read(limit)
        except (OSError, ValueError):
            return None

    def read(self, path: str) -> str | None:
        """A file's text without surrounding white space, or None if it cannot be read."""
        try:
            with open(self.path(path), "rb", buffering=0) as file:
                return file.readall().decode("utf-8", "replace").strip()
        except (OSError, ValueError):
            return None

    def read_int(self, path: str) -> int | None:
        """A file that holds one decimal or 0x number."""
        text = self.read(path) or ""
        try:
            return int(text, 16 if text.startswith("0x") else 10)
        except ValueError:
            return None

    def read_link(self, path: str) -> str | None:
        try:
            return os.readlink(self._entry(path))
        except (OSError, ValueError):
            return None

    def link_name(self, path: str) -> str | None:
        """The last name in a link's target, which is how sysfs names a driver or a parent."""
        target = self.read_link(path)
        return posixpath.basename(target) if target else None

    def list_dir(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.path(path)))
        except (OSError, ValueError):
            return []

    def glob(self, pattern: str) -> list[str]:
        matches = ["/"]
        for name in filter(None, pattern.split("/")):
            if any(wildcard in name for wildcard in "*?["):
                matches = [posixpath.join(at, it) for at in matches for it in fnmatch.filter(self.list_dir(at), name)]
            else:
                matches = [posixpath.join(at, name) for at in matches]
        return [match for match in matches if self.exists(match)]

    def write_attribute(self, path: str, value: str) -> None:
        """Write to an existing sysfs or procfs file."""
        with open(os.open(self.path(path), os.O_WRONLY | os.O_TRUNC), "wb", buffering=0) as file:
            file.write(f"{value}\n".encode())

    def write_at(self, path: str, offset: int, data: bytes) -> None:
        with open(self.path(path), "r+b", buffering=0) as file:
            os.pwrite(file.fileno(), data, offset)

    def write_file(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        """Replace a file atomically and durably. Its folder must exist."""
        target = self.path(self.resolve(path))
        if os.path.exists(target) and not os.path.isfile(target):
            raise OSError(errno.EEXIST, "it is not a regular file", path)  # such as a link to /dev/null
        folder, name = os.path.split(target)
        descriptor, draft = tempfile.mkstemp(prefix=f".{name}.", suffix=".draft", dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                os.fchmod(descriptor, mode)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise
        _sync_folder(folder)

    def make_dirs(self, path: str, mode: int = 0o755) -> None:
        os.makedirs(self.path(path), mode, exist_ok=True)

    def make_link(self, path: str, target: str) -> None:
        os.symlink(target, self._entry(path))

    def remove(self, path: str) -> None:
        """Remove a file or link, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._entry(path))

    def remove_drafts(self, path: str) -> None:
        """Remove the temporary files that a process left when it was killed in `write_file`."""
        folder, name = posixpath.split(self.resolve(path))
        for draft in self.glob(f"{folder}/.{name}.*.draft"):
            self.remove(draft)

    def remove_with_drafts(self, path: str) -> None:
        self.remove_drafts(path)
        self.remove(path)

    def remove_empty_dir(self, path: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self._entry(path))

    def search_path(self) -> list[str]:
        inherited = os.environ.get("PATH", "").split(":") if self.is_live else []
        folders = [*self.tool_paths, *inherited, *SYSTEM_PATH]
        return list(dict.fromkeys(folder for folder in folders if folder.startswith("/")))

    def which(self, tool: str, also_in: Sequence[str] = ()) -> str | None:
        """Find a tool. `also_in` holds its usual folders, as globs, searched last."""
        if "/" in tool:
            candidates = [tool]
        else:
            folders = self.search_path() + [folder for pattern in also_in for folder in reversed(self.glob(pattern))]
            candidates = [posixpath.join(folder, tool) for folder in folders]
        for candidate in candidates:
            status = self.stat(candidate)
            if status and stat.S_ISREG(status.st_mode) and status.st_mode & 0o111:
                return candidate
        return None

    def command_for(self, tool: str, also_in: Sequence[str]) -> str:
        """What to call a tool by: its name, or its path if it is only in one of the folders `also_in`."""
        return tool if self.which(tool) else self.which(tool, also_in) or tool

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        env = dict(os.environ) if self.is_live else {}
        env.update(LC_ALL="C", LANGUAGE="", PATH=":".join(map(self.path, self.search_path())))
        if self.library_paths:
            libraries = [*map(self.path, self.library_paths), env.get("LD_LIBRARY_PATH", "")]
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        return {**env, **(extra or {})}

    def start(self, argv: Sequence[str], env: Mapping[str, str] | None = None, stdin: str | None = None) -> Process:
        """Start a command. Raises FileNotFoundError if the tool is absent."""
        tool = self.which(argv[0])
        if tool is None:
            raise FileNotFoundError(errno.ENOENT, "not installed", argv[0])
        # Tools that look at their own name, such as iptables, must be called through their link.
        executable = self._entry(tool)
        if os.path.realpath(executable) != os.path.realpath(self.path(tool)):
            executable = self.path(tool)
        return Process(argv, executable, self.environment(env), stdin)

    def run(
        self,
        argv: Sequence[str],
        timeout_s: float | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
    ) -> CommandResult:
        """Run a command to its end or its deadline. Never raises: see `CommandResult.problem`."""
        try:
            process = self.start(argv, env, stdin)
        except FileNotFoundError:
            return CommandResult(list(argv), problem=MISSING, reason=f"{argv[0]} is not installed")
        except OSError as error:
            return CommandResult(list(argv), problem=FAILED, reason=f"{argv[0]} cannot start: {error.strerror}")
        return process.wait(self.timeout_s if timeout_s is None else timeout_s)

    def run_all(self, commands: Sequence[Sequence[str]], timeout_s: float | None = None) -> list[CommandResult]:
        """Run commands side by side."""
        with ThreadPoolExecutor(max_workers=16) as pool:
            return list(pool.map(lambda argv: self.run(argv, timeout_s), commands))


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
