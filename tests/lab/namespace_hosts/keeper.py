"""Holds a lab's namespaces, and removes the whole lab when it is told to or when its owner has gone.

Usage: keeper.py FOLDER CGROUP OWNER_PID CONTROLLER_ADDRESS...
"""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

_LONGEST_LIFE_S = 2 * 3600
# The first process of the lab. Every host is below it, and ends with it. `cat` ends when the keeper does.
_HUB = """
set -e; folder=$1; shift
mount -t tmpfs -o mode=755 tmpfs "$folder/hosts"
ip link set lo up
ip link add switch address 02:00:00:00:00:01 up type bridge
for address in "$@"; do ip address add "$address" dev switch; done
echo ready
exec cat
"""


def first_process(unshare_pid):
    """The process that `unshare --fork` started, or None before it has."""
    listed = subprocess.run(["pgrep", "-P", str(unshare_pid)], capture_output=True, text=True, check=False).stdout
    return int(listed.split()[0]) if listed else None


def remove_cgroup(cgroup):
    deadline = time.monotonic() + 60
    while cgroup.exists() and time.monotonic() < deadline:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            try:
                os.rmdir(folder)
            except OSError:
                time.sleep(0.02)


def keep(folder, cgroup, owner, addresses):
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, lambda *_: sys.exit())
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    hub = subprocess.Popen(
        [*unshare, "sh", "-c", _HUB, "hub", folder, *addresses], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    try:
        if hub.stdout.readline():
            print(first_process(hub.pid), flush=True)
            select.select([os.pidfd_open(owner)], [], [], _LONGEST_LIFE_S)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        hub.kill()
        hub.wait()
        remove_cgroup(cgroup)
        shutil.rmtree(folder)


if __name__ == "__main__":
    keep(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
