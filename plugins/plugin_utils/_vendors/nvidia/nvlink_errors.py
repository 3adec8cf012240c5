"""The error counters of each NVLink."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._base.problem import problem_with
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ....module_utils._vendors.nvidia.smi_nvlink import CORRECTED_COUNTERS, FAILED_RECOVERIES
from ..._model.error_counts import CORRECTED, CORRECTED_RULE, FATAL, SERIOUS, Tally, count_check
from ..._model.finding import Check, Finding, Remedy
from ..._model.run import Node

_CEILING = 65535
_REMEDY = Remedy(
    "reseat", "power-cycle the node; if the errors return, have the GPU, its bridge or its board reseated or replaced."
)


@count_check(
    "gpu.nvlink_errors",
    title="No NVLink has counted errors",
    reads="nvidia-smi nvlink -e",
    rule="Fails on a link that could not recover. A recovery, or a packet that was lost or damaged, warns, and fails "
    f"under load. {CORRECTED_RULE} Raw errors, which every healthy link has before its error correction, do not count. "
    f"Unknown while a counter is stuck at {_CEILING:,}, where it can show no growth.",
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
            gravity = (
                FATAL
                if error.counter == FAILED_RECOVERIES
                else CORRECTED
                if error.counter in CORRECTED_COUNTERS
                else SERIOUS
            )
            if error.count == _CEILING:
                stuck = f"{error.counter} on link {error.link} are stuck at {_CEILING}"
                yield check.unknown(stuck, _REMEDY, component=error.gpu)
                continue
            key = (identities.get(error.gpu), error.link, error.counter)
            yield Tally(key, error.gpu, f"{error.counter} on link {error.link}", error.count, gravity, _REMEDY)
