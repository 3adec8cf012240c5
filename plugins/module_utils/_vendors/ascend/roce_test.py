"""`ib_write_bw` between two NPUs' own ports. `hccn_tool` runs it on the device, where it outlives its caller."""

from __future__ import annotations

from ..._host import Host
from ..._rdma.plan import Plan, Rail, Tool
from . import ports

# HCCL's own, for which a site's switches are set up.
_DEFAULT_TRAFFIC_CLASS = 132


def _roce_test(host: Host, plan: Plan, rail: Rail, *arguments: object) -> list[str]:
    tool, *rest = ports.command(host, ports.index_of(rail.device), "-roce_test", *map(str, arguments))
    return [plan.executable or tool, *rest]


def _command(host: Host, plan: Plan, rail: Rail, tcp_port: int, server: str | None) -> list[str]:
    traffic_class = _DEFAULT_TRAFFIC_CLASS if plan.traffic_class is None else plan.traffic_class
    options = {"-s": plan.message_bytes, "-D": plan.duration_s, "-p": tcp_port, "-tclass": traffic_class}
    words = [word for option in {**options, "address": server}.items() if option[1] is not None for word in option]
    return _roce_test(host, plan, rail, "ib_write_bw", *words, "-tcp")


ROCE_TEST = Tool(_command, reset=lambda host, plan, rail: _roce_test(host, plan, rail, "reset"))
