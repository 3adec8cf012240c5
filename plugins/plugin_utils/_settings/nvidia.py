"""What the settings of NVIDIA GPUs have in common."""

from __future__ import annotations

from ...module_utils._vendors.nvidia.probe import NvidiaFacts
from .._model import Node


def nvidia_facts(node: Node) -> NvidiaFacts | None:
    """None also where nvidia-smi gave no answer, which is a finding of its own."""
    gpu = node.facts.gpu
    return gpu if isinstance(gpu, NvidiaFacts) and gpu.devices else None
