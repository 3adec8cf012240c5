"""NVIDIA, as shared code sees it."""

from __future__ import annotations

from typing import Any, cast

from ....module_utils._facts import NodeFacts
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ..registry import Vendor


def _compared_values(facts: NodeFacts) -> dict[str, Any]:
    gpu = cast(NvidiaFacts, facts.gpu)
    return {
        "kernel module flavour": gpu.kernel_module.version and ("open" if gpu.kernel_module.is_open else "proprietary"),
        "container toolkit": gpu.container_toolkit_version,
    }


VENDOR = Vendor("nvidia-smi", _compared_values)
