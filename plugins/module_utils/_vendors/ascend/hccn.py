"""The replies of `hccn_tool` about an NPU's own RoCE port, and /etc/hccn.conf, which sets the ports up at boot."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from ..._base.text import ParseError, clean, excerpt

# Errors to the tool, and answers to us.
NO_ADDRESS = "no ip was preset"
NO_CERTIFICATE = "No certificate found"

_TIME = r"(\w{3} \w{3} +\d+ [\d:]{8} \d{4})"


@dataclass
class LinkHistory:
    times_up: int
    drops_in_last_day: int


def _find(pattern: str, text: str, what: str) -> re.Match[str]:
    match = re.search(pattern, clean(text))
    if match is None:
        said = excerpt(text)
        raise ParseError(f"hccn_tool gave no {what}: {said!r}" if said else f"hccn_tool printed nothing for the {what}")
    return match


def parse_link(text: str) -> str:
    return _find(r"link status: *(UP|DOWN)\b", text, "link status").group(1)


def parse_net_health(text: str) -> str:
    return _find(r"net health status: *(\S.*)\n", text, "network health").group(1).strip()


def parse_speed_gbits_s(text: str) -> float:
    return int(_find(r"Speed: *(\d{1,9}) Mb/s", text, "speed").group(1)) / 1000


def parse_tls(text: str) -> bool:
    if NO_CERTIFICATE in text:
        return False  # There is no TLS without one.
    return _find(r"tls switch\[([01])\]", text, "TLS switch").group(1) == "1"


def parse_address(text: str) -> str:
    """The address with its prefix length, or "" where none is set that another node could reach."""
    if NO_ADDRESS in text:
        return ""
    pattern = r"(?:ipaddr|ipv6_address): *(\S+)\s+(?:netmask|prefix_length): *(\S+)\s"
    address, mask = _find(pattern, text, "address").groups()
    try:
        if ":" not in address and mask.count(".") != 3:
            raise ValueError(mask)
        interface = ipaddress.ip_interface(f"{address}/{mask}")
    except ValueError:
        raise ParseError(f"hccn_tool gave an invalid address: {address[:50]}/{mask[:20]}") from None
    is_automatic = interface.version == 6 and interface.ip.is_link_local
    return "" if is_automatic or interface.ip.is_unspecified else str(interface)


def parse_link_history(text: str) -> LinkHistory:
    times_up = int(_find(r"link up count *: *(\d{1,9})", text, "link history").group(1))
    since = _time(_find(rf"current time *: *{_TIME}", text, "time").group(1)) - timedelta(days=1)
    return LinkHistory(times_up, sum(_time(drop) > since for drop in re.findall(rf"{_TIME} +LINK DOWN", clean(text))))


def _time(text: str) -> datetime:
    try:
        return max(datetime.strptime(text, "%a %b %d %H:%M:%S %Y"), datetime(1970, 1, 1))
    except ValueError:
        raise ParseError(f"hccn_tool gave an invalid time: {text!r}") from None


def parse_config(text: str) -> dict[int, dict[str, str]]:
    """Each port's `address`, `IPv6address`, `netdetect`, `tls_enable` and so on."""
    ports: dict[int, dict[str, str]] = {}
    for key, index, value in re.findall(r"^(\w+)_(\d{1,4})=(\S*)", clean(text), re.MULTILINE):
        ports.setdefault(int(index), {})[key] = value
    return ports
