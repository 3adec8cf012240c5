"""Whose connections a rule set turns away. iptables and nftables rules are both translated to these terms.

The connection in question is TCP to a port that a training job may listen on. Where a rule's effect on it cannot be
known, a drop is taken to happen and an accept is not, so a blocked peer is never reported as admitted.
"""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field, replace
from typing import Iterable, Sequence

from .addresses import EVERYBODY, IPV4, IPV6, NOBODY, Addresses

NEVER, MAYBE, ALWAYS = 0, 1, 2
ACCEPT, DROP, RETURN, JUMP, GOTO = "accept", "drop", "return", "jump", "goto"

# Container platforms guard their own addresses in these, and rewrite them at will.
CONTAINER_CHAIN = re.compile(r"DOCKER|KUBE-|CNI-|CILIUM|FLANNEL|NETAVARK|cali-")
_LOCAL_INTERFACE = re.compile(r"lo$|docker|br-[0-9a-f+*]|veth|cali|cni|flannel|lxc|lxd|virbr|podman")
# Linux's ephemeral ports, on which NCCL listens, and ib_write_bw's.
_JOB_PORTS = ((32768, 60999), (18515, 18515))
_MAX_DEPTH = 32


@dataclass
class FilterRule:
    verdict: str
    applies: int = ALWAYS  # to a connection from `sources`
    sources: Addresses = EVERYBODY
    target: str = ""  # of a jump or goto


@dataclass
class Chain:
    policy: str = ACCEPT
    rules: list[FilterRule] = field(default_factory=list)


def known(holds: bool) -> int:
    return ALWAYS if holds else NEVER


def negated(applies: int) -> int:
    return ALWAYS - applies


def for_interfaces(names: Iterable[str]) -> int:
    return NEVER if all(_LOCAL_INTERFACE.match(name) for name in names) else MAYBE


def for_ports(ranges: Sequence[tuple[int, int]]) -> int:
    if all(any(low <= first and last <= high for low, high in ranges) for first, last in _JOB_PORTS):
        return ALWAYS
    return MAYBE if any(low <= last and first <= high for low, high in ranges for first, last in _JOB_PORTS) else NEVER


def blocked(chains: dict[str, Chain], name: str, senders: Addresses) -> Addresses:
    """Those of `senders` whose connection does not get through the base chain `name`."""
    if name not in chains:
        return NOBODY
    dropped, undecided = _walk(chains, name, senders, 0)
    return dropped | undecided if chains[name].policy == DROP else dropped


def stopped_outgoing(chains: dict[str, Chain], name: str, scope: Addresses) -> set[int]:
    """The IP versions that an output chain surely drops. Nothing is changed there, so doubt raises no alarm."""
    hopeful = {
        chain_name: Chain(chain.policy, [_given_the_benefit_of_doubt(rule) for rule in chain.rules])
        for chain_name, chain in chains.items()
    }
    return {version for version, every in ((4, IPV4), (6, IPV6)) if blocked(hopeful, name, scope & every) == every}


def _given_the_benefit_of_doubt(rule: FilterRule) -> FilterRule:
    return replace(rule, applies=known(rule.verdict == ACCEPT)) if rule.applies == MAYBE else rule


def _walk(chains: dict[str, Chain], name: str, senders: Addresses, depth: int) -> tuple[Addresses, Addresses]:
    """Who is dropped in a chain, and who comes back from it."""
    if name not in chains or CONTAINER_CHAIN.match(name):
        return NOBODY, senders
    if depth > _MAX_DEPTH:
        return senders, NOBODY
    dropped = returned = NOBODY
    for rule in _coalesced(chains[name].rules):
        hit = senders & rule.sources
        if rule.applies == ALWAYS:
            senders -= hit
        if rule.verdict == DROP:
            dropped |= hit
        elif rule.verdict == RETURN:
            returned |= hit
        elif rule.verdict in (JUMP, GOTO) and hit:
            dropped_below, back = _walk(chains, rule.target, hit, depth + 1)
            dropped |= dropped_below
            if rule.verdict == JUMP:
                senders |= back
            else:
                returned |= back
    return dropped, returned | senders


def _coalesced(rules: Iterable[FilterRule]) -> Iterable[FilterRule]:
    """Neighbours that differ only in their sources, as one rule: a list of peers is then walked once."""
    relevant = (rule for rule in rules if rule.applies != NEVER)
    for (verdict, applies, target), alike in itertools.groupby(relevant, lambda r: (r.verdict, r.applies, r.target)):
        yield FilterRule(verdict, applies, Addresses.union(rule.sources for rule in alike), target)
