"""Halves what a node spends on compiling.

Ansible sends a module's files in a zip. Python's importer for zips compiles each file twice: once to tell its name.
"""

from __future__ import annotations

import os
import sys
import zipimport


class _NamesWithoutCompiling(zipimport.zipimporter):
    def get_filename(self, fullname: str) -> str:
        path = os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2])
        return os.path.join(path, "__init__.py") if self.is_package(fullname) else f"{path}.py"


def compile_once() -> None:
    """For the collection's files that are imported from now on, if they come from a zip."""
    loader = getattr(sys.modules[__name__], "__loader__", None)
    if not isinstance(loader, zipimport.zipimporter):
        return

    def importer_for(path: str) -> zipimport.zipimporter:
        if not path.startswith(loader.archive):
            raise ImportError("not in the module's zip")
        return _NamesWithoutCompiling(path)

    sys.path_hooks.insert(0, importer_for)
    for path in [it for it in sys.path_importer_cache if it.startswith(loader.archive)]:
        del sys.path_importer_cache[path]
