"""The checks of the collectives, and the findings that a run's outcome gives."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ....module_utils._parsers.nccl_log import HostLog
from ..._base.node_ranges import compress
from ..._model import efa
from ..._model.finding import Check, Finding, LoadTest, Remedy
from ..._model.marks import DERIVED_SHARE, DOUBTFUL_SHARE, FAR_BELOW_PERCENT, Standard
from ..._model.measurements import CollectiveResult
from ..._model.run import Node, Run
from ..._vendors.registry import vendor_of
from ..launch.requests import LaunchResult
from ..related_warnings import related
from .validity import Flaw, Validity

_RETRIES_EXCEEDED = re.compile(r"(status=(\w+\()?|with error )12\b")  # as NCCL has worded it over the years
_THROUGH_DMA_FUNCTION = "_dma"  # after the name of an adapter
_READS = "all_reduce_perf or its like, at the largest message"
MARKS_RULE = (
    f"A miss of a published or user's pass mark fails. A result warns under {DERIVED_SHARE:.0%} of a derived "
    f"reference figure, is unknown under {DOUBTFUL_SHARE:.0%}, and fails under half of it or more than "
    f"{FAR_BELOW_PERCENT:g}% below the peers."
)


def _check(name: str, title: str, rule: str, reads: str = _READS, waivable: bool = True) -> Check:
    return Check(f"benchmark.{name}", title, reads, rule, waivable, needs_load=True)


WITHIN_NODE = _check("node_collective", "All-reduce within the node is fast", f"{MARKS_RULE} A hang or crash fails.")
IN_PAIRS = _check(
    "pair_collective",
    "A ring with a partner is fast",
    f"{MARKS_RULE} A node fails only after missing with two partners that are good.",
)
IN_DOMAIN = _check(
    "domain_collective",
    "All-reduce within a domain is fast",
    f"{MARKS_RULE} After a failure, halves of the domain are run until one node is left. If no part of it does better, "
    "all its nodes fail.",
)
DOMAIN_TRANSPORT = _check(
    "domain_transport",
    "Collectives use the accelerators' own links between the nodes of a domain",
    "Fails if the library takes the network instead, even if the run ends well.",
    "the NCCL log",
)
IN_POOL = _check(
    "pool_collective",
    "Collectives over the whole pool are fast",
    "As for pairs. After a failure, halves are run until one node is left, or a group that only fails together.",
)
WRONG_VALUES = _check(
    "wrong_values",
    "Collectives return the right values",
    "Any wrong value fails, whatever a retry gives. If it cannot be narrowed to one node, the smallest group fails.",
    "the benchmark's own validation, repeated",
    waivable=False,
)
TRANSPORT = _check(
    "transport",
    "Collectives use RDMA",
    "Fails if a rank of a node with rails falls back to TCP sockets, even if the run ends well. On EFA, each "
    "node must have selected libfabric's provider `efa`.",
    "the NCCL log",
)
COMMUNICATOR = _check(
    "communicator",
    "All ranks ran as one job",
    "Fails on other ranks or hosts than were started, a split into groups, a build without MPI, or a forced ring "
    "that beats the wire rate.",
    "the benchmark's list of ranks",
)
GPUDIRECT = _check(
    "gpudirect",
    "Collectives use GPUDirect RDMA",
    "Warns if no network channel of the node uses it, or if an adapter's Data Direct goes unused. On EFA, fails "
    "without it.",
    "the NCCL log",
)
NIC_CHOICE = _check(
    "nic_choice",
    "Collectives use every rail",
    "Shows the adapter that NCCL chose for each GPU, and warns if a rail went unused.",
    "the NCCL log",
)

FOR_FLAW = {
    Flaw.WRONG_VALUES: (
        WRONG_VALUES,
        "no wrong value",
        Remedy("return", "the node corrupts data. Keep jobs off it, and run the vendor's field diagnostic."),
    ),
    Flaw.SOCKETS: (
        TRANSPORT,
        "RDMA",
        Remedy(
            "configure",
            "install libibverbs and the adapter's provider where the job runs: in its image, or on the host, as "
            "cluster_tools.yml does. Check NCCL_IB_DISABLE, NCCL_NET and NCCL_IB_HCA. EFA needs libfabric and the "
            "aws-ofi-nccl plug-in on the library path there, and no other FI_PROVIDER than efa.",
        ),
    ),
    Flaw.COMMUNICATOR: (
        COMMUNICATOR,
        "one communicator over all ranks",
        Remedy(
            "configure",
            "build the benchmark with MPI=1 against the MPI that launches it, and leave NCCL_TESTS_SPLIT_MASK unset.",
        ),
    ),
}
_DOUBTFUL_MARK = Remedy(
    "configure",
    "this is far under what the hardware should give. Look for a cause that the nodes share, such as ACS, the IOMMU or "
    "NCCL's settings. If the vendor confirms the figure, set it in readiness_pass_marks.",
)
_NOT_STARTED = Remedy("configure", "make the command run by hand; readiness_library_paths adds missing libraries.")
_TOOLKIT_NOT_STARTED = Remedy(
    "configure",
    f"{_NOT_STARTED.advice} If it is the toolkit's Python that does not start, run cluster_tools.yml again.",
)


@dataclass
class CollectiveOutcome:
    """A run that took place, and whether it is valid."""

    result: LaunchResult
    validity: Validity
    test: LoadTest
    is_quiet: bool  # whether few other groups ran beside it
    across_domains: bool = False

    @property
    def test_in_group(self) -> LoadTest:
        return replace(self.test, nodes=len(self.nodes), across_domains=self.across_domains)

    @property
    def nodes(self) -> list[str]:
        return self.result.request.nodes

    @property
    def flaw(self) -> Flaw | None:
        return self.validity.defect.flaw if self.validity.defect else None

    @property
    def figure(self) -> float:
        """The bus bandwidth of the slowest repeat, or zero for a run with a defect."""
        return 0.0 if self.validity.defect else min(self.validity.figures)

    def shown(self, standard: Standard) -> str:
        return self.validity.defect.seen if self.validity.defect else standard.shown(self.figure)

    def as_measurement(self, standard: Standard, operation: str) -> CollectiveResult:
        minimum = standard.mark.minimum if standard.mark else None
        ranks, command, program = self.result.expected_ranks, self.result.command, self.result.program
        basis, curve = standard.mark.basis if standard.mark else None, self.validity.curve
        return CollectiveResult(
            operation, len(self.nodes), ranks, self.figure or None, minimum, curve, command, program, basis
        )

    def finding(
        self,
        check: Check,
        node: Node,
        standard: Standard,
        if_slow: Remedy,
        context: str = "",
        component: str | None = None,
    ) -> Finding:
        """The verdict on `node`, if it is held responsible for the run."""
        finding = self._finding(check, node, standard, if_slow, context, component)
        # What a node's own output shows would show in any group.
        is_named = self.validity.defect is not None and bool(self.validity.defect.nodes)
        finding.test = self.test if is_named else self.test_in_group
        if self.flaw not in (None, Flaw.WRONG_VALUES):
            finding.test = replace(finding.test, max_bytes=0)  # Smaller messages may be the cure for a breakdown.
        return finding

    def _finding(
        self, check: Check, node: Node, standard: Standard, if_slow: Remedy, context: str, component: str | None
    ) -> Finding:
        """The finding of `check`, or of the check that the run's flaw has to itself."""
        seen, source = self.shown(standard) + context, self.result.command
        status = standard.status(self.figure)
        if status == "fail":
            node.measurements.outputs[source] = self.result.output
        if self.flaw is None:
            remedy = _DOUBTFUL_MARK if status == "unknown" else if_slow
            return check.finding(status, seen, standard.expectation(self.figure), remedy, component, source)
        if self.flaw is Flaw.NOT_STARTED:
            remedy = _TOOLKIT_NOT_STARTED if node.facts.tools.toolkit else _NOT_STARTED
            return check.unknown(seen, remedy, component=component, source=source)
        if self.flaw is Flaw.OFF_DOMAIN and (links := vendor_of(node).domain_links):
            return DOMAIN_TRANSPORT.failed(seen, links.name, links.if_unused, source=source)
        if self.flaw in FOR_FLAW:
            own_check, expected, remedy = FOR_FLAW[self.flaw]
            return own_check.failed(seen, expected, remedy, source=source)
        return check.failed(seen, "a run to its end", self._after_breakdown(node), component=component, source=source)

    def _after_breakdown(self, node: Node) -> Remedy:
        said = "\n".join([self.result.output, *(f"WARN {line}" for line in self.result.log.warnings)])
        advice = "read the run's output and the kernel log."
        if self.flaw is Flaw.HANG:
            advice = "peer traffic hangs when an IOMMU or ACS redirects it; try NCCL_P2P_DISABLE=1 to confirm."
        elif _RETRIES_EXCEEDED.search(said):
            advice = "packets were lost (error 12); compare the MTU and the GID of both ends and of the switches."
        return vendor_of(node).explain_failure(said) or Remedy("configure", advice + related(node))


def network_findings(node: Node, outcome: CollectiveOutcome) -> Iterator[Finding]:
    """What the library's log says about how a node reached the others."""
    log, host = outcome.result.log, outcome.result.hostnames[node.name]
    chosen = next((nics for name, nics in log.nics.items() if name.partition(".")[0] == host), None)
    rails = {rail.device for rail in node.networks.rails if rail.is_hca and rail.is_active}
    if not rails or not chosen:
        return
    own = log.hosts.get(host) or HostLog()
    yield TRANSPORT.passed(", ".join(log.networks) + f", provider {own.provider}" * bool(own.provider), "RDMA")
    is_direct = host not in (name.partition(".")[0] for name in log.hosts_without_gdrdma)
    remedy = Remedy("configure", "load the peer memory module or enable DMA-BUF, and check NCCL_NET_GDR_LEVEL.")
    named = {name for names in chosen.values() for name in names}
    used = {name.removesuffix(_THROUGH_DMA_FUNCTION) for name in named}
    passed_over = [port.device for port in node.facts.rdma.ports if port.dma_address and port.device in named]
    if is_direct and passed_over:
        newer = Remedy("configure", "use NCCL 2.27 or later with a recent libmlx5, and unset NCCL_IB_DATA_DIRECT.")
        yield GPUDIRECT.warned(f"on, but {compress(passed_over)} without Data Direct", "on, with Data Direct", newer)
    else:
        # The rail test of EFA uses host memory, so nothing else proves the way to GPU memory there.
        judge = GPUDIRECT.required if efa.is_on(node) and efa.instance_type(node.facts) else GPUDIRECT.advised
        yield judge(is_direct, "on" if is_direct else "off: data is staged in host memory", "on", remedy)
    # A plugin, or adapters that the library fused, go by other names than the rails.
    unused = rails - used if used <= rails and len(node.facts.gpu.devices) >= len(rails) else set()
    seen = ", ".join(f"GPU{gpu}: {'+'.join(names)}" for gpu, names in chosen.items())
    remedy = Remedy("configure", "compare NCCL_TOPO_DUMP_FILE with the PCI tree, and correct it with NCCL_TOPO_FILE.")
    seen = f"{compress(unused)} unused; {seen}" if unused else seen
    is_short = own.provided_adapters is not None and own.provided_adapters < len(rails)
    seen = f"the plug-in found {own.provided_adapters} of {len(rails)} adapters; {seen}" if is_short else seen
    yield NIC_CHOICE.advised(not (unused or is_short), seen, "every rail in use", remedy)


def account_for_wrong_values(run: Run, outcomes: Sequence[CollectiveOutcome]) -> None:
    """Make sure that every wrong value stands against someone, and against as few nodes as the evidence allows."""
    wrong = sorted((each for each in outcomes if each.flaw is Flaw.WRONG_VALUES), key=lambda each: len(each.nodes))
    for outcome in wrong:
        nodes = [run.nodes[name] for name in outcome.nodes]
        if any(finding.check == WRONG_VALUES.id and finding.is_problem for node in nodes for finding in node.findings):
            continue
        overlapping = [set(other.nodes) for other in wrong if not set(other.nodes).isdisjoint(outcome.nodes)]
        common = set.intersection(*overlapping) or set(outcome.nodes)
        for node in (node for node in nodes if node.name in common):
            finding = outcome.finding(WRONG_VALUES, node, Standard(None), _NOT_STARTED)
            if len(common) > 1:
                finding.observed += f" among {compress(common)}, not narrowed down to one"
                finding.remedy = Remedy(
                    "rerun", "one of these nodes corrupts data; run readiness_benchmark_profile=burn_in."
                )
            node.add(finding)
