"""What the `publish` tasks of the role `report` need, registered as `_readiness_report`."""

from __future__ import annotations

from .._engine.masking import private_files
from .._model.run import Run
from .._store.folder import Stored


def publication(run: Run, stored: Stored, **artifacts: object) -> dict[str, object]:
    """The values for those tasks. Give no text from a node in `artifacts`: AWX templates them in later jobs."""
    return {
        "folder": str(stored.folder or ""),
        "is_misplaced": bool(stored.problem),
        "artifacts": {**artifacts, "report": stored.folder and stored.folder.name},
        "private_files": private_files(stored.folder) if stored.folder else [],
        "copy_host": stored.folder and run.options.report_copy_host,
        "copy_dir": run.options.report_copy_dir,
    }
