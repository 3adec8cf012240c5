"""Which peer each trusted address belongs to. Rules hold merged networks, so every node keeps this beside them."""

from __future__ import annotations

import base64
import json
import socket
import zlib
from dataclasses import dataclass

_VERSION = 1
_MOST_BYTES = 64 << 20
_IPV6 = 1 << 128  # added to an IPv6 address, to tell it from an IPv4 one


@dataclass(frozen=True)
class Peer:
    addresses: dict[str, int]  # by port: `management`, or a rail's name
    since: int  # when it was first seen with them, by its own clock
    machine: str = ""  # tells a node again whose name is its address


Roster = dict[str, Peer]  # by inventory name


def to_number(address: str) -> int:
    is_ipv6 = ":" in address
    packed = socket.inet_pton(socket.AF_INET6 if is_ipv6 else socket.AF_INET, address)
    return int.from_bytes(packed, "big") + is_ipv6 * _IPV6


def to_text(number: int) -> str:
    if number >= _IPV6:
        return socket.inet_ntop(socket.AF_INET6, (number - _IPV6).to_bytes(16, "big"))
    return socket.inet_ntop(socket.AF_INET, number.to_bytes(4, "big"))


def pack(roster: Roster) -> str:
    """Every node sends its roster with its facts, so each entry holds only its distance from the one before."""
    rows = []
    name_before, since_before, latest = "", 0, dict[str, int]()
    for name, peer in sorted(roster.items()):
        shared = next((at for at, pair in enumerate(zip(name, name_before, strict=False)) if pair[0] != pair[1]), 0)
        distances = {port: number - latest.get(port, 0) for port, number in sorted(peer.addresses.items())}
        rows.append([shared, name[shared:], distances, peer.since - since_before, peer.machine])
        name_before, since_before = name, peer.since
        latest.update(peer.addresses)
    columns = json.dumps([_VERSION, *zip(*rows, strict=True)], separators=(",", ":"))
    return base64.b64encode(zlib.compress(columns.encode(), 9)).decode()


def unpack(text: str) -> Roster:
    """Empty if the node has none or it is damaged, which drops nobody."""
    try:
        version, *columns = json.loads(zlib.decompressobj().decompress(base64.b64decode(text), _MOST_BYTES))
        roster: Roster = {}
        name, since, latest = "", 0, dict[str, int]()
        for shared, rest, distances, later, machine in zip(*columns, strict=True):
            name, since = name[:shared] + rest, since + later
            addresses = {port: latest.get(port, 0) + distance for port, distance in distances.items()}
            for number in addresses.values():
                to_text(number)
            latest.update(addresses)
            roster[name] = Peer(addresses, since, str(machine))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, zlib.error):
        return {}
    return roster if version == _VERSION else {}
