"""Our lines in the files from which firewalls are loaded at boot.

The live rules are never saved as a whole, since they hold Docker's too. Everything else in a file stays byte for byte.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
from typing import Sequence

from ..._base.errors import SettingError
from ..._base.host import Host
from .addresses import Addresses
from .layer import MARK, FirewallChange, run, trusting

UFW = {4: ("/etc/ufw/before.rules",), 6: ("/etc/ufw/before6.rules",)}
IPTABLES = {
    4: ("/etc/iptables/rules.v4", "/etc/sysconfig/iptables"),
    6: ("/etc/iptables/rules.v6", "/etc/sysconfig/ip6tables"),
}
NFTABLES = ("/etc/sysconfig/nftables.conf", "/etc/nftables.conf", "/etc/nftables/rules/main.nft")
ALL = (*UFW[4], *UFW[6], *IPTABLES[4], *IPTABLES[6], *NFTABLES)
UFW_CONFIG = "/etc/ufw/ufw.conf"

_HEADING = f"# {MARK}: lines with this name belong to gpu_cluster.readiness; cluster_restore.yml removes them."
_SOURCES = re.compile(r"(?: -s | saddr )(\{[^}]*\}|\S+)")


def read(host: Host, path: str) -> str:
    return (host.read_bytes(path) or b"").decode("utf-8", "surrogateescape")


def without_ours(text: str) -> list[str]:
    return [line for line in text.split("\n") if MARK not in line]


def with_filter_table(host: Host, paths: Sequence[str]) -> str | None:
    return next((path for path in paths if _end_of_filter_table(read(host, path).split("\n")) is not None), None)


def saved_peers(text: str) -> Addresses:
    """Whom our lines admit, also after somebody has saved the live rules over the file."""
    lists = [found for line in text.split("\n") if MARK in line for found in _SOURCES.findall(line)]
    try:
        return Addresses.of(word for found in lists for word in re.findall(r"[^\s{},]+", found))
    except ValueError as error:
        raise SettingError(f"a saved {MARK} rule is damaged: {error}") from error


def changes(host: Host, path: str, our_lines: Sequence[str]) -> list[FirewallChange]:
    """What leaves exactly `our_lines` of ours in a file."""
    before = read(host, path)
    lines = without_ours(before)
    if our_lines:
        position = len(lines) - (lines[-1] == "") if path in NFTABLES else _end_of_filter_table(lines)
        lines[position:position] = [_HEADING, *our_lines]
    after = "\n".join(lines)
    if after == before:
        return []

    def make() -> None:
        write(host, path, after)
        if our_lines and path in NFTABLES:  # One bad line would leave the node with no firewall after a reboot.
            run(host, ["nft", "--check", "--file", host.path(path)])

    was, will_be = (trusting(saved_peers(text)) for text in (before, after))
    return [FirewallChange(path, was, will_be, make, lambda: write(host, path, before))]


def write(host: Host, path: str, text: str) -> None:
    """Replace a file's text, keeping its owner and mode."""
    host.remove_drafts(path)
    if read(host, path) != text:
        status = os.stat(host.path(path))
        host.write_file(path, text.encode("utf-8", "surrogateescape"), stat.S_IMODE(status.st_mode))
        with contextlib.suppress(PermissionError):
            os.chown(host.path(path), status.st_uid, status.st_gid)


def _end_of_filter_table(lines: list[str]) -> int | None:
    """The last `*filter` section is the one that counts."""
    end, table = None, ""
    for number, line in enumerate(map(str.strip, lines)):
        if line.startswith("*"):
            table = line
        elif line == "COMMIT" and table == "*filter":
            end = number
    return end
