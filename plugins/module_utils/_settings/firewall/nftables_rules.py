"""Translates one table, as `nft --json list table` prints it, into verdicts."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any, Iterator

from ..._base.text import ParseError
from . import verdicts
from .addresses import EVERYBODY, IPV4, IPV6, Addresses
from .verdicts import ACCEPT, DROP, GOTO, JUMP, MAYBE, RETURN, Chain, FilterRule, known

_VERDICTS = {"accept": ACCEPT, "drop": DROP, "reject": DROP, "return": RETURN, "jump": JUMP, "goto": GOTO}
_NO_CONDITION = ("counter", "log", "mangle", "set", "notrack")
_LOOPBACK = Addresses.of(["127.0.0.0/8", "::1"])
_FAMILIES = {"ip": IPV4, "ipv4": IPV4, "ip6": IPV6, "ipv6": IPV6}


def objects(text: str, kind: str) -> list[dict[str, Any]]:
    """The listed objects of one kind, such as `chain` or `rule`."""
    try:
        return [entry[kind] for entry in json.loads(text or '{"nftables": []}')["nftables"] if kind in entry]
    except (ValueError, KeyError, TypeError) as error:
        raise ParseError(f"this is not nft's JSON: {error}") from error


def parse(text: str) -> dict[str, Chain]:
    try:
        sets = {f"@{one['name']}": one.get("elem", []) for kind in ("set", "map") for one in objects(text, kind)}
        chains = {chain["name"]: Chain(chain.get("policy", ACCEPT)) for chain in objects(text, "chain")}
        for rule in objects(text, "rule"):
            chains[rule["chain"]].rules.extend(_rules(rule["expr"], sets))
    except (AttributeError, KeyError, TypeError) as error:
        raise ParseError(f"unexpected rule in nft's JSON: {error}") from error
    return chains


def own_sources(rule: dict[str, Any]) -> Addresses:
    """The addresses that a rule of the form `ip saddr {...} accept` names."""
    return Addresses.union(one.sources for one in _rules(rule["expr"], {}))


def _rules(statements: list[dict[str, Any]], sets: dict[str, Any]) -> Iterator[FilterRule]:
    so_far = FilterRule("")
    for statement in statements:
        ((kind, body),) = statement.items()
        if kind in _VERDICTS:
            yield _decided(so_far, statement)
        elif kind == "vmap":
            for key, verdict in _elements(body["data"], sets):
                yield _decided(_narrowed(so_far, {"op": "==", "left": body["key"], "right": key}, sets), verdict)
        elif kind == "match":
            so_far = _narrowed(so_far, body, sets)
        elif kind == "xt" and (body or {}).get("name") == "REJECT":
            yield replace(so_far, verdict=DROP)
        elif kind not in _NO_CONDITION:
            so_far = replace(so_far, applies=min(so_far.applies, MAYBE))


def _decided(rule: FilterRule, statement: dict[str, Any]) -> FilterRule:
    ((kind, body),) = statement.items()
    # What is left is `continue`, which a jump to no chain equals.
    return replace(rule, verdict=_VERDICTS.get(kind, JUMP), target=body["target"] if kind in (JUMP, GOTO) else "")


def _narrowed(rule: FilterRule, match: dict[str, Any], sets: dict[str, Any]) -> FilterRule:
    subject, is_negated = _subject(match["left"]), match["op"] == "!="
    values = _elements(match["right"], sets)
    try:
        if subject[-1] in ("saddr", "nfproto") and match["op"] in ("==", "!="):
            family = _FAMILIES.get(subject[0], EVERYBODY)
            named = Addresses.union(_addresses(value) for value in values)
            return replace(rule, sources=rule.sources & (family - named if is_negated else named))
        holds = _condition(subject, match["op"], values)
    except (ValueError, TypeError, KeyError):
        holds = MAYBE
    holds = verdicts.negated(holds) if is_negated else holds
    if subject[0] in ("udp", "icmp", "icmpv6", "sctp", "igmp"):
        holds = verdicts.NEVER
    return replace(rule, applies=min(rule.applies, holds), sources=rule.sources & _FAMILIES.get(subject[0], EVERYBODY))


def _subject(left: Any) -> tuple[str, str]:
    """What a match looks at, such as (`ip`, `saddr`) or (`ct`, `state`)."""
    if isinstance(left, dict) and "payload" in left:
        return left["payload"].get("protocol", ""), left["payload"].get("field", "")
    for kind in ("meta", "ct"):
        if isinstance(left, dict) and kind in left and left[kind]["key"] != "saddr":
            return kind, left[kind]["key"]
    return "", ""


def _condition(subject: tuple[str, str], operator: str, values: list[Any]) -> int:
    if subject[1] == "dport":
        return verdicts.for_ports([_ports(operator, value) for value in values])
    if operator not in ("==", "!=", "in"):
        return MAYBE
    if subject == ("ct", "state"):
        return known("new" in values)
    if subject in (("meta", "l4proto"), ("ip", "protocol"), ("ip6", "nexthdr")):
        return known("tcp" in values or 6 in values)
    if subject[1] in ("iif", "iifname", "oif", "oifname"):
        return verdicts.for_interfaces(values)
    if subject[1] == "daddr" and not Addresses.union(map(_addresses, values)) - _LOOPBACK:
        return verdicts.NEVER
    return MAYBE


def _ports(operator: str, value: Any) -> tuple[int, int]:
    if isinstance(value, dict):
        return int(value["range"][0]), int(value["range"][1])
    port = int(value)
    ranges = {">": (port + 1, 65535), ">=": (port, 65535), "<": (0, port - 1), "<=": (0, port)}
    return ranges.get(operator, (port, port))


def _elements(value: Any, sets: dict[str, Any]) -> list[Any]:
    if isinstance(value, str) and value in sets:
        value = sets[value]
    elif isinstance(value, dict) and "set" in value:
        value = value["set"]
    listed = value if isinstance(value, list) else [value]
    return [one["elem"]["val"] if isinstance(one, dict) and "elem" in one else one for one in listed]


def _addresses(value: Any) -> Addresses:
    if isinstance(value, str):
        return _FAMILIES.get(value) or Addresses.of([value])
    if "prefix" in value:
        return Addresses.of([f"{value['prefix']['addr']}/{value['prefix']['len']}"])
    return Addresses.of(["-".join(value["range"])])
