"""The options of `collective_benchmark` as types, and the one error that launching raises."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass, fields
from typing import Any

from ..._base.process import FAILED
from ..._vendors.suite import Workload

MPIRUN = "mpirun"
SRUN = "srun"
TORCH = "torch"
LAUNCHERS = (MPIRUN, SRUN, TORCH)

BUSY = "busy"
SETUP = "setup"

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
PUBLIC_KEY = re.compile(r"ecdsa-sha2-nistp256 [A-Za-z0-9+/]{1,400}={0,2}")
_SESSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
USER_NAME = re.compile(r"\w[\w.-]*")
_ADDRESS = re.compile(r"[0-9A-Fa-f.:]+")  # without a zone, in which `ipaddress` takes any text
_NETWORKS = re.compile(r"\w[\w.:/,-]*")
IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@-]*")
CHECKSUM = re.compile(r"sha256:[0-9a-fA-F]{64}|sha512:[0-9a-fA-F]{128}")


class LaunchError(Exception):
    def __init__(self, reason: str, problem: str = FAILED) -> None:
        super().__init__(reason)
        self.problem = problem


@dataclass
class Member:
    address: str | None = None
    public_key: str | None = None
    slurm_name: str | None = None


@dataclass
class Container:
    image: str
    archive: str | None = None
    url: str | None = None
    checksum: str | None = None


@dataclass
class SlurmOptions:
    partition: str | None = None
    reservation: str | None = None
    mpi: str = "pmix"
    gres: str | None = None
    cpus_per_task: int | None = None
    arguments: list[str] | None = None


@dataclass
class TorchOptions:
    python: str = "python3"
    setup_script: str | None = None
    user: str | None = None
    device_type: str = "accelerator"
    node_rank: int = 0
    node_count: int = 1


@dataclass
class LaunchOptions:
    session: str
    launcher: str
    vendor: str | None
    workload: Workload
    duration_s: int
    timeout_s: int
    lifetime_s: int
    env: dict[str, str]
    user: str
    address: str | None
    port: int
    mpi_network: str | None
    head: Member | None
    members: list[Member]
    container: Container | None
    slurm: SlurmOptions
    slurm_job_id: str | None
    torch: TorchOptions

    @property
    def is_group(self) -> bool:
        """Whether this node prepares for a run with others."""
        return self.address is not None

    @property
    def uses_ipv6(self) -> bool:
        return ":" in (self.address or "")

    @property
    def is_led(self) -> bool:
        """Whether another node starts this node's ranks."""
        return self.head is not None and self.launcher != TORCH

    @property
    def uses_srun(self) -> bool:
        return self.launcher == SRUN and self.is_group

    @property
    def job_user(self) -> str | None:
        """The training team's user, as whom torch's ranks run if there is one. An image does not know it."""
        applies = self.launcher == TORCH and not self.container and self.torch.user != "root"
        return self.torch.user if applies else None

    @property
    def is_on_cpu(self) -> bool:
        return self.launcher == TORCH and self.torch.device_type == "cpu"

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> LaunchOptions:
        """Raises ValueError. Much of this came from other nodes and ends up in configuration files."""
        values = {
            **params,
            "workload": Workload(**{option.name: params[option.name] for option in fields(Workload)}),
            "env": {name: str(value) for name, value in params["env"].items()},
            "head": params["head"] and Member(**params["head"]),
            "members": [Member(**member) for member in params["members"]],
            "container": params["container"] and Container(**params["container"]),
            "slurm": SlurmOptions(**params["slurm"] or {}),
            "torch": TorchOptions(**params["torch"] or {}),
        }
        options = cls(**{option.name: values[option.name] for option in fields(cls)})
        options._check_numbers()
        options._check_text()
        options._check_group()
        return options

    def _check_numbers(self) -> None:
        positive = ("min_bytes", "max_bytes", "iterations", "device_count")
        for name, value in {**vars(self.workload), **vars(self)}.items():
            least = 1 if name in (*positive, "timeout_s", "lifetime_s", "port") else 0
            if isinstance(value, int) and value < least:
                raise ValueError(f"{name} must be at least {least}, not {value}")
        if self.workload.min_bytes > self.workload.max_bytes:
            raise ValueError("min_bytes is larger than max_bytes")
        if self.port > 65535:
            raise ValueError(f"{self.port} is not a port")
        if not 0 <= self.torch.node_rank < self.torch.node_count:
            raise ValueError("torch.node_rank must be from 0 to one less than torch.node_count")

    def _check_text(self) -> None:
        _require("session", self.session, _SESSION)
        _require("user", self.user, USER_NAME)
        _require("mpi_network", self.mpi_network, _NETWORKS)
        for name in self.env:
            _require("env", name, VARIABLE_NAME)
        for member in [Member(self.address), self.head or Member(), *self.members]:
            if member.address is not None:
                _require("address", member.address, _ADDRESS)
                ipaddress.ip_address(member.address)
            _require("public_key", member.public_key, PUBLIC_KEY)
            _require("slurm_name", member.slurm_name, _NAME)
        if self.container:
            _require("container.image", self.container.image, IMAGE)
            _require("container.checksum", self.container.checksum, CHECKSUM)

    def _check_group(self) -> None:
        if (self.members or self.head) and not self.is_group:
            raise ValueError("a run with other nodes needs this node's address")
        if self.container and self.launcher == SRUN:
            raise ValueError("the srun launcher cannot use a container")
        needed = ("slurm_name",) if self.launcher == SRUN else ("address", "public_key")
        if any(getattr(member, name) is None for member in self.members for name in needed):
            raise ValueError(f"with {self.launcher}, each of members needs {' and '.join(needed)}")
        if self.launcher == MPIRUN and self.head and not self.head.public_key:
            raise ValueError("with mpirun, head needs public_key")
        if self.launcher == TORCH and self.torch.node_count > 1 and not self.head:
            raise ValueError("with torch on several nodes, each needs head")


def _require(option: str, value: str | None, pattern: re.Pattern[str]) -> None:
    if value is not None and not pattern.fullmatch(value):
        raise ValueError(f"{option}: {value[:80]!r} is not valid")
