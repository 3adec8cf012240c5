"""How a node's GPUs reach each other: NVLinks, the switch fabric and peer access."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._base.problem import problem_with
from ....module_utils._base.text import version_key
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ....module_utils._vendors.nvidia.smi_nvlink import CORRECTED_COUNTERS, FAILED_RECOVERIES, GpuNvlinks
from ....module_utils._vendors.nvidia.smi_xml import NvidiaGpu
from ..._model.error_counts import CORRECTED, CORRECTED_RULE, FATAL, SERIOUS, Tally, count_check
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import pool_check, usual_or_greatest, usual_value, vendor_check
from ..._model.run import Node

_NVLINK_STATUS = "nvidia-smi nvlink -s"
# By PCI device id, for GPUs on a switch: A100, A800, H100, H800, H200, H20, B200, GB200, B300, GB300.
_LINKS_TO_SWITCHES = {
    **dict.fromkeys(("20b0", "20b2"), 12),
    **dict.fromkeys(("20f3", "2324"), 8),
    **dict.fromkeys(("2330", "2335", "2329", "2901", "2941", "3182", "31c2"), 18),
}
# From here on Fabric Manager has versions of its own. It ends at once on a driver that it does not fit.
_FIRST_DRIVER_WITH_FREE_MANAGER = (620,)
_COUNTER_CEILING = 65535
_RESEAT = Remedy(
    "reseat", "power-cycle the node; if the errors return, have the GPU, its bridge or its board reseated or replaced."
)
_GRAVITIES = {FAILED_RECOVERIES: FATAL, **dict.fromkeys(CORRECTED_COUNTERS, CORRECTED)}
_RETRAIN = Remedy("reset", "drain and power-cycle the node; if it stays so, have the GPU or its board replaced.")


def _nvidia(nodes: list[Node]) -> list[tuple[Node, NvidiaFacts]]:
    return [(node, node.facts.gpu) for node in nodes if isinstance(node.facts.gpu, NvidiaFacts)]


def _has_local_switches(node: Node, gpu: NvidiaFacts) -> bool:
    """Whether it has NVSwitches. Those of a B200 board are not on PCI, but the adapter that manages them is."""
    return gpu.nvswitch_count > 0 or any(port.manages_nvswitch for port in node.facts.rdma.ports)


@pool_check(
    "gpu.nvlink_count",
    title="Every NVLink is up",
    reads=_NVLINK_STATUS,
    rule="Fails below `readiness_expect.nvlink_count`, or else below the model's count on a switch board, or else "
    "below most GPUs in the pool. Links that are inactive on every GPU alike, and GPUs without a bridge, "
    "are by design.",
)
def nvlink_count(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    listed = [links for _node, gpu in _nvidia(nodes) for links in gpu.nvlinks or ()]
    usual = int(usual_or_greatest(len(links.rates_gbytes_s) for links in listed if links.rates_gbytes_s) or 0)
    is_bridged = {
        name: usual_value(bool(links.rates_gbytes_s) for links in listed if links.name == name)
        for name in {links.name for links in listed}
    }
    for node, gpu in _nvidia(nodes):
        problem, by_name = problem_with("nvlinks", gpu.problems), {links.name: links for links in gpu.nvlinks or ()}
        if problem and len(gpu.devices) > 1:
            yield node, check.unreadable(problem)
            continue
        for device in gpu.devices:
            links = by_name.get(device.name)
            has_links = bool(is_bridged.get(device.name) or (links and links.rates_gbytes_s))
            expected = _declared_links(node, gpu, device) or (usual if has_links else 0) or _mapped_links(gpu, device)
            yield node, _judge_links(check, device, links, expected)


def _declared_links(node: Node, gpu: NvidiaFacts, device: NvidiaGpu) -> int | None:
    is_switched = len(gpu.devices) > 1 and (_has_local_switches(node, gpu) or device.is_switch_connected)
    declared = node.options.expect.nvlink_count
    return declared or (_LINKS_TO_SWITCHES.get(device.pci_device_id or "") if is_switched else None)


def _mapped_links(gpu: NvidiaFacts, device: NvidiaGpu) -> int:
    """What the topology shows, since an empty NVLink status looks like that of a GPU without links."""
    paths = gpu.topology.links.get(device.name, {}).values() if gpu.topology else ()
    return max((int(path[2:]) for path in paths if path.startswith("NV")), default=0)


def _judge_links(check: Check, device: NvidiaGpu, links: GpuNvlinks | None, expected: int) -> Finding:
    if not expected or device.mig_enabled:
        return check.not_applicable("the GPU uses no NVLink", component=device.name)
    active = len(links.rates_gbytes_s) if links else 0
    if links is None or (active < expected and not links.inactive and not links.all_inactive):
        advice = "reboot the node. If this model has fewer links, set readiness_expect.nvlink_count."
        observed = f"the output lists {active} of {expected} links, none as inactive"
        return check.unknown(observed, Remedy("reset", advice), component=device.name)
    return check.required(active >= expected, active, expected, _RETRAIN, component=device.name)


@pool_check(
    "gpu.nvlink_speed",
    title="NVLinks run at full speed",
    reads=_NVLINK_STATUS,
    rule="Fails for a link more than 10% slower than most links in the pool; drivers differ by 6% in what they print.",
)
def nvlink_speed(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    listed = [(node, links) for node, gpu in _nvidia(nodes) for links in gpu.nvlinks or () if links.rates_gbytes_s]
    usual = usual_or_greatest(rate for _node, links in listed for rate in links.rates_gbytes_s) or 0
    for node, links in listed:
        slowest = min(links.rates_gbytes_s)
        rates = f"{slowest:g} GB/s", f"{usual:g} GB/s"
        yield node, check.required(slowest >= 0.9 * usual, *rates, _RETRAIN, component=links.name)


@vendor_check(
    NvidiaFacts,
    "gpu.fabric_manager",
    title="Fabric Manager runs, and fits the driver",
    reads="/proc and nv-fabricmanager --version",
    rule="Only where the node has NVSwitches. Fails if it does not run or, before driver 620, if its full version is "
    "not the driver's. Warns if unattended upgrades could separate the two, and if a B200 or B300 board lacks its "
    "NVLink Subnet Manager. Unknown if it is installed and gives no version.",
)
def fabric_manager(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    manager, driver = gpu.fabric_manager, gpu.driver_version or gpu.kernel_module.version
    must_be_equal = manager.version and driver and version_key(driver) < _FIRST_DRIVER_WITH_FREE_MANAGER
    reboot = Remedy("reset", "drain the node, enable nvidia-fabricmanager and reboot; a restart alone breaks NCCL.")
    if not _has_local_switches(node, gpu):
        yield check.not_applicable("the node has no NVSwitch")
    elif must_be_equal and manager.version != driver:
        remedy = Remedy("configure", "install the version that equals the driver's, hold both packages, and reboot.")
        yield check.failed(f"version {manager.version}", f"version {driver}", remedy)
    elif not manager.is_running:
        yield check.failed("not running", "running", reboot)
    elif problem := problem_with("fabric_manager", gpu.problems):
        yield check.unreadable(problem)
    elif not gpu.nvswitch_count and gpu.has_subnet_manager is False:
        yield check.warned("nvlsm is not running", "running", reboot)
    elif manager.version and node.facts.software.has_unattended_upgrades:
        remedy = Remedy("configure", "turn unattended upgrades off, or hold the NVIDIA packages and waive this.")
        yield check.warned("unattended upgrades are on", "a version that stays the driver's", remedy)
    else:
        yield check.passed("running", "running")


@vendor_check(
    NvidiaFacts,
    "gpu.peer_access",
    title="GPUs can read each other's memory",
    reads="nvidia-smi topo -m and topo -p2p r",
    rule="Fails without peer access between GPUs that NVLink joins. Over PCIe it warns where the chipset or a setting "
    "prevents it, and does not apply to GPUs or guests that never offer it.",
)
def peer_access(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    problem = problem_with("peer_access", gpu.problems) or problem_with("topology", gpu.problems)
    if len(gpu.devices) < 2 or any(device.mig_enabled for device in gpu.devices):
        return
    if problem:
        yield check.unreadable(problem)
    if problem or gpu.peer_access is None or gpu.topology is None:
        return
    refused = {
        (name, peer): status
        for name, row in gpu.peer_access.items()
        for peer, status in row.items()
        if status not in ("OK", "X")
    }
    linked = {
        pair: it for pair, it in refused.items() if gpu.topology.links.get(pair[0], {}).get(pair[1], "")[:2] == "NV"
    }
    if not refused:
        yield check.passed("OK", "OK")
    elif not linked and (node.facts.host.is_virtual_machine or set(refused.values()) == {"GNS"}):
        yield check.not_applicable("these GPUs do not offer peer access")
    else:
        yield _refusal(check, linked or refused, over_nvlink=bool(linked))


def _refusal(check: Check, refused: dict[tuple[str, str], str], over_nvlink: bool) -> Finding:
    remedy = Remedy("configure", "look for driver options that turn peer access off, and at ACS and the IOMMU.")
    observed = f"{', '.join(sorted(set(refused.values())))} for {len({frozenset(pair) for pair in refused})} pairs"
    culprit = usual_value(name for pair in refused for name in pair)
    return check.finding("fail" if over_nvlink else "warn", observed, "OK", remedy, culprit)


@count_check(
    "gpu.nvlink_errors",
    title="No NVLink has counted errors",
    reads="nvidia-smi nvlink -e",
    rule="Fails on a link that could not recover. A recovery, or a packet that was lost or damaged, warns, and fails "
    f"under load. {CORRECTED_RULE} Raw errors, which every healthy link has before its error correction, do not count. "
    f"Unknown while a counter is stuck at {_COUNTER_CEILING:,}, where it can show no growth.",
)
def nvlink_errors(check: Check, node: Node) -> Iterator[Tally | Finding]:
    gpu = node.facts.gpu
    if not isinstance(gpu, NvidiaFacts):
        yield check.not_applicable("the accelerators have no NVLink")
    elif problem := problem_with("nvlink_errors", gpu.problems):
        yield check.unreadable(problem)
    elif gpu.nvlink_errors is None:
        yield check.not_applicable("no NVLink is up, or the driver counts no errors")
    else:
        identities = {device.name: device.pci_address for device in gpu.devices}
        for error in gpu.nvlink_errors:
            what, gravity = f"{error.counter} on link {error.link}", _GRAVITIES.get(error.counter, SERIOUS)
            if error.count == _COUNTER_CEILING:
                yield check.unknown(f"{what} are stuck at {_COUNTER_CEILING}", _RESEAT, component=error.gpu)
            else:
                key = (identities.get(error.gpu), error.link, error.counter)
                yield Tally(key, error.gpu, what, error.count, gravity, _RESEAT)
