"""What each setting provides, and the actions by which it changes the node. `flow` does the rest."""

from __future__ import annotations

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Mapping, Sequence

from .._base.errors import SettingError
from .._base.host import Host
from .._base.process import CommandResult
from .plan import Plan


class Action(ABC):
    """One change. It can be made now, and written as a line of shell that makes it again at boot."""

    @abstractmethod
    def run(self, host: Host) -> None:
        """Make the change. Raises SettingError or OSError."""

    @abstractmethod
    def shell(self, host: Host) -> str:
        """A POSIX shell command with the same effect."""


@dataclass
class Command(Action):
    argv: Sequence[str]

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


@dataclass
class WriteAttribute(Action):
    """Sets a file of sysfs or procfs."""

    path: str
    value: str

    def run(self, host: Host) -> None:
        try:
            host.write_attribute(self.path, self.value)
        except OSError as error:
            raise SettingError(f"cannot write {self.value} to {self.path}: {error.strerror}") from error

    def shell(self, host: Host) -> str:
        return f"echo {shlex.quote(self.value)} > {quoted_path(host, self.path)}"


def quoted_path(host: Host, path: str) -> str:
    return shlex.quote(host.path(path))


class Setting(ABC):
    name: str  # of the module, the tag and the entry in the record
    boot_order: int  # lower numbers run first at boot, and are restored last
    ineffective_hint = ""  # the usual reason for a change that is accepted but does not read back

    @abstractmethod
    def survey(self, host: Host) -> Plan:
        """Read the current values and work out the wanted ones. Writes nothing; raises SettingError."""

    @abstractmethod
    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        """The actions that give targets these values, which are wanted or original ones."""

    def current(self, host: Host) -> dict[str, str]:
        """The values of the targets that exist, for a restore."""
        return self.survey(host).current

    def refusal(self, host: Host) -> str | None:
        """Why the wanted values must not be applied on this node."""
        return None

    def files(self, host: Host) -> dict[str, str]:
        """Files of ours that belong to the setting, by path. Restoring removes them."""
        return {}

    def boot_values(self, wanted: Mapping[str, str]) -> dict[str, str]:
        """Those of the wanted values that have to be set again at boot."""
        return dict(wanted)

    def boot_preamble(self, host: Host) -> list[str]:
        """Shell lines that run at boot before the actions, such as `boot.wait_for_driver`."""
        return []
