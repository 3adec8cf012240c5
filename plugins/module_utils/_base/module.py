"""The options that every module shares, documented in the `_node` fragment."""

from __future__ import annotations

from typing import Any

from . import zip_imports
from .host import DEFAULT_TIMEOUT_S, Host
from .paths import DRIVER_LINKS

# Every module imports this file before the bulk of its code.
zip_imports.compile_once()


def node_argument_spec(**options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        "root": {"type": "path", "default": "/"},
        "probe_timeout": {"type": "int", "default": DEFAULT_TIMEOUT_S},
        "tool_paths": {"type": "list", "elements": "path", "default": []},
        "library_paths": {"type": "list", "elements": "path", "default": []},
        **options,
    }


def host_of(module: Any) -> Host:
    params = module.params
    host = Host(params["root"], params["probe_timeout"], params["tool_paths"], params["library_paths"])
    if not params["root"] or not host.is_dir("/"):
        module.fail_json(msg=f"root '{params['root']}' is not a folder")
    if host.is_dir(DRIVER_LINKS):
        host.library_paths.append(DRIVER_LINKS)
    return host
