"""Services that set the CPU governor themselves, and so would undo ours."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._base import paths
from .._base.host import Host
from .._base.text import find
from .processes import is_enabled

ONDEMAND = "ondemand.service"
# These start after the boot is complete, or keep on adjusting, so our unit cannot have the last word.
_DAEMONS = ("power-profiles-daemon.service", "tlp.service", "auto-cpufreq.service")
_TUNED_PROFILES = ("/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned")
_MOST_INCLUDES = 8


@dataclass
class Rival:
    unit: str
    effect: str


def probe(host: Host) -> list[Rival]:
    rivals = [Rival(unit, "manages CPU power") for unit in _DAEMONS if is_enabled(host, unit)]
    if is_enabled(host, ONDEMAND) and not host.exists(paths.drop_in(ONDEMAND)):
        rivals.append(Rival(ONDEMAND, "sets ondemand or powersave at each boot"))
    if is_enabled(host, "tuned.service"):
        profiles = host.read("/etc/tuned/active_profile") or ""
        governor = _tuned_governor(host, profiles, _MOST_INCLUDES)
        if governor and governor != "performance":
            rivals.append(Rival("tuned.service", f"sets {governor}, from its profile {profiles}"))
    return rivals


def _tuned_governor(host: Host, profiles: str, includes_left: int) -> str | None:
    """The governor that the profiles set. A later one overrides an earlier one, and each those that it includes."""
    for profile in reversed(re.findall(r"[\w.-]+", profiles)) if includes_left else ():
        texts = (host.read(f"{folder}/{profile}/tuned.conf") for folder in _TUNED_PROFILES)
        text = next(filter(None, texts), "")
        governor = _option(text, "governor") or _tuned_governor(host, _option(text, "include"), includes_left - 1)
        if governor:
            return governor.partition("|")[0].strip()
    return None


def _option(text: str, name: str) -> str:
    return (find(rf"^[ \t]*{name}[ \t]*=[ \t]*(.*)$", text, re.MULTILINE) or "").strip()
