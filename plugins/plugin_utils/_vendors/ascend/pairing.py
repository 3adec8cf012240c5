"""Which CANN release each release of MindSpore and torch_npu was published for."""

from __future__ import annotations

import re
from enum import Enum

# By CANN's release line. From mindspore-ai/docs, resource/release/release_list_en.md (July 2025), and from
# Ascend/pytorch, COMPATIBILITY.en.md (August 2026). Both omit versions that exist and work.
TABLES = {
    "mindspore": {
        "5.1.RC2": "1.8.0 1.8.1",
        "6.0.RC1": "1.9.0 2.0.0-alpha",
        "6.0.1": "1.10.0 1.10.1",
        "6.3.RC1": "2.0.0-rc1 2.0.0",
        "6.3.RC2": "2.1.0 2.1.1",
        "7.0.RC1": "2.2.0 2.2.1",
        "7.0.0": "2.2.10 2.2.11 2.2.12 2.2.13 2.2.14",
        "8.0.RC1": "2.3.0-rc1 2.3.0-rc2",
        "8.0.RC2": "2.3.0 2.3.1",
        "8.0.RC3": "2.4.0 2.4.1",
        "8.0.0": "2.4.10 2.5.0",
        "8.1.RC1": "2.6.0-rc1 2.6.0",
    },
    "torch_npu": {
        "7.0.0": "2.1.0 2.0.1.post1 1.11.0.post8",
        "8.0.RC1": "2.2.0 2.1.0.post4 1.11.0.post11",
        "8.0.RC2": "2.3.1 2.2.0.post2 2.1.0.post6 1.11.0.post14",
        "8.0.RC3": "2.4.0 2.3.1.post2 2.1.0.post8",
        "8.0.0": "2.4.0.post2 2.3.1.post4 2.1.0.post10",
        "8.1.RC1": "2.5.1 2.4.0.post4 2.3.1.post6 2.1.0.post12",
        "8.2.RC1": "2.6.0 2.5.1.post1 2.1.0.post13",
        "8.3.RC1": "2.8.0 2.7.1 2.6.0.post3 2.1.0.post17",
        "8.5.0": "2.9.0 2.8.0.post2 2.7.1.post2 2.6.0.post5",
        "9.0.0": "2.9.0.post2 2.8.0.post4 2.7.1.post4",
        "9.1.0": "2.12.0 2.11.0 2.10.0.post4 2.9.0.post6 2.7.1.post8",
    },
}


class Pairing(Enum):
    LISTED = "listed"
    CONTRADICTED = "contradicted"  # the table knows both versions, and pairs each with another
    UNLISTED = "unlisted"


def paired_cann(package: str, version: str) -> str | None:
    rows = TABLES.get(package, {}).items()
    return next((cann for cann, versions in rows if _spelling(version) in map(_spelling, versions.split())), None)


def judge(package: str, version: str, cann_version: str) -> Pairing:
    wanted = paired_cann(package, version)
    line = ".".join(cann_version.upper().split(".")[:3])  # without a build such as alpha001
    if wanted is None or line not in TABLES[package]:
        return Pairing.UNLISTED
    return Pairing.LISTED if line == wanted else Pairing.CONTRADICTED


def _spelling(version: str) -> str:
    """One spelling for 2.0.0-alpha and 2.0.0a0, for 1.10 and 1.10.0, and for a version with or without +git1234."""
    match = re.fullmatch(r"(\d+\.\d+)(\.\d+)?[-._]?(.*)", version.lower().partition("+")[0])
    if match is None:
        return version
    suffix = re.sub(r"^(alpha|a)0?$", "a0", match.group(3))
    return f"{match.group(1)}{match.group(2) or '.0'} {suffix}"
