"""The software that really runs on a node: the host's, an image's or a wheel's."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from ...module_utils._benchmarks.framework.runner import FRAMEWORKS
from ...module_utils._probes.collective_software import NCCL, PLUGIN
from .launchers import named_launcher
from .pythons import names_python, toolkit_of
from .run import Node

TORCH_NCCL = "NCCL under PyTorch"  # as it ran, which a library path can make another than the wheel's


def of_framework(library: str, framework: str) -> str:
    return f"{library} of {framework}"


def seen_on(node: Node) -> dict[str, str]:
    """The versions that the runs on the node have shown, by a name for people."""
    return node.measurements.software


def note(node: Node, versions: Mapping[str, str | None]) -> dict[str, str]:
    """Record versions that a run has shown, and return those that are new."""
    seen = seen_on(node)
    news = {subject: version for subject, version in versions.items() if version and seen.get(subject) != version}
    seen.update(news)
    return news


def benchmarks_in_image(node: Node) -> bool:
    named = named_launcher(node)
    return named.benchmarks_in_image if named else bool(node.options.container_image or node.options.container_archive)


def uses_host_benchmark(node: Node) -> bool:
    named = named_launcher(node)
    has_python = names_python(node) or toolkit_of(node) is not None
    in_python = named.runs_team_python if named else has_python and not node.facts.tools.collectives
    return not (in_python or benchmarks_in_image(node))


def uses_host_libraries(node: Node) -> bool:
    """False where both the benchmarks and the team's framework are in images."""
    return uses_host_benchmark(node) or not node.options.framework_image


def plugin_files(settings: Mapping[str, str]) -> list[str]:
    """The names that NCCL tries for its network plugin, after its src/plugin/plugin_open.cc."""
    named = settings.get("NCCL_NET_PLUGIN")
    if not named:
        return ["libnccl-net.so", "librccl-net.so"]
    return [file for name in named.split(",") for file in (posixpath.basename(name), f"libnccl-net-{name}.so")]


def on_the_host(node: Node, settings: Mapping[str, str]) -> dict[str, str | None]:
    """What a collective would load from the host, under the site's `settings`."""
    tools, toolkit = node.facts.tools, toolkit_of(node)
    versions: dict[str, str | None] = {"toolkit": toolkit.label} if toolkit else {}
    software = tools.collective_software
    if software and node.networks.rails and uses_host_libraries(node):
        plugin = next((software.plugins[file] for file in plugin_files(settings) if file in software.plugins), None)
        # A path may lead outside the library path, where no plugin was looked for.
        versions[PLUGIN] = None if "/" in settings.get("NCCL_NET_PLUGIN", "") else "none"
        versions.update({**(plugin or {}), **software.verbs})
    if not uses_host_benchmark(node):
        return {**versions, NCCL: None}
    if tools.collectives and tools.mpirun and tools.mpirun.flavour:
        versions["MPI"] = f"{tools.mpirun.flavour} {tools.mpirun.version}"
    return {**versions, **(software.versions if software else {})}


def nccl_releases(node: Node) -> list[str | None]:
    """The release of every NCCL that the benchmarks or the team's jobs run. None for one that is not yet known."""
    seen = seen_on(node)
    releases: list[str | None] = [version for subject, version in seen.items() if subject.startswith(NCCL)]
    if uses_host_benchmark(node) and node.facts.tools.nccl_version:
        releases.append(node.facts.tools.nccl_version)
    if benchmarks_in_image(node):
        releases.append(seen.get(NCCL))
    if names_python(node):
        releases += [seen.get(of_framework(NCCL, name)) for name in FRAMEWORKS if name in seen] or [None]
    if (toolkit := toolkit_of(node)) and not toolkit.is_for_cpu:
        releases.append(toolkit.nccl or seen.get(TORCH_NCCL))
    return releases
