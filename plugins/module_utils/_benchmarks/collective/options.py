"""The options of `collective_benchmark` as types, and the one error that launching raises."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass, fields
from typing import Any

from ..._base.process import FAILED, CommandResult
from ..._vendors.suite import Workload

BUSY = "busy"
SETUP = "setup"

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
PUBLIC_KEY = re.compile(r"ecdsa-sha2-nistp256 [A-Za-z0-9+/]{1,400}={0,2}")
_SESSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
USER_NAME = re.compile(r"\w[\w.-]*")
_ADDRESS = re.compile(r"[0-9A-Fa-f.:]+")  # without a zone, in which `ipaddress` takes any text
_NETWORKS = re.compile(r"\w[\w.:/,-]*")
IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@#-]*")  # enroot writes registry#name
CHECKSUM = re.compile(r"sha256:[0-9a-fA-F]{64}|sha512:[0-9a-fA-F]{128}")


class LaunchError(Exception):
    def __init__(self, reason: str, problem: str = FAILED) -> None:
        super().__init__(reason)
        self.problem = problem


def require_ok(result: CommandResult) -> str:
    """The output of a command without which the run cannot be set up."""
    if not result.ok:
        raise LaunchError(result.reason, SETUP)
    return result.stdout


@dataclass
class Member:
    address: str | None = None
    public_key: str | None = None
    slurm_name: str | None = None


@dataclass
class Container:
    image: str | None  # only a squashfs file needs no name
    archive: str | None = None
    url: str | None = None
    checksum: str | None = None

    @property
    def engine_name(self) -> str:
        """The image's name as Docker and Podman spell it."""
        return (self.image or "").replace("#", "/")

    @property
    def is_squashfs(self) -> bool:
        return (self.archive or "").endswith((".sqsh", ".squashfs"))

    def validate(self) -> None:
        if not (self.image or self.is_squashfs):
            raise ValueError("container needs image, unless its archive is a squashfs file")
        _require("container.image", self.image, IMAGE)
        _require("container.checksum", self.checksum, CHECKSUM)


def container_argument_spec() -> dict[str, Any]:
    """A module's option that becomes a `Container`."""
    options = {
        "image": {"type": "str"},
        "archive": {"type": "path"},
        "url": {"type": "str", "no_log": True},
        "checksum": {"type": "str"},
    }
    rules = {"mutually_exclusive": [("archive", "url")], "required_by": {"url": "checksum"}}
    return {"type": "dict", "options": options, **rules}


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
    is_on_cpu: bool

    @property
    def is_group(self) -> bool:
        """Whether this node prepares for a run with others."""
        return self.address is not None

    @property
    def ranks(self) -> int:
        return self.workload.device_count * max(1, len(self.members))

    @property
    def uses_ipv6(self) -> bool:
        return ":" in (self.address or "")

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> LaunchOptions:
        """Validate, or raise ValueError. Much of this came from other nodes and ends up in configuration files."""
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
        if (options.members or options.head) and not options.is_group:
            raise ValueError("a run with other nodes needs this node's address")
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
            self.container.validate()

    def require_of_members(self, *names: str) -> None:
        if any(getattr(member, name) is None for member in self.members for name in names):
            raise ValueError(f"with {self.launcher}, each of members needs {' and '.join(names)}")


def _require(option: str, value: str | None, pattern: re.Pattern[str]) -> None:
    if value is not None and not pattern.fullmatch(value):
        raise ValueError(f"{option}: {value[:80]!r} is not valid")
