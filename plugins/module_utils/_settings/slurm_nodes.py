"""Slurm's nodes, as scontrol lists them, and draining and resuming them. No job is touched."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._base.errors import SettingError
from .._base.host import Host
from .._base.text import find
from .._probes.activity import SLURM_FOLDERS

# Further lines of a reason are indented more than the fields are.
_REASON = re.compile(r"^   Reason=(.*?)(?: \[[^\[\]\n]*@[^\[\]\n]*\])?$((?:\n {4,}.*)*)", re.MULTILINE)


@dataclass
class SlurmNode:
    name: str
    hostname: str | None
    address: str | None
    states: list[str]  # such as MIXED and DRAIN
    reason: str | None

    @property
    def is_drained(self) -> bool:
        return "DRAIN" in self.states


@dataclass
class SlurmUpdate:
    name: str
    reason: str | None  # None resumes the node
    reason_then: str | None  # what the plan was made from


def read(host: Host) -> list[SlurmNode]:
    """Raises SettingError."""
    result = host.run([host.command_for("scontrol", SLURM_FOLDERS), "--all", "show", "nodes"])
    if not result.ok:
        raise SettingError(result.reason)
    nodes = [_node(text) for text in re.split(r"^NodeName=", result.stdout, flags=re.MULTILINE)[1:] if text.strip()]
    if not nodes or not all(node.states for node in nodes):
        raise SettingError(f"`{result.command}` printed something other than nodes")
    return nodes


def _node(text: str) -> SlurmNode:
    reason = _REASON.search(text)
    return SlurmNode(
        name=text.split()[0],
        hostname=find(r"\sNodeHostName=(\S+)", text),
        address=find(r"\sNodeAddr=(\S+)", text),
        states=re.findall(r"[A-Z_]+", find(r"^ +State=(\S+)", text, re.MULTILINE) or ""),
        reason=reason[1] + reason[2] if reason else None,
    )


def apply(host: Host, updates: list[SlurmUpdate]) -> dict[str, str]:
    """Returns what went wrong, by node. Raises SettingError if Slurm cannot be read."""
    before, problems = {node.name: node for node in read(host)}, {}
    for update in updates:
        if update.name not in before or before[update.name].reason != update.reason_then:
            problems[update.name] = "somebody has changed it in the meantime"
            continue
        # Unlike UNDRAIN, RESUME also brings back a node that Slurm set DOWN while it was being repaired.
        change = ["State=DRAIN", f"Reason={update.reason}"] if update.reason else ["State=RESUME"]
        result = host.run([host.command_for("scontrol", SLURM_FOLDERS), "update", f"NodeName={update.name}", *change])
        if not result.ok:
            problems[update.name] = result.reason
    drained = {node.name for node in read(host) if node.is_drained}
    ignored = (it.name for it in updates if (it.name in drained) != bool(it.reason))
    return {**dict.fromkeys(ignored, "Slurm took the command, but the state is as before"), **problems}
