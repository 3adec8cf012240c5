"""`readiness_expect`: what a node shows for each key, how a declared value is matched, and the draft a run writes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import yaml

from ._model import Node, Run


def _distinct(values: Iterable[Any]) -> list[Any]:
    return sorted({value for value in values if value is not None})


def _rail_firmware(node: Node) -> list[str]:
    rails = {rail.name for rail in node.networks.rails}
    return _distinct(port.firmware_version for port in node.facts.rdma.ports if port.name in rails)


# Keys that `node.as_ordered` judges. The others, such as counts and rates, have checks of their own.
DECLARED_VALUES: dict[str, Callable[[Node], list[Any]]] = {
    "accelerator_model": lambda node: _distinct(device.model for device in node.facts.gpu.devices),
    "accelerator_firmware_version": lambda node: _distinct(
        device.firmware_version for device in node.facts.gpu.devices
    ),
    "driver_version": lambda node: _distinct([node.facts.gpu.driver_version]),
    "rail_firmware_version": _rail_firmware,
    "kernel_version": lambda node: _distinct([node.facts.host.kernel]),
    "cpu_count": lambda node: _distinct([node.facts.cpu.count]),
}
_DRAFTED_VALUES: dict[str, Callable[[Node], list[Any]]] = {
    "accelerator_count": lambda node: [len(node.facts.gpu.devices)] if node.facts.gpu.devices else [],
    "rail_count": lambda node: [len(node.networks.rails)],
    "rail_gbits_s": lambda node: _distinct(rail.rate_gbits_s for rail in node.networks.rails),
    "host_memory_gib": lambda node: [node.facts.host.memory_mib // 1024] if node.facts.host.memory_mib else [],
    **DECLARED_VALUES,
}


def matches(key: str, declared: Any, found: Any) -> bool:
    """A model matches by whole words, so H20 is not H200. A version matches by its leading parts."""
    wanted, words = (re.findall(r"[a-z0-9]+", str(value).lower()) for value in (declared, found))
    if key == "accelerator_model":
        return set(wanted) <= set(words)
    return words[: len(wanted)] == wanted


def draft(run: Run) -> str:
    """One YAML document. With several pools each gets a block, commented out, for its own group's variables."""
    lines = [
        "# What most nodes have now. All of them can be wrong alike, so correct it against the order,",
        "# then put it in your group variables or pass it with -e @expect.yml.",
        "---",
    ]
    for pool, nodes in run.pools.items():
        seen = {key: Counter(value for node in nodes for value in read(node)) for key, read in _DRAFTED_VALUES.items()}
        usual = {key: values.most_common(1)[0][0] for key, values in sorted(seen.items()) if values}
        block = yaml.safe_dump({"readiness_expect": {key: _inert(value) for key, value in usual.items()}}).splitlines()
        lines += (
            block if len(run.pools) == 1 else ["", f"# For the group of pool {pool}:", *(f"# {it}" for it in block)]
        )
    return "\n".join(lines if len(run.pools) == 1 else [*lines, "", "readiness_expect: {}"]) + "\n"


def _inert(value: Any) -> Any:
    """The draft becomes Ansible variables, so nothing that a node printed may look like a template in it."""
    return re.sub(r"[{}]", " ", value) if isinstance(value, str) else value
