"""Which program runs the node's containers. Podman takes Docker's command lines, and has no daemon."""

from __future__ import annotations

from .._base.host import Host
from .processes import find_processes

DOCKER, PODMAN = "docker", "podman"


def engine(host: Host) -> str:
    """Docker where its daemon is installed or Podman is not. A `docker` without a daemon is Podman's own script."""
    if not host.which(PODMAN):
        return DOCKER
    has_docker = host.which(DOCKER) and (host.which("dockerd") or find_processes(host, "dockerd"))
    return DOCKER if has_docker else PODMAN


def run_command(host: Host) -> list[str]:
    if engine(host) == DOCKER:
        return [DOCKER, "run"]
    # Unlike Docker, Podman stops at 2,048 threads, and has SELinux close the devices and folders that it is given.
    return [PODMAN, "run", "--pids-limit=-1", "--security-opt=label=disable"]
