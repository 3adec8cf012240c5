"""Whom a node should trust now, given whom it remembers and what is known of its peers today."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ....module_utils._settings.firewall.addresses import Addresses
from ..._model.cluster_size import unlisted_nodes
from ..._model.history import History
from ..._model.run import Node, Run
from .peers import addresses_by_port, gap_in, networks_of
from .roster import Peer, Roster, pack, to_number, to_text, unpack

_ADDRESS_AS_NAME = re.compile(r"[\d.]+|[\da-fA-F]*:[\da-fA-F:.]*")


@dataclass(frozen=True)
class Trust:
    """Whom one node should trust, and whom no longer. Addresses are given as networks, separated by spaces."""

    peers: str  # to admit
    replaced: str  # the earlier addresses of peers that have others now
    accounted_for: str  # of nodes that are, or may be, still in the cluster
    of_departed: str  # of nodes that are remembered, but no longer in the inventory
    knows_everybody: bool  # if not, an address without an owner may be that of a node of which nothing is known
    roster: str


@dataclass
class KnownPeers:
    """What a run knows of all nodes' addresses. It is worked out once, since every node's rules need it."""

    now: Roster
    earlier: Roster  # from reports
    held: dict[str, set[int]]  # every address of a node seen now, on whichever interface
    inventory: set[str]
    no_peers: set[str]  # seen without an accelerator
    is_slice: bool
    gap: str | None  # why the addresses seen in this run may not be all
    _known: dict[tuple[str, bool], Trust] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run) -> KnownPeers:
        nodes = [node for node in run.accelerator_nodes if run.is_seen_now(node)]
        inventory, is_slice = {*run.nodes, *run.not_selected}, unlisted_nodes(run) > 0
        stored = {**{name: past.node for name, past in run.state(History).past.items()}, **run.earlier_nodes}
        earlier = [node for name, node in stored.items() if is_slice or name in inventory]
        inspected = [node for node in (*earlier, *run.nodes.values()) if node.inspected]
        return cls(
            now={node.name: _peer(node) for node in nodes},
            earlier={node.name: _peer(node) for node in earlier if node.has_accelerator},
            held={node.name: _held(node) for node in nodes},
            inventory=inventory,
            no_peers={node.name for node in inspected if not node.has_accelerator},
            is_slice=is_slice,
            gap=gap_in(run),
        )

    def trust_for(self, roster: str, prunes: bool) -> Trust:
        """Whom a node with this roster should trust. Worked out once for all that remember the same."""
        if (roster, prunes) not in self._known:
            self._known[roster, prunes] = self._follow(roster, prunes)
        return self._known[roster, prunes]

    def _follow(self, packed: str, prunes: bool) -> Trust:
        remembered = unpack(packed)
        roster = self._renamed(remembered)
        left_behind: set[int] = set()
        # A report older than the node's own memory must not bring a replaced address back.
        news = [it for it in self.earlier.items() if it[0] not in roster or it[1].since >= roster[it[0]].since]
        for name, seen in [*news, *self.now.items()]:
            before = roster.get(name, seen)
            roster[name] = _followed(before, seen)
            left_behind |= set(before.addresses.values()) - self.held.get(name, set())
        if prunes:
            roster = {name: _followed(roster[name], seen, keeps_lost=False) for name, seen in self.now.items()}
        listed = {name: peer for name, peer in roster.items() if self.is_slice or name in self.inventory}
        admitted = _numbers({**dict(news), **self.now}.values())
        return Trust(
            peers=_networks(admitted),
            replaced=_networks(left_behind - _numbers(roster.values())),
            accounted_for=_networks(_numbers(listed.values())),
            of_departed=_networks(_numbers(peer for name, peer in roster.items() if name not in listed)),
            knows_everybody=not self.is_slice and self.inventory <= roster.keys() | self.no_peers,
            roster=packed if roster == remembered else pack(roster),
        )

    def _renamed(self, remembered: Roster) -> Roster:
        """A node that the inventory lists by address gets a new name with a new address."""
        names = {peer.machine: name for name, peer in self.now.items() if peer.machine and name not in remembered}
        return {
            name if name in self.inventory else names.get(peer.machine, name): peer for name, peer in remembered.items()
        }


def owners(roster: str, addresses: Addresses) -> list[str]:
    peers = unpack(roster).items()
    return [name for name, peer in peers if Addresses.of(map(to_text, peer.addresses.values())) & addresses]


def _followed(before: Peer, seen: Peer, keeps_lost: bool = True) -> Peer:
    """A peer's entry after it was seen again. A port that is down or unread keeps its address."""
    has_lost_some = keeps_lost and len(seen.addresses) < len(before.addresses)
    addresses = {**before.addresses, **seen.addresses} if has_lost_some else seen.addresses
    return before if addresses == before.addresses else replace(seen, addresses=addresses)


def _peer(node: Node) -> Peer:
    addresses = {port: to_number(address) for port, address in addresses_by_port(node).items()}
    devices = node.facts.gpu.devices if _ADDRESS_AS_NAME.fullmatch(node.name) else []
    identities = [device.uuid or device.serial for device in devices]
    machine = hashlib.sha256(repr(identities).encode()).hexdigest()[:10] if identities and all(identities) else ""
    return Peer(addresses, int(node.facts.finished_at), machine)


def _held(node: Node) -> set[int]:
    interfaces = node.facts.network.interfaces
    return {to_number(address.partition("/")[0]) for interface in interfaces for address in interface.addresses}


def _numbers(peers: Iterable[Peer]) -> set[int]:
    return {number for peer in peers for number in peer.addresses.values()}


def _networks(numbers: Iterable[int]) -> str:
    return networks_of(map(to_text, numbers))
