"""Which package manager is the node's own."""

from __future__ import annotations

from ..._base.errors import SettingError
from ..._base.host import Host
from .apt import Apt
from .dnf import Dnf, Yum
from .manager import PackageManager
from .zypper import Zypper

_MANAGERS = (Apt, Zypper, Dnf, Yum)  # where there is dnf, yum is a link to it


def manager_of(host: Host, timeout_s: float) -> PackageManager:
    for kind in _MANAGERS:
        manager = kind(host, timeout_s)
        # One that is only there to build packages for other systems has installed none.
        if all(map(manager.host.which, (kind.tool, kind.database_tool))) and manager.database().installed:
            return manager
    raise SettingError(
        "the node's packages are not managed by apt, dnf, yum or zypper. Install perftest and rdma-core's libraries "
        "in its own way, or name the folder of ib_write_bw in readiness_tool_paths"
    )
