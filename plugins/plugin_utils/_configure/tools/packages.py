"""perftest and the verbs libraries: which nodes get them from their package manager, and what became of that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ....module_utils._settings.packages import parts, removal
from ..._model.calls import Answered, Call, Declined
from ..._model.run import Node, Run
from ..declaration import send_change

PACKAGES = Call("internal_packages", dict)

_LOCK_WAIT_S = 120
_PROBES_IN_A_COMMAND = 5  # fetching lists takes longer than a probe may
_SLOW_COMMANDS = 5  # lists, the search for versions, a last plan, download, installation
_WHY_KEPT = {
    removal.MARKED: "which somebody has asked for or held since",
    removal.REPLACED: "which a vendor's OFED or DOCA has replaced since",
}


@dataclass
class PackagesOutcome:
    changed: bool
    done: str  # a phrase for the summary; empty if nothing was done
    problem: str | None = None  # the reason, with advice


def send_install(run: Run, node: Node) -> None:
    if node.inspected is None:
        return
    lacking = _lacking(node)
    if lacking or node.facts.settings.has_unfinished_packages:
        _send(run, node, {"state": "present", "parts": lacking})


def send_removal(run: Run, node: Node) -> None:
    if node.inspected and (node.facts.settings.added_packages or node.facts.settings.has_unfinished_packages):
        _send(run, node, {"state": "absent"})


def receive(run: Run, node: Node) -> PackagesOutcome | None:
    """None if nothing was sent."""
    answer = node.receive(PACKAGES)
    if answer is None:
        return None
    if isinstance(answer, Declined):
        return PackagesOutcome(False, "", f"busy: {answer.reason}")
    result = answer.reply.result  # A module that fails says how far it got, too.
    problem = None if isinstance(answer, Answered) else answer.reason
    return PackagesOutcome(bool(result.get("changed")), "; ".join(_phrases(run, result)), problem)


def _lacking(node: Node) -> list[str]:
    rails = [rail for rail in node.networks.rails if rail.is_hca]
    tools = node.facts.tools
    if not rails or tools.collective_software is None:  # Facts that could not be read show no lack.
        return []
    libraries, addresses = tools.collective_software.verbs, {rail.pci_address for rail in rails}
    lacking = [parts.PERFTEST] if tools.ib_write_bw is None and node.networks.has_testable_rails else []
    if "libibverbs" not in libraries:
        lacking.append(parts.VERBS)
    has_mlx5 = any(it.driver == parts.MLX5_DRIVER and it.address in addresses for it in node.facts.pci.devices)
    # The facts know only Mellanox's provider. The node looks for others itself.
    if "libmlx5" not in libraries and (has_mlx5 or lacking):
        lacking.append(parts.PROVIDER)
    return lacking


def _send(run: Run, node: Node, args: dict[str, Any]) -> None:
    timeout_s = _PROBES_IN_A_COMMAND * node.options.probe_timeout
    limits = {"timeout_s": timeout_s, "lock_timeout_s": _LOCK_WAIT_S}
    send_change(run, node, PACKAGES, {**args, **limits}, _LOCK_WAIT_S + _SLOW_COMMANDS * timeout_s)


def _phrases(run: Run, result: dict[str, Any]) -> Iterator[str]:
    install, remove, keep = (
        ("would install", "would remove", "would keep") if run.check_mode else ("installed", "removed", "kept")
    )
    if result.get("added"):
        unknown = "" if result["is_resolved"] else " with any dependencies, unless that would change other packages"
        yield f"{install} {', '.join(result['added'])}{unknown}"
    if result.get("removed"):
        yield f"{remove} {', '.join(result['removed'])}"
    alike: dict[str, list[str]] = {}
    for package in result.get("kept", ()):
        others = package["needed_by"]
        why = _WHY_KEPT.get(package["cause"]) or f"which {', '.join(others)} {'need' if others[1:] else 'needs'}"
        alike.setdefault(why, []).append(package["name"])
    yield from (f"{keep} {', '.join(names)}, {why}" for why, names in alike.items())
    if result.get("changed") and not (result.get("added") or result.get("removed") or alike):
        yield f"{'would bring' if run.check_mode else 'brought'} the record of added packages up to date"
