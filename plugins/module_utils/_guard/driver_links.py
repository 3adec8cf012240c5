"""A folder of links to a driver's libraries that are not on the host's paths. It lasts until the node is released."""

from __future__ import annotations

import contextlib
import posixpath

from .._base.host import Host
from .._base.paths import DRIVER_LINKS
from .._vendors.registry import VENDORS


def make(host: Host) -> None:
    """Raises OSError."""
    libraries = [path for vendor in VENDORS.values() for path in vendor.hidden_libraries(host)]
    if not libraries:
        return
    host.make_dirs(DRIVER_LINKS)
    for path in libraries:
        with contextlib.suppress(FileExistsError):
            host.make_link(f"{DRIVER_LINKS}/{posixpath.basename(path)}", posixpath.relpath(path, DRIVER_LINKS))
    if DRIVER_LINKS not in host.library_paths:
        host.library_paths.append(DRIVER_LINKS)


def remove(host: Host) -> None:
    for name in host.list_dir(DRIVER_LINKS):
        host.remove(f"{DRIVER_LINKS}/{name}")
    host.remove_empty_dir(DRIVER_LINKS)
