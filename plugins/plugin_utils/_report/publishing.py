"""What the `publish` tasks of the role `report` need, registered as `_readiness_report`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._model import Run


def publication(run: Run, folder: Path, **artifacts: Any) -> dict[str, Any]:
    """AWX passes artifacts to later jobs as variables, which are templated. So no text from a node belongs in them."""
    return {
        "folder": str(folder),
        "artifacts": {**artifacts, "report": folder.name},
        "copy_host": run.variables["readiness_report_copy_host"],
        "copy_dir": run.variables["readiness_report_copy_dir"],
    }
