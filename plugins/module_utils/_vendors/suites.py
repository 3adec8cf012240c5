"""Each vendor's collective benchmark, by the vendor's name."""

from __future__ import annotations

from .nvidia.collectives import NCCL_TESTS

SUITES = {"nvidia": NCCL_TESTS}
