"""The versions of the Ascend driver and of CANN, from the files that their installers leave."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._base.host import Host
from ..._base.text import ParseError, clean

PREFIX = "/usr/local/Ascend"
TOOL_FOLDERS = (f"{PREFIX}/driver/tools",)
HOMES = (f"{PREFIX}/cann", f"{PREFIX}/ascend-toolkit/latest", f"{PREFIX}/nnae/latest")


@dataclass
class Cann:
    path: str
    version: str | None
    setup_script: str | None


def parse_info(text: str) -> dict[str, str]:
    """`version.info` or `*_install.info`, with the keys in lower case."""
    fields = {key.lower(): value for key, value in re.findall(r"^(\w+)=(\S*)", clean(text), re.MULTILINE)}
    if not fields.get("version"):
        raise ParseError("the file names no version")
    return fields


def parse_version_cfg(text: str) -> tuple[str, str]:
    """The release and the internal version."""
    match = re.search(r"^(?:toolkit|runtime)_running_version=\[([^:\]\s]+):([^\]\s]+)\]", clean(text), re.MULTILINE)
    if match is None:
        raise ParseError("version.cfg names no running version")
    return match.group(2), match.group(1)


def driver_version(host: Host) -> str | None:
    return _version(host, f"{PREFIX}/driver/version.info")


def find(host: Host) -> Cann | None:
    home = next(filter(host.is_dir, HOMES), None)
    if home is None:
        return None
    files = [*host.glob(f"{home}/*-linux/ascend_*_install.info"), *host.glob(f"{home}/ascend_*_install.info")]
    versions = (_version(host, path) for path in (*files, f"{home}/version.cfg"))
    scripts = (f"{home}/set_env.sh", f"{home.rpartition('/')[0]}/set_env.sh")
    return Cann(home, next(filter(None, versions), None), next(filter(host.exists, scripts), None))


def _version(host: Host, path: str) -> str | None:
    text = host.read(path) or ""
    try:
        return parse_version_cfg(text)[0] if path.endswith(".cfg") else parse_info(text)["version"]
    except ParseError:
        return None
