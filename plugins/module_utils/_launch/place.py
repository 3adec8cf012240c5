"""Where a run's tools are found and started: on the node itself, or in a container on it."""

from __future__ import annotations

import shlex
from typing import Sequence

from .._probes.benchmark_tools import MPI_FOLDERS, Mpirun, find_mpirun, identify_mpirun
from .._process import MISSING, CommandResult
from .options import SETUP, LaunchError
from .session import OPEN_LEASE, Session

CONTAINER_LABEL = "gpu_cluster_readiness"
UNLOCKED_ROOT = "root:*:::::::"  # a shadow entry that admits a key, and no password

_START_S = 300
# What sshd needs to drop its own privileges. Every other capability that Docker would grant is taken away.
_CAPABILITIES = ("SETUID", "SETGID", "SYS_CHROOT", "KILL", "AUDIT_WRITE")
_SHARED_MEMORY = "16g"  # a limit, not a reservation; Docker's 64 MiB is too small for NCCL


class Place:
    """The node itself. Paths that it returns are ready for a command line."""

    name = "on the node"

    def __init__(self, session: Session) -> None:
        self.session = session
        self.host = session.host

    def command(self, argv: Sequence[str]) -> list[str]:
        return list(argv)

    def run(self, argv: Sequence[str], timeout_s: float | None = None) -> CommandResult:
        return self.host.run(self.command(argv), timeout_s)

    def find(self, tool: str, also_in: Sequence[str] = ()) -> str | None:
        found = self.host.which(tool, also_in)
        # The last part stays as it is, since mpirun is a link to a program that looks at its own name.
        return found and "{}/{}".format(self.host.path(found.rpartition("/")[0]).rstrip("/"), found.rpartition("/")[2])

    def require(self, tool: str, also_in: Sequence[str] = (), advice: str = "") -> str:
        found = self.find(tool, also_in)
        if found is None:
            raise LaunchError(f"{tool} is not installed {self.name}" + (f"; {advice}" if advice else ""), MISSING)
        return found

    def folders(self, patterns: Sequence[str]) -> list[str]:
        return [self.host.path(folder) for pattern in patterns for folder in self.host.glob(pattern)]

    def mpirun(self, binary: str, also_in: Sequence[str]) -> Mpirun | None:
        found = find_mpirun(self.host, self.host.which(binary, also_in))
        return found and Mpirun(self.require(found.path), found.flavour, found.version)

    def remove(self) -> None:
        """Nothing to do: closing the session ends the processes."""


class ContainerPlace(Place):
    name = "in the image"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._container = f"{CONTAINER_LABEL}-{session.name}"

    def start(self, image: str, accelerators: Sequence[str]) -> None:
        """The container's first process only waits for the lease to end, which then ends all the others."""
        folder = self.session.path()
        argv = ["docker", "run", "--detach", "--rm", "--name", self._container]
        argv += ["--label", f"{CONTAINER_LABEL}={self.session.name}", "--network", "host", "--user", "0:0"]
        argv += ["--cap-drop", "ALL", *(f"--cap-add={capability}" for capability in _CAPABILITIES)]
        argv += ["--security-opt", "no-new-privileges", "--no-healthcheck", "--ulimit", "memlock=-1:-1"]
        argv += ["--shm-size", _SHARED_MEMORY, *accelerators]
        for pattern in ("uverbs*", "rdma_cm"):  # not umad or issm, with which one could manage the fabric
            argv += [f"--device={device}" for device in self.host.glob(f"/dev/infiniband/{pattern}")]
        # Our own shadow file: an image's root is often locked, and its passwords are none of our business.
        shadow = self.session.write("shadow", [UNLOCKED_ROOT])
        argv += ["--mount", f"type=bind,source={shadow},target=/etc/shadow,readonly"]
        argv += ["--mount", f"type=bind,source={folder},target={folder}", "--tmpfs", "/run/sshd:mode=755"]
        argv += ["--entrypoint", "/bin/sh", image, "-c", f"folder=$0; {OPEN_LEASE}; read -r _ <&8", folder]
        result = self.host.run(argv, _START_S)
        if not result.ok:
            raise LaunchError(result.reason, SETUP)

    def command(self, argv: Sequence[str]) -> list[str]:
        return ["docker", "exec", self._container, *argv]

    def find(self, tool: str, also_in: Sequence[str] = ()) -> str | None:
        named = " ".join(map(shlex.quote, self.host.tool_paths))
        usual = " ".join((*also_in, "/usr/sbin", "/usr/local/sbin"))
        search = 'for folder in {}; do [ -x "$folder/$1" ] && echo "$folder/$1" && exit; done'.format
        script = f'{search(named)}; command -v "$1" && exit; {search(usual)}; :'
        return next((line for line in self._lines(script, tool) if line.startswith("/")), None)

    def folders(self, patterns: Sequence[str]) -> list[str]:
        return self._lines(f'for folder in {" ".join(patterns)}; do [ -d "$folder" ] && echo "$folder"; done; :')

    def mpirun(self, binary: str, also_in: Sequence[str]) -> Mpirun | None:
        path = self.find("mpirun", MPI_FOLDERS)
        return identify_mpirun(path, self.run([path, "--version"])) if path else None

    def remove(self) -> None:
        self.host.run(["docker", "rm", "--force", self._container])

    def _lines(self, script: str, *arguments: str) -> list[str]:
        result = self.run(["sh", "-c", script, "sh", *arguments])
        if not result.ok:
            raise LaunchError(result.reason, SETUP)
        return result.stdout.splitlines()
