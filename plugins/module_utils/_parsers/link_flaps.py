"""Links that went down, in the kernel log. Ethernet drivers log it; InfiniBand's core does so from Linux 6.14 on."""

from __future__ import annotations

import re
from dataclasses import dataclass

_STAMP = re.compile(r"\[ *(\d{1,12}\.\d+)\]")
# "mlx5_core 0000:18:00.0 eth0: Link down", "ice 0000:31:00.0 eno1: NIC Link is Down", "e1000e: eno1 NIC Link is Down"
_ETHERNET = re.compile(r"(?P<name>[\w.-]{1,15}):? (?:NIC )?Link (?:is )?(?P<state>down|up)\b", re.IGNORECASE)
_RDMA = re.compile(r"(?P<name>[\w.-]{1,64}): Port: (?P<port>\d{1,3}) Link (?P<state>DOWN|ACTIVE)\b")
# Links go up and down while drivers load and bonds form.
_BOOT_S = 600


@dataclass
class LinkFlaps:
    name: str  # an interface, or an RDMA device with `:port` beyond the first port
    count: int


def parse(text: str, since_s: float) -> list[LinkFlaps]:
    """How often each link has gone down since that many seconds after boot. A repeated line counts once."""
    counts: dict[str, int] = {}
    down: set[str] = set()
    for line in (it[:300] for it in text.splitlines() if "ink " in it):
        stamp, match = _STAMP.match(line), _RDMA.search(line) or _ETHERNET.search(line)
        if not (stamp and match):
            continue
        port = match.groupdict().get("port", "1")
        name = match["name"] if port == "1" else f"{match['name']}:{port}"
        if match["state"].lower() != "down":
            down.discard(name)
        elif name not in down:
            down.add(name)
            if float(stamp[1]) >= max(since_s, _BOOT_S):
                counts[name] = counts.get(name, 0) + 1
    return [LinkFlaps(name, count) for name, count in counts.items()]
