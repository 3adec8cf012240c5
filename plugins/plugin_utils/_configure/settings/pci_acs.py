"""ACS on the bridges that carry the peer traffic of accelerators and rails: always judged, cleared only on request."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, product
from typing import Any

from ....module_utils._settings.pci_acs import PciAcs, bridges_on_paths, plan, reason_to_keep_acs
from ....module_utils._settings.plan import Plan
from ..._model.finding import Check, Finding, Remedy
from ..._model.run import Node
from ..._vendors.registry import vendor_of
from ..declaration import PlannedSetting

CHECK = Check(
    "settings.pci_acs",
    title="No bridge redirects the peer traffic of accelerators and rails",
    reads="/sys/bus/pci/devices/*/config",
    rule="Fails if a bridge has ReqRedir, CmpltRedir or EgressCtrl set, and lies under one switch between a rail and "
    "an accelerator, or between accelerators that reach each other over PCIe; with `readiness_acs: disable` it warns "
    "until configure has tried. Only warns where ACS has to stay: in a guest, with VFIO and with ConnectX-8 Data "
    "Direct. SrcValid alone, and other bridges, do not count.",
)
_EXPECTED = "no redirection"
_CLEAR = Remedy("configure", "turn ACS off in the firmware, or run again with readiness_acs=disable.")


def _bridges(node: Node) -> list[str]:
    named: list[str] = node.options.acs_bridges
    facts, uses_pcie = node.facts, vendor_of(node).peers_use_pcie
    to_rails = product(facts.gpu.pci_addresses, [rail.pci_address for rail in node.networks.rails])
    pairs = combinations(facts.gpu.devices, 2)
    to_peers = [(one.pci_address, other.pci_address) for one, other in pairs if uses_pcie(facts, one.name, other.name)]
    return named or bridges_on_paths(facts.pci, [*to_rails, *to_peers])


def _reason_to_keep(node: Node) -> str | None:
    if node.options.acs_force:
        return None
    return reason_to_keep_acs(node.facts.pci, node.facts.host.is_virtual_machine)


def _plan(node: Node) -> Plan:
    may_clear = node.options.acs == "disable" and not _reason_to_keep(node)
    return plan(node.facts.pci, _bridges(node) if may_clear else [])


def _args(node: Node) -> dict[str, Any]:
    return {"bridges": list(_plan(node).wanted), "force": node.options.acs_force}


def _verdict(check: Check, node: Node, _planned: Plan) -> Iterator[Finding]:
    devices, bridges, keep = node.facts.pci.by_address(), _bridges(node), _reason_to_keep(node)
    if not bridges:
        yield check.not_applicable("no peer traffic stays within a PCIe switch")
    for address in bridges:
        bridge = devices.get(address)
        if bridge is None:
            yield check.unknown(
                "no such bridge", Remedy("configure", "correct readiness_acs_bridges."), component=address
            )
        elif bridge.acs_unreadable:
            yield check.unknown(bridge.acs_unreadable, component=address)
        elif bridge.acs is None or not bridge.acs.redirects:
            yield check.passed(_EXPECTED, _EXPECTED, component=address)
        else:
            observed = f"ACS redirects (control 0x{bridge.acs.control:04x})"
            stays = Remedy("configure", f"ACS was left on because {keep}. Enable ATS on the adapters instead.")
            yield check.finding("warn" if keep else "fail", observed, _EXPECTED, stays if keep else _CLEAR, address)


PCI_ACS_SETTING = PlannedSetting(PciAcs, CHECK, _plan, _args, _verdict)
