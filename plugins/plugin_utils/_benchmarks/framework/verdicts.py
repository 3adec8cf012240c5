"""Whether the frameworks of one node start, see every device and compute correctly."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ....module_utils._base.process import MISSING
from ....module_utils._probes.toolkit import Toolkit
from ..._base.node_ranges import compress
from ..._model.finding import Check, Finding, Remedy, Status
from ..._model.pythons import names_python
from ..._model.run import Node
from ..._vendors.registry import vendor_of
from .result import Device, Framework, Operation, ProbeResult

_ONLY_WARNS = "It only warns where no variable chose the Python or the framework, since jobs may never use them."
# A first call that takes this much longer than later ones, in both ways, is worth a word.
_WARM_UP_FACTOR, _WARM_UP_S = 3, 1

_check = partial(Check, reads="framework_probe", needs_load=True)
STARTS = _check(
    "framework.starts",
    title="The framework can be imported",
    rule="Fails if the import raises an error, crashes or hangs, or if a Python, image or framework that was asked "
    f"for is missing or built for other devices. {_ONLY_WARNS}",
)
DEVICES = _check(
    "framework.devices",
    title="The framework sees every device",
    rule=f"Fails if it counts fewer than the driver lists. {_ONLY_WARNS}",
)
RUNS = _check(
    "framework.runs",
    title="The framework computes on every device",
    rule="Fails for a device on which an operation raises an error, crashes or hangs. If all devices end alike, the "
    f"software is to blame. {_ONLY_WARNS}",
)
VALUES = _check(
    "framework.values",
    title="Matrix products and eigen-decompositions are correct",
    rule="Fails if an element is off by more than rounding can explain: 12.5% of the typical element in BF16, 5% in "
    "FP16, 1e-9 in FP64.",
    waivable=False,
)
LINEAR_ALGEBRA = _check(
    "framework.linear_algebra",
    title="Double-precision linear algebra works where the device offers it",
    rule="Shows the time of the first call apart from later ones; a slow first call is warm-up and no fault. Warns "
    "if later calls take over three times as long as on the node's median device, and at least 0.5 s more.",
)
VERIFIED = _check(
    "framework.verified",
    title="Every accelerator has computed a verified result",
    rule="Unknown unless some framework has multiplied matrices correctly on each accelerator.",
)

ON_CPU = _check(
    "framework.on_cpu",
    title="The toolkit for CPUs computes",
    rule="Only with `readiness_tools_variant: cpu`. Fails on a wrong value, and warns if it cannot run. "
    "It proves nothing about the accelerators.",
)

_HOW_TO_VERIFY = Remedy(
    "configure",
    "run cluster_tools.yml, which places a PyTorch for these accelerators, or name a Python that has one in "
    "readiness_framework_python, or an image in readiness_framework_image.",
)
_OTHER_TOOLKIT = Remedy(
    "configure", "run `cluster_restore.yml --tags tools` and then cluster_tools.yml, which choose and place it anew."
)
_OTHER_ARCHIVE = Remedy(
    "configure",
    "pack an environment whose PyTorch runs on these accelerators, and give it to cluster_tools.yml in "
    "readiness_tools_archive.",
)


def was_chosen(node: Node) -> bool:
    """Whether the user pointed at this software, as opposed to our finding it."""
    return names_python(node) or bool(node.options.frameworks or node.options.framework_setup_script)


def device_name(node: Node, device: Device) -> str:
    listed = node.facts.gpu.devices
    same_address = [known for known in listed if device.pci_address and known.pci_address == device.pci_address]
    if len(same_address) == 1:
        return same_address[0].name
    return listed[device.index].name if device.index < len(listed) else f"device {device.index}"


def judge(node: Node, result: ProbeResult) -> list[Framework]:
    """Adds the findings on the team's Python, and returns the frameworks that reached the devices."""
    severity: Status = "fail" if was_chosen(node) else "warn"
    if result.problem and (result.problem != MISSING or was_chosen(node)):
        remedy = Remedy("configure", "check readiness_framework_python, _image and _setup_script on this node.")
        node.add(STARTS.finding(severity, result.reason, "a Python that runs", remedy))
    wanted = _wanted(node, result.frameworks)
    for framework in wanted:
        node.add(*_judge_framework(node, framework, severity))
    return _measured(wanted)


def judge_toolkit(node: Node, toolkit: Toolkit, result: ProbeResult) -> list[Framework]:
    """The same for the toolkit. If that cannot run, the node is not to blame."""
    if result.problem:
        findings = [STARTS.warned(result.reason, "a Python that runs", _OTHER_TOOLKIT, component="toolkit")]
    elif toolkit.is_for_cpu:
        findings = [_judge_on_cpu(framework) for framework in result.frameworks]
    else:
        findings = [it for framework in result.frameworks for it in _judge_framework(node, framework, "warn")]
    for finding in findings:
        finding.source = f"framework_probe in the toolkit {toolkit.label}"
        if finding.status == "warn" and finding.check in (STARTS.id, DEVICES.id, RUNS.id):
            finding.remedy = _OTHER_TOOLKIT if toolkit.variant else _OTHER_ARCHIVE
    node.add(*findings)
    return [] if toolkit.is_for_cpu else _measured(result.frameworks)


def _measured(frameworks: list[Framework]) -> list[Framework]:
    return [framework for framework in frameworks if any(device.matmul for device in framework.devices)]


def _judge_on_cpu(framework: Framework) -> Finding:
    operations = [it for device in framework.devices for it in device.operations.values() if it.status != "not_offered"]
    if any(operation.status != "ok" for operation in operations):
        remedy = Remedy("return", "the CPU or its memory miscalculates; take the node out of service.")
        return ON_CPU.failed(f"{framework.label}: a wrong value", "none", remedy)
    broken = next((it for it in (framework, *framework.devices) if it.status != "ok"), None)
    if broken or not operations:
        return ON_CPU.warned((broken or framework).describe(), "every operation ends", _OTHER_TOOLKIT)
    return ON_CPU.passed(f"{framework.label}: {len(operations)} results verified, {operations[0].tflops:.2g} TFLOPS")


def unverified(node: Node, measured: list[Framework]) -> list[str]:
    devices = (device for framework in measured for device in framework.devices)
    verified = {device_name(node, device) for device in devices if device.matmul and device.matmul.status == "ok"}
    return [device.name for device in node.facts.gpu.devices if device.name not in verified]


def verification(node: Node, measured: list[Framework], result: ProbeResult, python: str) -> Iterator[Finding]:
    left = unverified(node, measured)
    if not left:
        yield VERIFIED.passed(f"{len(node.facts.gpu.devices)} accelerators", "all")
    elif not node.is_unfit_for_load:
        reason = result.reason or f"{python} has no working framework for these devices"
        observed = f"nothing was computed on {compress(left)}" if measured else reason
        yield VERIFIED.unknown(observed, _HOW_TO_VERIFY)


def _wanted(node: Node, frameworks: list[Framework]) -> list[Framework]:
    """The frameworks to judge. A CPU build beside the real one, such as TensorBoard's TensorFlow, is left out."""
    if node.options.frameworks:
        return frameworks
    installed = [framework for framework in frameworks if framework.status != "absent"]
    fitting = [it for it in installed if it.built_for in (None, vendor_of(node).framework_build)]
    return fitting or (installed if was_chosen(node) else [])


def _judge_framework(node: Node, framework: Framework, severity: Status) -> Iterator[Finding]:
    vendor, name = vendor_of(node), framework.name
    if not node.options.framework_image:  # an image has a toolkit of its own
        yield from vendor.judge_packages(node.facts, framework.packages)
    expected = f"a build for {vendor.framework_build} that imports"
    remedy = Remedy("configure", f"install a build of {name} that fits the driver and the toolkit.")
    if framework.status != "ok":
        observed = "not installed" if framework.status == "absent" else framework.describe()
        yield STARTS.finding(severity, observed, expected, remedy, component=name)
    elif framework.built_for != vendor.framework_build:
        yield STARTS.finding(severity, f"{framework.label} for {framework.built_for}", expected, remedy, component=name)
    else:
        yield STARTS.passed(framework.label, component=name)
        yield _count_devices(node, framework, severity)
        yield from _judge_runs(node, framework, severity)
        yield from _judge_values(node, framework)
        yield from _judge_linear_algebra(node, framework)


def _count_devices(node: Node, framework: Framework, severity: Status) -> Finding:
    listed = node.facts.gpu.devices
    if framework.device_count is None:
        return DEVICES.not_applicable("this release cannot count devices, so each was tried", component=framework.name)
    if framework.device_count >= len(listed):
        return DEVICES.passed(framework.device_count, len(listed), component=framework.name)
    addresses = {device.pci_address for device in framework.devices}
    unseen = [known.name for known in listed if known.pci_address not in addresses]
    why = " ".join((framework.output or "").split())[-300:]
    return DEVICES.finding(
        severity,
        f"{framework.label} sees {framework.device_count}" + (f": {why}" if why else ""),
        len(listed),
        Remedy("configure", "check the job user's access to the devices, and that the build fits the driver."),
        component=unseen[0] if len(unseen) == 1 else framework.name,
    )


def _judge_runs(node: Node, framework: Framework, severity: Status) -> Iterator[Finding]:
    broken = [device for device in framework.devices if device.status != "ok"]
    expected = "every operation ends"
    if len(broken) == len(framework.devices) and len({(device.status, device.step) for device in broken}) == 1:
        remedy = Remedy("configure", f"install a build of {framework.name} that fits these devices and their driver.")
        yield RUNS.finding(severity, broken[0].describe(), expected, remedy, component=framework.name)
        return
    for device in broken:
        remedy = Remedy("reset", "drain the node and reset the device; if it happens again, return the device.")
        yield RUNS.failed(
            f"{framework.name} {device.describe()}", expected, remedy, component=device_name(node, device)
        )
    if framework.devices and not broken:
        yield RUNS.passed(f"{len(framework.devices)} devices", component=framework.name)


def _judge_values(node: Node, framework: Framework) -> Iterator[Finding]:
    tried = ((device, name, operation) for device in framework.devices for name, operation in device.operations.items())
    done = [entry for entry in tried if entry[2].status != "not_offered"]
    wrong = [entry for entry in done if entry[2].status != "ok"]
    for device, name, operation in wrong:
        error = "a value that is not a number" if operation.error is None else f"an error of {operation.error:.3g}"
        yield VALUES.failed(
            f"{framework.name} {name}: {error}",
            f"an error of at most {operation.tolerance}",
            Remedy("return", "a device that miscalculates corrupts training without a sign; take it out of service."),
            component=device_name(node, device),
        )
    if done and not wrong:
        yield VALUES.passed(f"{len(done)} results verified", component=framework.name)


def _judge_linear_algebra(node: Node, framework: Framework) -> Iterator[Finding]:
    for kind in ("matmul_float64", "eigh_float64"):
        operations = {device_name(node, it): it.operations[kind] for it in framework.devices if kind in it.operations}
        timed = {name: operation for name, operation in operations.items() if operation.status == "ok"}
        component = f"{framework.name} {kind}"
        if timed:
            yield from _judge_times(timed, component)
        elif operations and all(operation.status == "not_offered" for operation in operations.values()):
            yield LINEAR_ALGEBRA.not_applicable(str(next(iter(operations.values())).reason), component=component)


def _judge_times(timed: dict[str, Operation], component: str) -> Iterator[Finding]:
    usual_s = sorted(operation.later_call_s for operation in timed.values())[(len(timed) - 1) // 2]
    slow = {name: it for name, it in timed.items() if it.later_call_s > max(3 * usual_s, usual_s + 0.5)}
    for name, operation in slow.items():
        remedy = Remedy("rerun", "the host's CPUs share this work; if the device is slow again, reset it.")
        yield LINEAR_ALGEBRA.warned(
            f"{component}: {_times(operation)}", f"about {usual_s:.3g} s", remedy, component=name
        )
    if not slow:
        yield LINEAR_ALGEBRA.passed(_times(max(timed.values(), key=lambda it: it.first_call_s)), component=component)


def _times(operation: Operation) -> str:
    first_s, later_s = operation.first_call_s, operation.later_call_s
    is_warm_up = first_s > max(_WARM_UP_FACTOR * later_s, later_s + _WARM_UP_S)
    return f"first call {first_s:.3g} s{' (warm-up)' if is_warm_up else ''}, later calls {later_s:.3g} s"
