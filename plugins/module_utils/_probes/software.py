"""Software that does not depend on the accelerator's vendor: the RDMA stack and the container runtime."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from .._base.host import Host
from .._base.problem import Problem, parse_result
from .._base.process import FAILED
from .._base.text import ParseError, clean, version_in
from .container_engine import PODMAN, engine
from .processes import find_processes

_RDMA_MODULE = "/sys/module/mlx5_core"
_NO_DAEMON = re.compile(r"Cannot connect to the Docker daemon|failed to connect to the docker API")


@dataclass
class Docker:
    version: str | None = None
    is_running: bool = False
    cgroup_driver: str | None = None
    running_containers: int | None = None


@dataclass
class SoftwareFacts:
    rdma_stack: str | None = None  # None for the distribution's own driver
    docker: Docker | None = None
    podman_version: str | None = None  # where Podman takes Docker's place
    has_unattended_upgrades: bool = False
    problems: list[Problem] = field(default_factory=list)
    rdma_driver: str | None = None  # the loaded one, which is the old one until a reboot follows an upgrade


def probe(host: Host) -> SoftwareFacts:
    facts = SoftwareFacts()
    if host.which("ofed_info"):
        facts.rdma_stack = parse_result(host.run(["ofed_info", "-s"]), parse_ofed_info, "rdma_stack", facts.problems)
    if host.exists(_RDMA_MODULE):
        facts.rdma_driver = host.read(f"{_RDMA_MODULE}/version") or "the kernel's own"
    if engine(host) == PODMAN:
        # `podman info` would create its storage.
        facts.podman_version = parse_result(host.run([PODMAN, "--version"]), _parse_podman, PODMAN, facts.problems)
    elif host.which("docker"):
        facts.docker = _docker(host, facts.problems)
    periodic = "\n".join(host.read(path) or "" for path in host.glob("/etc/apt/apt.conf.d/*"))
    intervals = re.findall(r'^\s*APT::Periodic::Unattended-Upgrade\s+"(\w+)"', periodic, re.MULTILINE)
    facts.has_unattended_upgrades = intervals[-1:] not in ([], ["0"])
    return facts


def parse_ofed_info(text: str) -> str:
    return version_in(r"^(\S*OFED\S*-\d\S*?):?\s*$", clean(text), "ofed_info")


def _parse_podman(text: str) -> str:
    return version_in(r"^podman version (\d\S*)", clean(text), PODMAN)


def _docker(host: Host, problems: list[Problem]) -> Docker:
    # Asking a stopped daemon would start it through its socket unit, and it would add firewall rules.
    if not find_processes(host, "dockerd"):
        return Docker()
    result = host.run(["docker", "info", "--format", "{{json .}}"])
    if result.problem == FAILED and _NO_DAEMON.search(result.stdout + result.stderr):
        return Docker()  # the process is a user's own, or a container's
    return parse_result(result, _parse_info, "docker", problems) or Docker()


def _parse_info(text: str) -> Docker:
    try:
        info = json.loads(text[text.index("{") :])
        version = info["ServerVersion"] or None
        return Docker(version, bool(version), info.get("CgroupDriver"), info.get("ContainersRunning"))
    except (ValueError, KeyError, TypeError):
        raise ParseError("docker info printed no server version") from None
