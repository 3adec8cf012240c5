"""Finds every layer of the node's firewall, and which tool owns it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping

from ..._base.host import Host
from ..._base.problem import Problem
from ..._base.process import MISSING
from . import firewalld, iptables, nftables, services
from .layer import MARK, Layer

# Every version makes it with its iptables backend. The chain that leads to the zones was renamed in 2.0 and in 2.5.
_FIREWALLD_CHAIN = "INPUT_direct"


@dataclass
class Survey:
    host: Host
    recorded: Mapping[str, Any]  # our entry in the node's record
    layers: list[Layer]
    services: dict[str, services.State]
    problems: list[Problem]


def survey(host: Host, recorded: Mapping[str, Any]) -> Survey:
    problems: list[Problem] = []
    zones = firewalld.read_layer(host, recorded, problems)
    layers: list[Layer] = [zones] if zones else []
    foreign = {f"inet firewalld filter_{hook}" for hook in ("INPUT", "OUTPUT") if firewalld.is_running(host)}
    for table in iptables.read_layers(host, problems):
        family = "ip" if table.variant.version == 4 else "ip6"
        if not table.variant.is_legacy:
            if table.tool == "iptables" and nftables.boot_file_of(host, family, "filter", "INPUT"):
                continue  # Translated from iptables, and now loaded by nftables.service.
            foreign |= {f"{family} filter INPUT", f"{family} filter OUTPUT"}
        # A chain of ours in firewalld's table must still be found, to be pruned and removed.
        if not (zones and _FIREWALLD_CHAIN in table.chains) or MARK in table.chains:
            layers.append(table)
    layers += nftables.read_layers(host, problems, foreign)
    for tool, loaded in (("iptables", "ip_tables_names"), ("ip6tables", "ip6_tables_names")):
        if "filter" in (host.read(f"/proc/net/{loaded}") or "") and not host.which(f"{tool}-save"):
            problems.append(
                Problem("firewall", MISSING, f"{tool}-save", f"{tool} is loaded, but {tool}-save is missing")
            )
    ufw_is_loaded = any(layer.tool == "ufw" for layer in layers)
    return Survey(host, recorded, layers, services.read_states(host, ufw_is_loaded), problems)
