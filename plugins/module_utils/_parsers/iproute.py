"""The one-line output of `ip`. Its JSON form is missing on the older distributions in use."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass

from .._base.text import ParseError, clean, to_int

_ADDRESS = re.compile(r"^\d+:\s+(\S+)\s+inet6?\s+(\S+)(?:\s+peer\s+\S+)?.*?\bscope\s+(\w+)(.*)", re.MULTILINE)


@dataclass
class Route:
    destination: str
    interface: str
    table: str
    metric: int


def parse_addresses(text: str) -> dict[str, list[str]]:
    """Each interface's global addresses with their prefix length, IPv4 first and short-lived ones last."""
    entries = _ADDRESS.findall(clean(text))
    if not entries:
        raise ParseError("no address is listed, not even the loopback's")
    addresses: dict[str, list[str]] = {}
    for interface, address, scope, _flags in sorted(entries, key=_preference):
        try:
            parsed = ipaddress.ip_interface(address)
        except ValueError:
            raise ParseError(f"'{address}' is not an address") from None
        if scope not in ("host", "link"):
            addresses.setdefault(interface.partition("@")[0], []).append(str(parsed))
    return addresses


def _preference(entry: tuple[str, ...]) -> tuple[bool, bool]:
    _interface, address, _scope, flags = entry
    return ":" in address, bool({"temporary", "deprecated"} & set(flags.split()))


def parse_routes(text: str) -> list[Route]:
    """Default routes and attached subnets, in the kernel's order. Routes through a gateway can number thousands."""
    if not re.search(r"\sdev \S", text):
        raise ParseError("no route is listed, not even the loopback's")
    routes = []
    for line in clean(text).splitlines():
        words = line.split()
        following = dict(zip(reversed(words[:-1]), reversed(words)))
        if "dev" in following and (words[0] == "default" or ("/" in words[0] and "via" not in following)):
            metric = to_int(following.get("metric")) or 0
            routes.append(Route(words[0], following["dev"], following.get("table", "main"), metric))
    return routes


def parse_rule_selectors(text: str) -> list[str]:
    """The source addresses and interfaces that have a routing rule of their own."""
    selectors = re.findall(r"\b(?:from|oif)\s+(\S+)", clean(text))
    if not re.search(r"^\d+:\s.*\bfrom ", clean(text), re.MULTILINE):
        raise ParseError("no routing rule is listed, not even the kernel's own")
    return sorted(set(selectors) - {"all"})
