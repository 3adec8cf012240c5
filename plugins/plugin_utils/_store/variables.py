"""The variables that a report keeps, so that a merge can judge its nodes again without their inventory."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ...module_utils._base.known_secrets import secrets_in
from .._base.errors import UserError
from .._engine.masking import Masker
from .._model.report_types import NodeRecord, Report
from .._model.run import Node
from .._options.spec import PREFIX
from .._options.typed import Options
from .._options.validation import as_variables, validate
from .json_file import UnusableReport

KEPT = (
    "readiness_expect",
    "readiness_firewall",
    "readiness_firewall_extra_peers",
    "readiness_nccl_env",
    "readiness_pass_marks",
    "readiness_pool",
    "readiness_rails",
    "readiness_thresholds",
    "readiness_waivers",
)


def with_kept(options: Options, kept: Options) -> Options:
    names = (name.removeprefix(PREFIX) for name in KEPT)
    return replace(options, **{name: getattr(kept, name) for name in names})


def restored(report: Report, record: NodeRecord, names: Iterable[str], waivable: Mapping[str, bool]) -> Options:
    """These of a node's variables as they were then, and the defaults for the rest."""
    try:
        kept = report["variables"][record["variables"]]
        return validate({name: kept.get(name) for name in names}, waivable)
    except (LookupError, TypeError):
        raise UnusableReport("is damaged: a node's variables are not in it") from None
    except UserError as error:
        raise UnusableReport(f"has variables that this release does not take: {str(error).rstrip('.')}") from None


def add_to(records: Mapping[str, NodeRecord], nodes: Iterable[Node]) -> list[dict[str, object]]:
    """Give each node's record the position of its variables in the list that is returned."""
    defaults = as_variables(validate({}, {}))
    sets: dict[str, int] = {}
    positions: dict[int, int] = {}  # nodes that were given the same variables share one object
    for node in nodes:
        if id(node.options) not in positions:
            positions[id(node.options)] = sets.setdefault(json.dumps(_kept(node.options, defaults)), len(sets))
        records[node.name]["variables"] = positions[id(node.options)]
    return [json.loads(text) for text in sets]


def _kept(options: Options, defaults: Mapping[str, object]) -> dict[str, object]:
    masker = Masker(secrets_in(options.nccl_env))
    # Left out rather than masked, or a merge would hand the mask to jobs as the value.
    env = {name: it for name, it in options.nccl_env.items() if it is None or not masker.stops(f"{name}={it}")}
    shown = as_variables(replace(options, nccl_env=env))
    return {name: shown[name] for name in KEPT if shown[name] != defaults[name]}
