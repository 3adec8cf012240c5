"""CANN, the frameworks on top of it, and what HCCL needs from the host."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ....module_utils._base.text import to_int
from ....module_utils._facts import NodeFacts
from ....module_utils._vendors.ascend.probe import AscendFacts
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import pool_check, usual_value, vendor_check
from ..._model.run import Node
from . import pairing

_DEFAULTS = {"HCCL_IF_BASE_PORT": 60000, "HCCL_CONNECT_TIMEOUT": 120, "HCCL_EXEC_TIMEOUT": 1836}
_PORT_COUNT = 32

PAIRING = Check(
    "npu.cann_pairing",
    title="MindSpore and torch_npu are paired with the host's CANN",
    reads="framework_probe, and CANN's ascend_toolkit_install.info",
    rule="Warns if the makers' tables list both versions and pair each with another. A version that they do not list "
    "is not thereby unsupported. Whether the pair works is shown by running it.",
    needs_load=True,
)


def judge_packages(facts: NodeFacts, packages: Mapping[str, str]) -> Iterator[Finding]:
    installed = facts.gpu_as(AscendFacts).cann
    cann = installed and installed.version
    for package, version in packages.items():
        verdict = pairing.judge(package, version, cann) if cann else pairing.Pairing.UNLISTED
        observed = f"{package} {version} with CANN {cann or 'of no known version'}"
        if verdict is pairing.Pairing.UNLISTED:
            yield PAIRING.not_applicable(f"{observed} is not in the table", component=package)
        else:
            expected = f"CANN {pairing.paired_cann(package, version)}"
            remedy = Remedy("configure", f"install {expected}, or the release of {package} for this CANN.")
            yield PAIRING.advised(verdict is pairing.Pairing.LISTED, observed, expected, remedy, component=package)


@pool_check(
    "npu.cann_version",
    title="CANN is the same on all nodes of a pool",
    reads="/usr/local/Ascend/*/ascend_toolkit_install.info",
    rule="Fails for a node that differs from most, since HCCL needs one version on all ranks. With a tie, all warn. "
    "Does not apply where most nodes have none, as when CANN is in an image.",
)
def cann_version(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    found = {node: gpu.cann for node in nodes if isinstance(gpu := node.facts.gpu, AscendFacts)}
    versions = {node: cann.version if cann else "none" for node, cann in found.items()}
    usual = usual_value(filter(None, versions.values()))
    remedy = Remedy("configure", "install one CANN release on every node.")
    for node, version in versions.items():
        if version is None:
            yield node, check.unknown("CANN is installed, but its files name no version", component="CANN")
        elif usual == "none":
            yield node, check.not_applicable("most hosts have no CANN", component="CANN")
        elif usual is None:
            yield node, check.warned(version, "one version on all nodes", remedy, component="CANN")
        else:
            yield node, check.required(version == usual, version, usual, remedy, component="CANN")


def _setting(node: Node, gpu: AscendFacts, name: str) -> int:
    """The site's own value for this run, or else what every login gets, or else HCCL's default."""
    given = (node.options.nccl_env.get(name), gpu.hccl.settings.get(name))
    return next((value for text in given if (value := to_int(str(text))) is not None), _DEFAULTS[name])


@vendor_check(
    AscendFacts,
    "npu.hccl_ports",
    title="HCCL's host ports are free",
    reads="/proc/net/tcp and /proc/sys/net/ipv4/ip_local_reserved_ports",
    rule=f"Of the {_PORT_COUNT} ports from HCCL_IF_BASE_PORT (60000), fails if one is listened on while no job runs. "
    "Warns if the kernel may hand them to any connection (HCCL's fault guide).",
)
def hccl_ports(check: Check, node: Node, gpu: AscendFacts) -> Iterator[Finding]:
    first = _setting(node, gpu, "HCCL_IF_BASE_PORT")
    ports, span = range(first, first + _PORT_COUNT), f"{first}-{first + _PORT_COUNT - 1}"
    if gpu.hccl.listening_ports is None or len(gpu.hccl.ephemeral_ports) != 2:
        yield check.unknown("the host's TCP ports cannot be read")
        return
    taken = [port for port in gpu.hccl.listening_ports if port in ports]
    lowest, highest = gpu.hccl.ephemeral_ports
    exposed = [port for port in ports if lowest <= port <= highest]
    if taken and any(chip.processes for chip in gpu.devices):
        yield check.not_applicable("a job is running, and may be what holds them")
    elif taken:
        remedy = Remedy("configure", "stop what listens there (`ss -ltnp`), or move HCCL_IF_BASE_PORT.")
        yield check.failed(f"in use: {', '.join(map(str, taken))}", f"{span} free", remedy)
    else:
        is_safe = all(any(low <= port <= high for low, high in gpu.hccl.reserved_ports) for port in exposed)
        remedy = Remedy("configure", f"add {span} to the sysctl net.ipv4.ip_local_reserved_ports.")
        yield check.advised(is_safe, "free" if is_safe else "free, but not reserved", f"{span} reserved", remedy)


@vendor_check(
    AscendFacts,
    "npu.hccl_timeouts",
    title="HCCL gives up connecting before it gives up executing",
    reads="readiness_nccl_env, /etc/environment and /etc/profile.d",
    rule="Warns unless HCCL_CONNECT_TIMEOUT (120 s) is below HCCL_EXEC_TIMEOUT (1836 s; 0 is never). Otherwise the "
    'first error of a job is a "Notify wait" on a rank that is only waiting (HCCL\'s fault guide).',
)
def hccl_timeouts(check: Check, node: Node, gpu: AscendFacts) -> Iterator[Finding]:
    connect_s, execute_s = (_setting(node, gpu, f"HCCL_{kind}_TIMEOUT") for kind in ("CONNECT", "EXEC"))
    yield check.advised(
        connect_s < execute_s or execute_s == 0,
        f"connect {connect_s} s, execute {execute_s} s",
        "a shorter time to connect",
        Remedy("configure", "lower HCCL_CONNECT_TIMEOUT, or raise HCCL_EXEC_TIMEOUT."),
    )
