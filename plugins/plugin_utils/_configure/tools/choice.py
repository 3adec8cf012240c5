"""Which toolkit fits a machine, and which one a pool gets."""

from __future__ import annotations

from collections.abc import Sequence

from ....module_utils._base.text import version_key
from ....module_utils._probes.toolkit import CPU
from ....module_utils._vendors.registry import VENDORS as NODE_VENDORS
from ..._model.toolkit_builds import CPU_BUILDS, Build
from ..._vendors.registry import VENDORS
from .archive import Archive
from .survey import MachineTraits

AUTO = "auto"
BUILDS = (*(build for vendor in VENDORS.values() for build in vendor.toolkits), *CPU_BUILDS)
_OWN = "name a packed environment of your own in readiness_tools_archive"


def misfit(build: Build, machine: MachineTraits) -> str | None:
    if build.architecture != machine.architecture:
        return f"is for {build.architecture}, and the node is {machine.architecture}"
    if version_key(machine.glibc or "0") < version_key(build.glibc):
        return f"needs glibc {build.glibc}, and the node has {machine.glibc or 'another C library'}"
    if build.vendor is None:
        return None
    if build.vendor != machine.vendor:
        return f"is not for {_label(machine)}"
    chips = VENDORS[build.vendor].lacks_code_for(build, machine.chip) if machine.chip else None
    if chips:
        return f"has no code for {chips}"
    if version_key(machine.driver or "0") < version_key(build.driver or "0"):
        return f"needs driver {build.driver}, and the node has {machine.driver or 'none loaded'}"
    return None


def archive_misfit(archive: Archive, machine: MachineTraits) -> str | None:
    if archive.build:
        return misfit(archive.build, machine)
    is_foreign = archive.architecture not in (None, machine.architecture)
    return f"is for {archive.architecture}, and the node is {machine.architecture}" if is_foreign else None


def for_pool(variant: str, machines: Sequence[MachineTraits], placed: Sequence[Build] = ()) -> Build | None:
    """Ranks need one NCCL, so a pool gets one build: the most preferred of those that fit the most of its nodes.

    One that the nodes have stays if it fits as well, since the rest of the pool may be left out of this run.
    """
    fitting = {it: sum(misfit(it, one) is None for one in machines) for it in _candidates(variant, machines[0])}
    best = max(fitting, key=lambda it: (fitting[it], placed.count(it)), default=None)
    return best if best and fitting[best] else None


def why_none_fits(variant: str, machine: MachineTraits, of_pool: Build | None) -> str:
    if of_pool:
        return f"its pool gets the toolkit {of_pool.variant}, which {misfit(of_pool, machine)}"
    reasons = [f"{build.variant} {misfit(build, machine)}" for build in _candidates(variant, machine)]
    if not reasons:
        wanted = "toolkit" if variant == AUTO else variant
        return f"no {wanted} is packaged for {_label(machine)} on {machine.architecture}; {_OWN}"
    other = "" if variant == AUTO else "leave readiness_tools_variant out, "
    return f"no toolkit fits: {'; '.join(reasons)}. Update the node, {other}or {_OWN}"


def named(variant: str, architecture: str) -> Build | None:
    return next((it for it in BUILDS if (it.variant, it.architecture) == (variant, architecture)), None)


def _candidates(variant: str, machine: MachineTraits) -> list[Build]:
    """`cuda12` also stands for a `cuda12.8`, where the driver allows it or the chips need it."""
    builds = [build for build in BUILDS if build.architecture == machine.architecture]
    if variant == AUTO:
        return [build for build in builds if build.variant != CPU and build.vendor == machine.vendor]
    return [build for build in builds if variant in (build.variant, build.variant.partition(".")[0])]


def _label(machine: MachineTraits) -> str:
    return f"{NODE_VENDORS[machine.vendor].label} accelerators" if machine.vendor else "a node without accelerators"
