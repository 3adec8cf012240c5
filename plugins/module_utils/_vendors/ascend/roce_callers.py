"""Who runs `hccn_tool -roce_test`. npu-smi lists no process for such a test, since it runs on the NPU's own Linux."""

from __future__ import annotations

import re

from ..._base.host import Host
from ..base import DeviceProcess

OURS = "GPU_CLUSTER_READINESS_ROCE_TEST"  # in the environment of our own calls

_COMMAND = re.compile(rb"\0-i\0(\d{1,4})\0-roce_test\0")


def foreign(host: Host) -> dict[int, list[DeviceProcess]]:
    """By the NPU's index."""
    found: dict[int, list[DeviceProcess]] = {}
    for pid in filter(str.isdigit, host.list_dir("/proc")):
        if host.read(f"/proc/{pid}/comm") != "hccn_tool":
            continue
        # In this order, a call of ours that ends meanwhile has no command line either.
        is_ours = f"{OURS}=".encode() in (host.read_bytes(f"/proc/{pid}/environ") or b"")
        command = _COMMAND.search(host.read_bytes(f"/proc/{pid}/cmdline") or b"")
        if command and not is_ours:
            found.setdefault(int(command.group(1)), []).append(DeviceProcess(int(pid), "hccn_tool"))
    return found
