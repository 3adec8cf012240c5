"""Which of the site's images a node can run, and in what."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._benchmarks.benchmark_tools import Perftest
from ...module_utils._benchmarks.collective.options import Container
from .run import Node


@dataclass
class PerftestSearch:
    """What the images have shown on a node that has no perftest of its own. Facts cannot know it."""

    asked: list[Container] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)  # why each of those did not serve
    found: Perftest | None = None  # in the last one asked


def benchmark_image(node: Node) -> Container:
    options = node.options
    given = (options.container_image, options.container_archive, options.container_url, options.container_checksum)
    return Container(*given)


def as_option(container: Container) -> dict[str, str]:
    """The option `container` of a module."""
    return {name: value for name, value in vars(container).items() if value}


def has_engine(node: Node) -> bool:
    software = node.facts.software
    return bool(software.podman_version or (software.docker and software.docker.is_running))


def has_pyxis(node: Node) -> bool:
    slurm = node.facts.activity.slurm
    return bool(slurm and slurm.has_pyxis)


def suits_pyxis(container: Container) -> bool:
    """enroot reads a registry or a squashfs file, and nothing that `docker save` wrote."""
    return not container.url and (container.is_squashfs if container.archive else bool(container.image))


def perftest_of(node: Node) -> Perftest | None:
    return node.facts.tools.ib_write_bw or node.state(PerftestSearch).found


def perftest_image(node: Node) -> Container | None:
    """The image whose perftest the node uses."""
    search = node.state(PerftestSearch)
    return search.asked[-1] if search.found and not node.facts.tools.ib_write_bw else None


def next_image_for_perftest(node: Node) -> Container | None:
    """Where perftest may yet be found: in the benchmarks' image, and then in the training team's."""
    if perftest_of(node) or not has_engine(node) or not all(rail.is_hca for rail in node.networks.rails):
        return None
    images = (benchmark_image(node), Container(node.options.framework_image))
    asked = [image.image for image in node.state(PerftestSearch).asked]
    return next((it for it in images if it.image and it.image not in asked and not it.is_squashfs), None)
