"""The programs that can measure a rail, by the name that the option `tool` takes."""

from __future__ import annotations

from .._vendors.ascend.roce_test import ROCE_TEST
from .perftest import PERFTEST

TOOLS = {"perftest": PERFTEST, "hccn_tool": ROCE_TEST}
