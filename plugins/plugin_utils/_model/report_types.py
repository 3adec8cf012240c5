"""The types of report.json."""

from __future__ import annotations

from typing import Any

Report = dict[str, Any]
