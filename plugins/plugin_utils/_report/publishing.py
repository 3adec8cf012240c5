"""What the `publish` tasks of the role `report` need, registered as `_readiness_report`."""

from __future__ import annotations

from typing import Any

from .._engine.masking import private_files
from .._model.run import Run
from .._store.folder import Stored


def publication(run: Run, stored: Stored, **artifacts: Any) -> dict[str, Any]:
    """AWX passes artifacts to later jobs as variables, which are templated. So no text from a node belongs in them."""
    return {
        "folder": str(stored.folder or ""),
        "is_misplaced": bool(stored.problem),
        "artifacts": {**artifacts, "report": stored.folder and stored.folder.name},
        "private_files": private_files(stored.folder) if stored.folder else [],
        "copy_host": stored.folder and run.options.report_copy_host,
        "copy_dir": run.options.report_copy_dir,
    }
