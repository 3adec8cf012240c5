"""The state that a GPU is in: recovery, slowdown, heat, power and modes."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import vendor_check
from ..._model.run import Node
from .memory_checks import SMI_XML

_COOLING = Remedy("reseat", "check fans, air flow or coolant, and how the heat sink sits.")
_POWER = Remedy("reseat", "check the power supplies and the GPU's power cables.")
_HARDWARE_SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown")


@vendor_check(
    NvidiaFacts,
    "gpu.recovery_action",
    title="The driver asks for no recovery",
    reads=SMI_XML,
    rule="Fails if the driver asks for a reset, a reboot or a drain, or gives an error in place of a health value.",
)
def recovery_action(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    remedy = Remedy("reset", "drain the node, then reset the GPU or reboot, as the driver says.")
    for device in gpu.devices:
        asked = device.query_error or device.recovery_action
        if asked is None:
            yield check.not_applicable("the driver does not report it", component=device.name)
        else:
            yield check.required(asked == "None", asked, "None", remedy, component=device.name)


@vendor_check(
    NvidiaFacts,
    "gpu.slowdown",
    title="Nothing slows the GPUs down",
    reads=SMI_XML,
    rule="Fails on a hardware slowdown or power brake, which at least halve the clock (nvidia-smi manual). "
    "Warns on a software thermal slowdown. Idling and the power cap are normal.",
)
def slowdown(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    for device in gpu.devices:
        reasons = [reason for reason in device.clock_reasons or () if reason.endswith("slowdown")]
        remedy = _COOLING if any("thermal" in reason for reason in reasons) else _POWER
        judge = check.required if set(reasons) & set(_HARDWARE_SLOWDOWNS) else check.advised
        if device.clock_reasons is None:
            yield check.not_applicable("the GPU does not report it", component=device.name)
        else:
            yield judge(not reasons, ", ".join(reasons) or "none", "none", remedy, component=device.name)


@vendor_check(
    NvidiaFacts,
    "gpu.thermal_limit",
    title="GPUs are within their own temperature limits",
    reads=SMI_XML,
    rule="Fails at the operating limit that the GPU reports. Warns if its memory has `memory_temperature_c` "
    "(95, as scitix/sichek).",
)
def thermal_limit(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    limit = node.options.thresholds.memory_temperature_c
    for device in gpu.devices:
        margin, memory, name = device.temperature_margin_c, device.memory_temperature_c, device.name
        if margin is not None and margin <= 0:
            yield check.failed(f"{abs(margin):g} C over its limit", "below its limit", _COOLING, component=name)
        elif memory is not None and memory >= limit:
            yield check.warned(f"memory at {memory:g} C", f"under {limit:g} C", _COOLING, component=name)
        elif margin is None:
            yield check.not_applicable("the GPU reports no limit", component=name)
        else:
            yield check.passed(f"{margin:g} C below its limit", component=name)


@vendor_check(
    NvidiaFacts,
    "gpu.power_limit",
    title="GPUs may draw their full power",
    reads=SMI_XML,
    rule="Fails on another limit than `readiness_expect.power_limit_w`. Without that, warns below the GPU's default.",
)
def power_limit(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    declared = node.options.expect.power_limit_w
    remedy = Remedy("configure", "set it with `nvidia-smi -pl`, or declare a cap in readiness_expect.power_limit_w.")
    for device in gpu.devices:
        limit, default, name = device.power_limit_w, device.default_power_limit_w, device.name
        if limit is not None and declared:
            yield check.required(abs(limit - declared) < 1, f"{limit:g} W", f"{declared:g} W", remedy, component=name)
        elif limit is not None and default is not None:
            yield check.advised(limit >= default, f"{limit:g} W", f"{default:g} W", remedy, component=name)
        else:
            yield check.not_applicable("the GPU does not report it", component=name)


@vendor_check(
    NvidiaFacts,
    "gpu.mig",
    title="GPUs are not split into MIG instances",
    reads=SMI_XML,
    rule="Fails with MIG on, since collectives cannot use such a GPU.",
)
def mig(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    remedy = Remedy("configure", "turn it off with `nvidia-smi -mig 0`, then reset the GPU.")
    for device in gpu.devices:
        if device.mig_enabled is None:
            yield check.not_applicable("the GPU has no MIG", component=device.name)
        else:
            observed = "on" if device.mig_enabled else "off"
            yield check.required(not device.mig_enabled, observed, "off", remedy, component=device.name)


@vendor_check(
    NvidiaFacts,
    "gpu.compute_mode",
    title="Any process may use the GPUs",
    reads=SMI_XML,
    rule="Fails on Prohibited. Warns on an exclusive mode.",
)
def compute_mode(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    remedy = Remedy("configure", "set it with `nvidia-smi -c DEFAULT`.")
    for device in gpu.devices:
        if device.compute_mode:
            judge = check.required if device.compute_mode == "Prohibited" else check.advised
            yield judge(device.compute_mode == "Default", device.compute_mode, "Default", remedy, component=device.name)
