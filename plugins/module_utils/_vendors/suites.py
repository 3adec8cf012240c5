"""Each vendor's collective benchmark, by the vendor's name."""

from __future__ import annotations

from .ascend.collectives import HCCL_TEST
from .dcu.collectives import RCCL_TESTS
from .nvidia.collectives import NCCL_TESTS

SUITES = {"nvidia": NCCL_TESTS, "ascend": HCCL_TEST, "dcu": RCCL_TESTS}
