"""Looks for perftest in the site's images, on the nodes that have none of their own."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from ....module_utils._benchmarks.collective.image import LOAD_S
from ....module_utils._benchmarks.rdma.in_image import ImageContents
from ..._base.deserialize import load
from ..._model import images
from ..._model.calls import Answered, Call
from ..._model.evidence import proofs
from ..._model.finding import Finding, LoadTest, Remedy
from ..._model.launchers import Obstacle
from ..._model.run import Node, Run
from ..load_test import send_load
from .rail_findings import BANDWIDTH

INSPECT = Call("rdma_bandwidth", partial(load, ImageContents), "rdma_image")

_GET_PERFTEST = (
    "run cluster_tools.yml, which installs perftest on the node, or name an image with a working ib_write_bw in "
    "readiness_container_image."
)


def take_answers(run: Run) -> None:
    for node in run.accelerator_nodes:
        answer, search = node.receive(INSPECT), node.state(images.PerftestSearch)
        if answer is None:
            continue
        contents = answer.value if isinstance(answer, Answered) else ImageContents(reason=answer.reason)
        search.found = contents.perftest
        if not contents.perftest:
            search.misses.append(f"{search.asked[-1].image}: {contents.reason}")


def ask(run: Run, nodes: Iterable[Node]) -> bool:
    """Have each node look into its next image. Returns whether any does."""
    asked = False
    for node in nodes:
        image = images.next_image_for_perftest(node) if node.networks.has_testable_rails else None
        if image:
            node.under_test, asked = LoadTest(proofs.RAILS), True
            node.state(images.PerftestSearch).asked.append(image)
            arguments = {"container": images.as_option(image), "user": node.options.launcher_user}
            send_load(run, node, INSPECT, {"state": "inspected", "session": f"{run.id}-image", **arguments}, 2 * LOAD_S)
    return asked


def explain(node: Node, obstacle: Obstacle) -> list[Finding]:
    """The finding for an obstacle that only an image has shown, and that `benchmark.tools` therefore did not report."""
    search = node.state(images.PerftestSearch)
    if search.found:
        remedy = Remedy("configure", f"{obstacle.advice}.")
        return [BANDWIDTH.unknown(f"with {search.asked[-1].image}: {obstacle.reason}", remedy)]
    seen = f"the node has no ib_write_bw; {'; '.join(search.misses)}"
    return [BANDWIDTH.unknown(seen, Remedy("configure", _GET_PERFTEST))] if search.asked else []
