"""Finds a run's tools and starts them as its account: on the node itself, or in a container on it."""

from __future__ import annotations

import os
import shlex
import shutil
from typing import Iterable, Sequence

from ..._base.host import Host
from ..._base.process import MISSING, CommandResult
from ..._probes.container_engine import engine, run_command
from ..benchmark_tools import MPI_FOLDERS, Mpirun, find_mpirun, identify_mpirun
from .account import Account
from .options import SETUP, LaunchError, require_ok
from .session import OPEN_DEADLINE_PIPE, TETHER_PIPES, Session

CONTAINER_LABEL = "gpu_cluster_readiness"
# Not umad or issm, with which one could manage the fabric.
RDMA_DEVICES = ("/dev/infiniband/uverbs*", "/dev/infiniband/rdma_cm")

_START_S = 300
_SHARED_MEMORY = "16g"  # a limit, not a reservation; Docker's 64 MiB is too small for NCCL
# Only root can raise this limit, and RDMA needs it.
_WITH_LOCKED_MEMORY = 'ulimit -l unlimited 2>/dev/null || ulimit -l "$(ulimit -H -l)"; exec "$@"'
_FIRST_CLOSED = """\
for path; do
    if [ -c "$path" ]; then [ -r "$path" ] && [ -w "$path" ]
    elif [ -d "$path" ]; then [ -x "$path" ]
    else [ -r "$path" ] || [ -x "$path" ]
    fi || { echo "$path"; break; }
done"""
# The first entry wins. Many images keep their tools in /root. Both changes go with the container.
_ADMIT_ACCOUNT = """\
others=$(while IFS= read -r line; do printf '%s\\n' "$line"; done </etc/passwd)
chmod a+rx /root 2>/dev/null
printf '%s\\n' "$0" "$others" >/etc/passwd"""


class Executor:
    """Works on the node itself. Paths that it returns are ready for a command line."""

    where = "on the node"

    def __init__(self, session: Session, account: Account) -> None:
        self.session, self.account = session, account
        self.host = session.host
        self.home = self.own_name("home")

    def own_name(self, name: str) -> str:
        """This account's name for a file of the session. Root must not run or write to what another account owns."""
        return name if self.account.uid else f"root-{name}"

    def make_home(self) -> None:
        os.mkdir(self.session.path(self.home), 0o700)
        self._hand_over(self.home, *TETHER_PIPES)

    def make_home_for(self, user: str) -> str:
        """A home in the session for another user, to whom the account's is closed."""
        name = "job-home"
        os.mkdir(self.session.path(name), 0o700)
        if self.host.is_live:
            try:
                shutil.chown(self.session.path(name), user)
            except LookupError:
                raise LaunchError(f"the node has no account {user}; correct readiness_job_user", SETUP) from None
        return name

    def write_private(self, name: str, lines: Iterable[str]) -> None:
        self.session.write(self.own_name(name), lines, 0o600)
        self._hand_over(self.own_name(name))

    def _hand_over(self, *names: str) -> None:
        for name in names if self.account.is_switched_to else ():
            os.chown(self.session.path(name), self.account.uid, self.account.gid)

    def command(self, argv: Sequence[str]) -> list[str]:
        if not self.account.is_switched_to:
            return list(argv)
        setpriv = [self.require("setpriv", advice="install util-linux"), *self.account.setpriv_arguments()]
        return ["sh", "-c", _WITH_LOCKED_MEMORY, "sh", *setpriv, "--", *argv]

    def require_access(self, paths: Sequence[str]) -> None:
        """Refuse a path that root has found but the account cannot use, or the run would fail in a misleading way."""
        for path in self._lines(_FIRST_CLOSED, *paths) if self.account.is_switched_to else ():
            raise LaunchError(f"{path} or a folder above it is closed {self.where}; {self.account.advice}", SETUP)

    def run(self, argv: Sequence[str], timeout_s: float | None = None) -> CommandResult:
        return self.host.run(self.command(argv), timeout_s)

    def find(self, tool: str, also_in: Sequence[str] = ()) -> str | None:
        found = self.host.which(tool, also_in)
        # The file name stays as it is, since mpirun is a link to a program that looks at its own name.
        return found and "{}/{}".format(self.host.path(found.rpartition("/")[0]).rstrip("/"), found.rpartition("/")[2])

    def require(self, tool: str, also_in: Sequence[str] = (), advice: str = "") -> str:
        found = self.find(tool, also_in)
        if found is None:
            raise LaunchError(f"{tool} is not installed {self.where}" + (f"; {advice}" if advice else ""), MISSING)
        return found

    def folders(self, patterns: Sequence[str]) -> list[str]:
        return [self.host.path(folder) for pattern in patterns for folder in self.host.glob(pattern)]

    def mpirun(self, binary: str, also_in: Sequence[str]) -> Mpirun | None:
        found = find_mpirun(self.host, self.host.which(binary, also_in))
        return found and Mpirun(self.require(found.path), found.flavour, found.version)

    def _lines(self, script: str, *arguments: str) -> list[str]:
        return require_ok(self.run(["sh", "-c", script, "sh", *arguments])).splitlines()


class ContainerExecutor(Executor):
    where = "in the image"

    def start(self, image: str, accelerators: Sequence[str]) -> None:
        """Start the container. Its first process only waits for the session to end, and takes the others with it."""
        folder, account = self.session.path(), self.account
        argv = [*run_command(self.host), "--detach", "--rm", "--name", _container(self.session)]
        argv += ["--label", f"{CONTAINER_LABEL}={self.session.name}", "--network", "host", "--cap-drop", "ALL"]
        argv += ["--user", f"{account.uid}:{account.gid}", *(f"--group-add={gid}" for gid in account.device_groups)]
        argv += ["--security-opt", "no-new-privileges", "--no-healthcheck", "--ulimit", "memlock=-1:-1"]
        argv += ["--shm-size", _SHARED_MEMORY, *accelerators]
        argv += [f"--device={device}" for pattern in RDMA_DEVICES for device in self.host.glob(pattern)]
        # Our own shadow file: the image may have locked the account, and its passwords are none of our business.
        shadow = self.session.write("shadow", [f"{account.name}:*:::::::"])
        argv += ["--mount", f"type=bind,source={shadow},target=/etc/shadow,readonly"]
        argv += ["--mount", f"type=bind,source={folder},target={folder}"]
        argv += ["--entrypoint", "/bin/sh", image, "-c", f"folder=$0; {OPEN_DEADLINE_PIPE}; read -r _ <&8", folder]
        as_root = [engine(self.host), "exec", "--user", "0:0", _container(self.session)]
        entry = account.passwd_line(self.session.path(self.home))
        for command in (argv, [*as_root, "sh", "-c", _ADMIT_ACCOUNT, entry]):
            require_ok(self.host.run(command, _START_S))

    def command(self, argv: Sequence[str]) -> list[str]:
        return [engine(self.host), "exec", _container(self.session), *argv]

    def find(self, tool: str, also_in: Sequence[str] = ()) -> str | None:
        found = self._lines(search_script(self.host, also_in), tool)
        return next((line for line in found if line.startswith("/")), None)

    def folders(self, patterns: Sequence[str]) -> list[str]:
        return self._lines(f'for folder in {" ".join(patterns)}; do [ -d "$folder" ] && echo "$folder"; done; :')

    def mpirun(self, binary: str, also_in: Sequence[str]) -> Mpirun | None:
        path = self.find("mpirun", MPI_FOLDERS)
        return identify_mpirun(path, self.run([path, "--version"])) if path else None


def search_script(host: Host, also_in: Sequence[str]) -> str:
    """Shell code that prints where an image has the tool `$1`, in the order of `Host.which`."""
    named = " ".join(map(shlex.quote, host.tool_paths))
    usual = " ".join((*also_in, "/usr/sbin", "/usr/local/sbin"))
    search = 'for folder in {}; do [ -x "$folder/$1" ] && echo "$folder/$1" && exit; done'.format
    return f'{search(named)}; command -v "$1" && exit; {search(usual)}; :'


def remove_container(session: Session) -> None:
    session.host.run([engine(session.host), "rm", "--force", _container(session)])


def _container(session: Session) -> str:
    return f"{CONTAINER_LABEL}-{session.name}"
