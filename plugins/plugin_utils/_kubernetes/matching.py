"""Which of Kubernetes' nodes a machine is. Names do not count, since an inventory may call a machine anything.

No one id proves it: cloned images share a machine id, some boards share a UUID, containers share a boot id, and a
boot id is out of date after a reboot.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from .api import ApiNode

Key = TypeVar("Key", bound=Hashable)


class MachineIds(NamedTuple):
    machine_id: str | None
    system_uuid: str | None
    boot_id: str | None


def match(machines: Mapping[Key, MachineIds], nodes: Iterable[ApiNode]) -> dict[Key, ApiNode]:
    """A machine and a node match if each fits the other better than any third does."""
    by_name = {node.name: node for node in nodes}
    theirs = {name: _spelled(MachineIds(it.machine_id, it.system_uuid, it.boot_id)) for name, it in by_name.items()}
    bearers: dict[str | None, set[str]] = {}
    for name, ids in theirs.items():
        for value in filter(None, ids):
            bearers.setdefault(value, set()).add(name)
    of_machine: dict[Key, dict[str, int]] = {}
    of_node: dict[str, dict[Key, int]] = {}
    for key, own in ((key, _spelled(ids)) for key, ids in machines.items()):
        for name in set().union(*(bearers.get(value, ()) for value in own)):
            if fit := _fit(own, theirs[name]):
                of_machine.setdefault(key, {})[name] = of_node.setdefault(name, {})[key] = fit
    chosen = {key: _best(fits) for key, fits in of_machine.items()}
    return {key: by_name[name] for key, name in chosen.items() if name and _best(of_node[name]) == key}


def _spelled(ids: MachineIds) -> MachineIds:
    return MachineIds(*((value or "").strip().lower() for value in ids))


def _fit(one: MachineIds, other: MachineIds) -> int:
    lasting = [(a, b) for a, b in zip(one[:2], other[:2], strict=True) if a and b]
    is_same_machine = bool(lasting) and all(a == b for a, b in lasting)
    return 2 * (bool(one.boot_id) and one.boot_id == other.boot_id) + is_same_machine


def _best(fits: Mapping[Key, int]) -> Key | None:
    most = max(fits.values())
    best = [key for key, fit in fits.items() if fit == most]
    return best[0] if len(best) == 1 else None
