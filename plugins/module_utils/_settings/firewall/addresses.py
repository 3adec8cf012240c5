"""Sets of IPv4 and IPv6 addresses, fast enough for ten thousand separate networks."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass
from typing import Iterable, Tuple

# Both families lie on one number line, with a gap so that they never merge.
_V6_START = 1 << 33
Span = Tuple[int, int]  # the first address, and the one after the last


@dataclass(frozen=True)
class Addresses:
    spans: tuple[Span, ...] = ()  # sorted, and no two touch

    @classmethod
    def of(cls, texts: Iterable[str]) -> Addresses:
        """From addresses, networks and `first-last` ranges. Raises ValueError for anything else."""
        return _merged(map(_span, texts))

    @classmethod
    def union(cls, sets: Iterable[Addresses]) -> Addresses:
        return _merged(span for addresses in sets for span in addresses.spans)

    def networks(self) -> list[str]:
        """The fewest networks that hold exactly these addresses."""
        return [network for span in self.spans for network in _networks(span)]

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __or__(self, other: Addresses) -> Addresses:
        return Addresses.union((self, other))

    def __sub__(self, other: Addresses) -> Addresses:
        return self & other._gaps()

    def __and__(self, other: Addresses) -> Addresses:
        shared = []
        mine = theirs = 0
        while mine < len(self.spans) and theirs < len(other.spans):
            (start, end), (other_start, other_end) = self.spans[mine], other.spans[theirs]
            if max(start, other_start) < min(end, other_end):
                shared.append((max(start, other_start), min(end, other_end)))
            if end < other_end:
                mine += 1
            else:
                theirs += 1
        return Addresses(tuple(shared))

    def _gaps(self) -> Addresses:
        edges = [0, *(edge for span in self.spans for edge in span), _V6_START + (1 << 128)]
        return Addresses(tuple(zip(edges[::2], edges[1::2])))


def _merged(spans: Iterable[Span]) -> Addresses:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return Addresses(tuple(merged))


def _span(text: str) -> Span:
    first, _, last = text.partition("-")
    start = ipaddress.ip_network(first, strict=False)
    end = ipaddress.ip_network(last) if last else start
    if start.version != end.version or int(start.network_address) > int(end.network_address):
        raise ValueError(f"'{text}' is not a range of addresses")
    offset = _V6_START if start.version == 6 else 0
    return offset + int(start.network_address), offset + int(end.network_address) + end.num_addresses


def _networks(span: Span) -> Iterable[str]:
    start, end = span
    if start < _V6_START:
        return map(str, ipaddress.summarize_address_range(ipaddress.IPv4Address(start), ipaddress.IPv4Address(end - 1)))
    first, last = ipaddress.IPv6Address(start - _V6_START), ipaddress.IPv6Address(end - 1 - _V6_START)
    return map(str, ipaddress.summarize_address_range(first, last))


NOBODY = Addresses()
IPV4 = Addresses.of(["0.0.0.0/0"])
IPV6 = Addresses.of(["::/0"])
EVERYBODY = IPV4 | IPV6


def summary(addresses: Addresses, most: int = 8) -> str:
    """For a person."""
    if addresses in (NOBODY, EVERYBODY):
        return "everybody" if addresses else "nobody"
    networks = addresses.networks()
    return ", ".join(networks[:most]) + (f" and {len(networks) - most} more" if len(networks) > most else "")
