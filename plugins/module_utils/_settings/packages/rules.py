"""Which transactions are refused: all but those that only add plain files beside what the node has."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Iterable, Sequence

from ..._base.host import Host
from .manager import Package, PackageDatabase, PackagePlan, names_of

_VERBS_PACKAGE = re.compile(r"rdma-core|ibverbs-|libibverbs|librdmacm|libibumad|libmlx\d")
_VERBS_LIBRARIES = ("libibverbs1", "libibverbs")
# Such as 41mlnx1-OFED.4.1 and 2307mlnx47. A number made of year and month is NVIDIA's even without its mark.
_VENDORS_VERSION = re.compile(r"mlnx|ofed|doca|^(\d+:)?\d{4}\.", re.IGNORECASE)
_ACTS_ON_THE_NODE = re.compile(
    r"(/usr)?/(etc|lib)/(udev/rules\.d|systemd/system|(rc\.d/)?init\.d|modprobe\.d|modules[^/]*)/."
)
_PROGRAM_OR_LIBRARY = re.compile(r"(/usr)?/(s?bin|lib|lib64)/")
_BY_HAND = "Install it yourself when that suits the node, and run again"


@dataclass
class VerbsStack:
    """Whose verbs libraries the node has."""

    is_vendors: bool | None = None  # None on a node that has none yet
    is_unpackaged: bool = False


def is_vendors(package: Package) -> bool:
    return bool(_VENDORS_VERSION.search(package.version))


def verbs_library(database: PackageDatabase) -> Package | None:
    return next(filter(None, map(database.find, _VERBS_LIBRARIES)), None)


def stack_of(host: Host, database: PackageDatabase, has_library: bool) -> VerbsStack:
    library = verbs_library(database)
    if library:  # The vendor's kernel driver can be installed alone, under the distribution's libraries.
        return VerbsStack(is_vendors(library))
    return VerbsStack(True if host.which("ofed_info") else None, has_library)


def objection_to_plan(plan: PackagePlan, stack: VerbsStack) -> str | None:
    verbs = [package for package in plan.adds if _VERBS_PACKAGE.match(package.name)]
    strangers = ", ".join(names_of(it for it in verbs if stack.is_vendors not in (None, is_vendors(it))))
    touched = ", ".join(sorted(set(plan.touches)))
    if strangers or (touched and stack.is_vendors):
        harm = f"upgrade, replace or remove {touched}" if touched else f"add {strangers} from another source"
        if stack.is_vendors:
            return (
                f"that would {harm}, on a node with a vendor's OFED or DOCA. Install it from the vendor's bundle or "
                "repository, in the version that the node has"
            )
        if not touched:
            return f"that would add a vendor's {strangers} to the distribution's verbs libraries. {_BY_HAND}"
    if touched:
        return (
            f"that would upgrade, downgrade, replace or remove {touched}. Update the node first, or install it yourself"
        )
    if verbs and stack.is_unpackaged:
        return (
            f"that would add {', '.join(names_of(verbs))} beside a libibverbs that no package installed. Build it "
            "against that one, and name the folder of ib_write_bw in readiness_tool_paths"
        )
    if "rdma-core" in names_of(plan.adds):
        return f"that would add rdma-core, whose udev rules load modules and can rename the RDMA devices. {_BY_HAND}"
    return None


def objection_to_files(host: Host, paths: Sequence[str], may_overwrite: bool) -> str | None:
    active = [path for path in paths if _ACTS_ON_THE_NODE.match(path)]
    if active:
        return (
            f"that would add {_some(active)}, which could start a service, reload systemd or change devices. {_BY_HAND}"
        )
    taken = [path for path in paths if _PROGRAM_OR_LIBRARY.match(path) and host.exists(path) and not host.is_dir(path)]
    if taken and not may_overwrite:
        return f"that would overwrite {_some(taken)}. Remove what put that there, or complete it in the same way"
    return None


def _some(paths: Iterable[str]) -> str:
    first, *others = sorted(paths)
    return f"{first} and {len(others)} more" if others else first
