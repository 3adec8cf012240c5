"""Leaving a node: giving up the lease and, after a restore, removing our folders."""

from __future__ import annotations

import posixpath
import shutil

from .._base import jobs
from .._base.host import Host
from .._base.paths import RUN_DIR, STATE_DIR
from .._guard import lock
from .._guard.guard import Guard
from . import record


def release(guard: Guard) -> None:
    if guard.lease and guard.host.is_privileged and guard.host.exists(RUN_DIR):
        lock.release(guard.host, guard.lease.run, guard.replaces)


def removable_folders(host: Host) -> list[str]:
    """None while a setting is still recorded, since its originals and its boot script are in them."""
    return [] if record.load(host).settings else [folder for folder in (STATE_DIR, RUN_DIR) if host.exists(folder)]


def remove_folders(guard: Guard) -> None:
    host = guard.host
    with lock.exclusive(host):
        # Only looks: on a full disk a new lease could not be written, and the old one goes with the folder.
        lock.require_free(host, guard.lease, guard.replaces)
        for job in host.glob(f"{jobs.JOBS_FOLDER}/*"):
            jobs.stop(host, posixpath.basename(job))
        for folder in removable_folders(host):
            if host.read_link(folder) is None:
                shutil.rmtree(host.path(folder))
