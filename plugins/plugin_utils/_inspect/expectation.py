"""`readiness_expect`: what a node shows for each key, how a declared value is matched, and the draft a run writes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import yaml

from .._base import model_names
from .._model.finding import Check, Finding, Remedy
from .._model.run import Node, Run
from .._vendors.registry import vendor_of

_MODEL = "accelerator_model"


_Answer = bool | str | None  # whether it fits, or the words that cannot be told, or None without a value


def _distinct(values: Iterable[Any]) -> list[Any]:
    return sorted({value for value in values if value is not None})


def _rail_firmware(node: Node) -> dict[str | None, Any]:
    rails = {rail.name for rail in node.networks.rails}
    return {port.name: port.firmware_version for port in node.facts.rdma.ports if port.name in rails}


# Keys that `node.as_ordered` judges, by part. The others, such as counts and rates, have checks of their own.
_VALUES_BY_PART: dict[str, Callable[[Node], dict[str | None, Any]]] = {
    _MODEL: lambda node: {device.name: device.model for device in node.facts.gpu.devices},
    "accelerator_firmware_version": lambda node: {
        device.name: device.firmware_version for device in node.facts.gpu.devices
    },
    "driver_version": lambda node: {None: node.facts.gpu.driver_version},
    "rail_firmware_version": _rail_firmware,
    "kernel_version": lambda node: {None: node.facts.host.kernel},
    "cpu_count": lambda node: {None: node.facts.cpu.count},
}


def _of_all_parts(key: str) -> Callable[[Node], list[Any]]:
    return lambda node: _distinct(_VALUES_BY_PART[key](node).values())


DECLARED_VALUES = {key: _of_all_parts(key) for key in _VALUES_BY_PART}
DRAFTED_VALUES: dict[str, Callable[[Node], list[Any]]] = {
    "accelerator_count": lambda node: [len(node.facts.gpu.devices)] if node.facts.gpu.devices else [],
    "rail_count": lambda node: [len(node.networks.rails)],
    "rail_gbits_s": lambda node: _distinct(rail.rate_gbits_s for rail in node.networks.rails),
    "nvme_count": lambda node: [len(node.facts.host.drives)] if node.facts.host.drives else [],
    "host_memory_gib": lambda node: [node.facts.host_memory_mib // 1024] if node.facts.host_memory_mib else [],
    **DECLARED_VALUES,
}


OWN_CHECKS = {
    "accelerator_count": ("gpu.count",),
    "rail_count": ("rdma.rail_count",),
    "rail_gbits_s": ("rdma.port_rate",),
    "host_memory_gib": ("host.memory_size",),
    "dimm_count": ("host.memory_modules",),
    "nvme_count": ("host.nvme_count",),
    "nvlink_count": ("gpu.nvlink_count",),
    "domain_node_count": ("gpu.domain_size",),
    "power_limit_w": ("gpu.power_limit", "amd.power_limit"),
    "rail_mtu": ("rdma.roce_mtu",),
    "mounts": ("host.mounts",),
    "containers": ("software.docker", "software.container_toolkit"),
}
ORDER_CHECKS = {"node.as_ordered", *(check for checks in OWN_CHECKS.values() for check in checks)}


def is_about(key: str, check: str, source: str | None) -> bool:
    """Whether a finding with this check and source judges that key."""
    return source == f"readiness_expect.{key}" if key in DECLARED_VALUES else check in OWN_CHECKS[key]


def declared_value(node: Node, key: str) -> Any:
    """For a key of `DECLARED_VALUES`, which findings also show."""
    return getattr(node.options.expect, key)


def judge(check: Check, node: Node, key: str) -> Iterator[Finding]:
    """A part that differs is named. What is true of all the node's parts alike is said once, under the key."""
    declared, found = declared_value(node, key), _VALUES_BY_PART[key](node)
    if key == _MODEL:
        answers = _model_answers(node, declared)
    else:
        answers = {part: _is_version(declared, value) for part, value in found.items() if value is not None}
    outcomes = {part: (value, answers.get(part)) for part, value in found.items()}
    if len(set(outcomes.values())) < 2 or all(fits is True for _value, fits in outcomes.values()):
        shown = ", ".join(map(str, _distinct(found.values()))) or None
        yield _finding(check, key, declared, shown, next(iter(answers.values()), None), key)
    else:
        yield from (_finding(check, key, declared, *outcome, part) for part, outcome in outcomes.items())


def _finding(check: Check, key: str, declared: Any, value: Any, fits: _Answer, part: str | None) -> Finding:
    variable = f"readiness_expect.{key}"
    if isinstance(fits, bool):
        remedy = Remedy("configure", f"bring the node into line, or correct {variable}.")
        return check.required(fits, str(value), declared, remedy, component=part, source=variable)
    if value is None:
        reason = f"the node does not report its {key.replace('_', ' ')}"
        advice = f"repair what keeps it from saying so, or remove {variable}."
    else:
        reason = f"{value} does not show whether these words of {declared} are true of it: {fits}"
        advice = f"look at the part, and leave those words out of {variable}."
    return check.unknown(reason, Remedy("configure", advice), component=part, source=variable)


def _model_answers(node: Node, ordered: str) -> dict[str | None, _Answer]:
    describe = vendor_of(node).describe
    count = node.facts.gpu.installed_count
    named = (device for device in node.facts.gpu.devices if device.model)
    return {device.name: model_names.fits(ordered, describe(node.facts, device), count) for device in named}


def _is_version(declared: Any, found: Any) -> bool:
    """By its leading parts, so 580.10 is not 580.105. `R580` and `v28.41` are how release notes write them."""
    texts = (re.sub(r"^[rv](?=\d)", "", str(value).lower()) for value in (declared, found))
    wanted, parts = ([part.lstrip("0") for part in re.findall(r"[a-z0-9]+", text)] for text in texts)
    return bool(wanted) and parts[: len(wanted)] == wanted


def draft(run: Run) -> str:
    """One YAML document. With several pools each gets a block, commented out, for its own group's variables."""
    lines = [
        "# What most nodes have now. All of them can be wrong alike, so correct it against the order,",
        "# then put it in your group variables or pass it with -e @expect.yml.",
        "---",
    ]
    for pool, nodes in run.pools.items():
        seen = {key: Counter(value for node in nodes for value in read(node)) for key, read in DRAFTED_VALUES.items()}
        usual = {key: values.most_common(1)[0][0] for key, values in sorted(seen.items()) if values}
        block = yaml.safe_dump({"readiness_expect": {key: _inert(value) for key, value in usual.items()}}).splitlines()
        lines += (
            block if len(run.pools) == 1 else ["", f"# For the group of pool {pool}:", *(f"# {it}" for it in block)]
        )
    return "\n".join(lines if len(run.pools) == 1 else [*lines, "", "readiness_expect: {}"]) + "\n"


def _inert(value: Any) -> Any:
    """The draft becomes Ansible variables, so nothing that a node printed may look like a template in it."""
    return re.sub(r"[{}]", " ", value) if isinstance(value, str) else value
