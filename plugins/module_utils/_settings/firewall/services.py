"""Switching ufw and firewalld off, and on again, in a way that leaves the rules of containers in place."""

from __future__ import annotations

import contextlib
import functools
import re
from dataclasses import asdict, dataclass
from typing import Iterator

from ..._base.host import Host
from ..._probes.processes import is_enabled
from . import boot_files, firewalld, iptables
from .layer import FirewallChange, run
from .verdicts import CONTAINER_CHAIN

UFW, FIREWALLD = "ufw", "firewalld"
_FIREWALLD_UNIT = "firewalld.service"
_UFW_ENABLED = re.compile(r"""^ENABLED=["']?yes""", re.MULTILINE | re.IGNORECASE)
_CONTAINER_RULE = re.compile(rf"{CONTAINER_CHAIN.pattern}|\bdocker0\b|\bbr-[0-9a-f]{{12}}\b")
_BUILT_IN = ("PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING")


@dataclass(frozen=True)
class State:
    running: bool = False
    enabled: bool = False  # at boot

    def __str__(self) -> str:
        return f"{'on' if self.running else 'off'}, {'on' if self.enabled else 'off'} at boot"


OFF = State()


def read_states(host: Host, ufw_is_loaded: bool) -> dict[str, State]:
    """Of the services that are installed."""
    states = {}
    if host.which("ufw"):
        states[UFW] = State(ufw_is_loaded, bool(_UFW_ENABLED.search(host.read(boot_files.UFW_CONFIG) or "")))
    if host.which("firewall-cmd"):
        states[FIREWALLD] = State(firewalld.is_running(host), is_enabled(host, _FIREWALLD_UNIT))
    return states


def changes(host: Host, service: str, current: State, wanted: State) -> list[FirewallChange]:
    if current == wanted:
        return []
    make, undo = (functools.partial(_set, host, service, state) for state in (wanted, current))
    return [FirewallChange(service, str(current), str(wanted), make, undo, {service: asdict(current)})]


def _set(host: Host, service: str, state: State) -> None:
    with _keeping_container_rules(host):
        if service == UFW:
            # `ufw disable` opens the policies as it removes the rules. A flush would leave them at DROP.
            run(host, ["ufw", "--force", "enable"] if state.running else ["ufw", "disable"])
            if state.enabled != state.running:
                setting = f"ENABLED={'yes' if state.enabled else 'no'}"
                config = re.sub(r"(?m)^ENABLED=.*", setting, boot_files.read(host, boot_files.UFW_CONFIG))
                boot_files.write(host, boot_files.UFW_CONFIG, config)
        else:
            verb = "enable" if state.enabled else "disable"
            # Where a package also has an init script, systemctl hands it to update-rc.d, which reloads systemd anyway.
            run(host, ["systemctl", verb, "--no-reload", _FIREWALLD_UNIT], env={"SYSTEMCTL_SKIP_SYSV": "1"})
            run(host, ["systemctl", "start" if state.running else "stop", _FIREWALLD_UNIT])
            if state.running:  # systemd calls it started before it has loaded its rules; it answers only after.
                run(host, ["firewall-cmd", "--state"])


@contextlib.contextmanager
def _keeping_container_rules(host: Host) -> Iterator[None]:
    """firewalld flushes all of iptables when it starts, and some when they stop. ufw resets the FORWARD policy."""
    before = {variant: _container_rules(host, variant) for variant in iptables.variants(host)}
    try:
        yield
    finally:
        for variant, tables in before.items():
            now = _container_rules(host, variant) if tables else {}
            for table, lines in tables.items():
                kept = set(now.get(table, ()))
                lost = [line for line in lines if line not in kept]
                if lost:
                    iptables.load(host, variant, [table, *_ahead_of_the_firewall(lost), "COMMIT"])


def _ahead_of_the_firewall(lines: list[str]) -> list[str]:
    """Container platforms put their rules first in the built-in chains, whose last rule may now reject everything."""
    first = [line for line in lines if line.startswith("-A ") and line.split()[1] in _BUILT_IN]
    moved = set(first)
    return [*(line for line in lines if line not in moved), *(f"-I{line[2:]}" for line in reversed(first))]


def _container_rules(host: Host, variant: iptables.Variant) -> dict[str, list[str]]:
    tables: dict[str, list[str]] = {}
    for section in re.split(r"(?m)^(?=\*)", host.run([f"{variant.command}-save"]).stdout)[1:]:
        table, *lines = [re.sub(r" \[\d+:\d+\]$", "", line) for line in section.splitlines()]
        theirs = [line for line in lines if _belongs_to_containers(line)]
        if table == "*filter" and ":DOCKER -" in theirs and ":FORWARD DROP" in lines:
            theirs.insert(0, ":FORWARD DROP")
        if theirs:
            tables[table] = [f"{line} [0:0]" if line.startswith(":") else line for line in theirs]
    return tables


def _belongs_to_containers(line: str) -> bool:
    if line.startswith(":"):
        return bool(CONTAINER_CHAIN.match(line[1:]))
    chain = line.split()[1] if line.startswith("-A ") else ""
    return bool(CONTAINER_CHAIN.match(chain) or (chain in _BUILT_IN and _CONTAINER_RULE.search(line)))
