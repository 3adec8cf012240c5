"""The programs that can measure a rail, by the name that the option `tool` takes."""

from __future__ import annotations

from .perftest import PERFTEST

TOOLS = {"perftest": PERFTEST}
