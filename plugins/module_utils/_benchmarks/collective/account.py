"""The account without privilege that a run's ranks, launcher and sshd run as."""

from __future__ import annotations

import os
import pwd
import stat
from dataclasses import dataclass, field
from typing import Sequence

from ..._base.host import Host
from .options import SETUP, LaunchError

_ANOTHER = "name another account in readiness_launcher_user"
_GROUP_MAY_USE = stat.S_IRGRP | stat.S_IWGRP
_ALL_MAY_USE = stat.S_IROTH | stat.S_IWOTH


@dataclass
class Account:
    name: str
    uid: int
    gid: int
    shell: str
    device_groups: list[int] = field(default_factory=list)  # granted for the run only, and in place of its own groups
    is_switched_to: bool = False  # False where this process has no privilege to give up

    @property
    def has_shell(self) -> bool:
        return not self.shell.endswith(("/nologin", "/false"))

    @property
    def advice(self) -> str:
        return f"the ranks run as {self.name}, so open it to that account, or {_ANOTHER}"

    def passwd_line(self, home: str) -> str:
        """An entry with which sshd admits a key, and no password, whatever the real one says."""
        return f"{self.name}:*:{self.uid}:{self.gid}::{home}:/bin/sh"

    def setpriv_arguments(self) -> list[str]:
        groups = f"--groups={','.join(map(str, self.device_groups))}" if self.device_groups else "--clear-groups"
        return [f"--reuid={self.uid}", f"--regid={self.gid}", groups, "--no-new-privs"]


def own() -> Account:
    return Account(pwd.getpwuid(os.geteuid()).pw_name, os.geteuid(), os.getegid(), "/bin/sh")


def find(host: Host, name: str, device_files: Sequence[str]) -> Account:
    if os.geteuid():
        return own()
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise LaunchError(f"the node has no account {name} to run the ranks as; {_ANOTHER}", SETUP) from None
    if 0 in (entry.pw_uid, entry.pw_gid):
        raise LaunchError(f"the account {name} has root's user or group id; {_ANOTHER}", SETUP)
    # A folder that stands for a node has no accounts of its own, and only its owner can enter it.
    return Account(name, entry.pw_uid, entry.pw_gid, entry.pw_shell, _groups(host, device_files), host.is_live)


def _groups(host: Host, device_files: Sequence[str]) -> list[int]:
    """The groups that open the devices, such as HwHiAiUser, video or render. Never root's, which opens far more."""
    files = filter(None, map(host.stat, device_files))
    closed = [file for file in files if file.st_mode & _ALL_MAY_USE != _ALL_MAY_USE]
    return sorted({file.st_gid for file in closed if file.st_gid and file.st_mode & _GROUP_MAY_USE == _GROUP_MAY_USE})
