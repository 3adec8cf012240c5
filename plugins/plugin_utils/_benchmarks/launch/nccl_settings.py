"""The site's own NCCL settings, against the hardware."""

from __future__ import annotations

from collections.abc import Iterator

from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import node_check
from ..._model.run import Node
from . import environment


@node_check(
    "nccl.gid_index",
    title="NCCL can find each RoCE rail's GID",
    reads="/etc/nccl.conf, readiness_nccl_env and /sys/class/infiniband/*/ports/*/gids",
    rule="Warns if NCCL_IB_GID_INDEX is pinned to a slot that holds no routable RoCE v2 GID on some rail; the "
    "benchmarks and nccl.env then go without that pin. Also warns if the NCCL of the host, an image or a wheel is "
    "older than 2.21, which cannot find the slot by itself, and the rails have no slot in common.",
)
def gid_index(check: Check, node: Node) -> Iterator[Finding]:
    rails, pin = environment.roce_rails(node), environment.gid_pin(node)
    missed = environment.rails_missed_by_pin(node)
    for rail in missed:
        remedy = Remedy("configure", f"remove the {environment.GID_VARIABLE} pin; NCCL 2.21 and later need none.")
        yield check.warned(f"pinned to index {pin}", f"index {rail.gid_index}", remedy, component=rail.name)
    if rails and not missed:
        is_found = pin or not environment.has_old_nccl(node) or environment.common_gid_index(node) is not None
        indexes = ", ".join(sorted({str(rail.gid_index) for rail in rails}))
        remedy = Remedy("configure", "use NCCL 2.21 or later, which finds the index of each port, in images too.")
        yield check.advised(bool(is_found), f"index {indexes}", "an index that NCCL finds on every rail", remedy)
