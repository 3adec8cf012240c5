"""The steps of a change. Each can be taken now, and written as a line of shell that takes it again at boot."""

from __future__ import annotations

import shlex
from abc import ABC, abstractmethod
from typing import Sequence

from .._base.errors import SettingError
from .._base.host import Host
from .._base.process import CommandResult


class Action(ABC):
    @abstractmethod
    def run(self, host: Host) -> None:
        """Raises SettingError or OSError."""

    @abstractmethod
    def shell(self, host: Host) -> str:
        """A POSIX shell command with the same effect."""


class Command(Action):
    def __init__(self, argv: Sequence[str]) -> None:
        self.argv = list(argv)

    def run(self, host: Host) -> None:
        self.check(host.run(self.argv))

    def check(self, result: CommandResult) -> None:
        if not result.ok:
            raise SettingError(f"`{result.command}` failed: {result.reason}")

    def shell(self, host: Host) -> str:
        tool = host.which(self.argv[0])
        if tool is None:
            raise SettingError(f"{self.argv[0]} is not installed")
        # The link is kept, because tools such as modprobe look at the name that they were called by.
        folder, _slash, name = tool.rpartition("/")
        return " ".join(shlex.quote(word) for word in [f"{host.path(folder)}/{name}", *self.argv[1:]])


class WriteAttribute(Action):
    """Sets a file of sysfs or procfs."""

    def __init__(self, path: str, value: str) -> None:
        self.path = path
        self.value = value

    def run(self, host: Host) -> None:
        try:
            host.write_attribute(self.path, self.value)
        except OSError as error:
            raise SettingError(f"cannot write {self.value} to {self.path}: {error.strerror}") from error

    def shell(self, host: Host) -> str:
        return f"echo {shlex.quote(self.value)} > {quoted_path(host, self.path)}"


def quoted_path(host: Host, path: str) -> str:
    return shlex.quote(host.path(path))
