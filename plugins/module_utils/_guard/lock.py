"""Keeps two runs off one node.

A run holds a lease, which each of its modules renews and which expires if the controller dies. A module also holds
a kernel lock while it changes something, which covers modules that outlive their run or belong to none.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from typing import Iterator

from .._base.errors import BusyError, SettingError
from .._base.host import Host
from .._base.paths import LOCK, RUN_DIR
from .._probes.lease import Lease, read_lease
from . import driver_links

VERSION = 1
_POLL_S = 0.1


def require_free(host: Host, lease: Lease | None, replaces: str | None = None) -> None:
    held = read_lease(host)
    if held and held.run not in (lease.run if lease else None, replaces):
        raise BusyError(held.describe())


def claim(host: Host, lease: Lease | None, replaces: str | None = None) -> None:
    """Take or renew the lease, inside `exclusive`. Without one, only make sure that nobody else holds any."""
    require_free(host, lease, replaces)
    if lease is None:
        return
    stored = {"version": VERSION, "run": lease.run, "owner": lease.owner, "process": lease.process}
    term = {"seconds": lease.seconds_left, "expires": time.time() + lease.seconds_left}
    try:
        host.write_file(LOCK, json.dumps({**stored, **term}))
    except OSError as error:
        raise SettingError(f"cannot write the node's lock, {LOCK}: {error.strerror}") from error


def release(host: Host, run: str, replaces: str | None = None) -> None:
    with exclusive(host):
        held = read_lease(host)
        if held is None or held.run in (run, replaces):
            driver_links.remove(host)
            host.remove_with_drafts(LOCK)


@contextlib.contextmanager
def exclusive(host: Host) -> Iterator[None]:
    """Hold the kernel's lock on our folder in /run. The folder is removed again if nothing is in it."""
    deadline = time.monotonic() + host.timeout_s
    descriptor = _try_lock(host)
    while descriptor is None:
        if time.monotonic() > deadline:
            raise BusyError("another module of this collection is changing the node")
        time.sleep(_POLL_S)
        descriptor = _try_lock(host)
    try:
        yield
    finally:
        host.remove_empty_dir(RUN_DIR)
        os.close(descriptor)


def _try_lock(host: Host) -> int | None:
    try:
        host.make_dirs(RUN_DIR)
        descriptor = os.open(host.path(RUN_DIR), os.O_RDONLY)
    except (FileNotFoundError, FileExistsError):
        return None  # The last holder has just removed the folder.
    except OSError as error:
        raise SettingError(f"cannot make {RUN_DIR}: {error.strerror}") from error
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        status = host.stat(RUN_DIR)
        if status and os.path.samestat(status, os.fstat(descriptor)):
            return descriptor
    os.close(descriptor)
    return None
