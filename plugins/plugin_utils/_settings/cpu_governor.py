"""The CPU governor, and the services that would set it back."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._probes.governor_rivals import ONDEMAND
from ...module_utils._settings.cpu_governor import CpuGovernor, plan
from .._finding import Check, Finding, Remedy
from .._judging import node_check
from .._model import Node
from .catalogue import declare_planned

CHECK = Check(
    "settings.cpu_governor",
    title="Every CPU uses the performance governor",
    reads="/sys/devices/system/cpu/cpufreq/policy*/scaling_governor",
    rule="Warns while a policy has another governor, and fails if that lasts after configure. Does not apply without "
    "cpufreq, as in a guest.",
)

declare_planned(CpuGovernor.name, CpuGovernor.boot_order, CHECK, lambda node: plan(node.facts.cpu.policies))


@node_check(
    "settings.cpu_governor_rivals",
    title="No service sets the governor back",
    reads="/etc/systemd/system and tuned's profiles",
    rule="Warns if tuned is enabled with a profile that sets another governor, or if ondemand.service, "
    "power-profiles-daemon, TLP or auto-cpufreq is enabled. Configure deals with ondemand.service itself.",
)
def _rivals(check: Check, node: Node) -> Iterator[Finding]:
    if not node.facts.cpu.policies:
        return
    will_configure = bool(plan(node.facts.cpu.policies).changes)
    rivals = [rival for rival in node.facts.settings.governor_rivals if rival.unit != ONDEMAND or not will_configure]
    for rival in rivals:
        is_tuned = rival.unit == "tuned.service"
        command = "tuned-adm profile throughput-performance" if is_tuned else f"systemctl --no-reload mask {rival.unit}"
        remedy = Remedy("configure", f"run `{command}`.")
        yield check.warned(f"{rival.unit} {rival.effect}", "none", remedy, component=rival.unit)
    if not rivals:
        yield check.passed("none", "none")
