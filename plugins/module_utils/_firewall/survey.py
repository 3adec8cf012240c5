"""Finds every layer of the node's firewall, and which tool owns it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping

from .._host import Host
from .._problem import Problem
from .._process import MISSING
from . import firewalld, iptables, nftables, services
from .layer import Layer


@dataclass
class Survey:
    host: Host
    recorded: Mapping[str, Any]  # our part of the node's record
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
        if not (zones and "INPUT_ZONES" in table.chains):  # firewalld with its iptables backend
            layers.append(table)
    layers += nftables.read_layers(host, problems, foreign)
    if "filter" in (host.read("/proc/net/ip_tables_names") or "") and not host.which("iptables-save"):
        problems.append(
            Problem("firewall", MISSING, "iptables-save", "iptables is loaded, but iptables-save is missing")
        )
    ufw_is_loaded = any(layer.tool == "ufw" for layer in layers)
    return Survey(host, recorded, layers, services.read_states(host, ufw_is_loaded), problems)
