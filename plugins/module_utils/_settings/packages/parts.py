"""What the rails need of a node's software, and which of it the node lacks."""

from __future__ import annotations

from ..._base.host import Host
from ..._probes.loader import Loader
from ..._probes.rdma import CLASS

PERFTEST = "perftest"
VERBS = "libibverbs"
PROVIDER = "provider"
PARTS = (PERFTEST, VERBS, PROVIDER)

MLX5_DRIVER = "mlx5_core"
_PROVIDER_LISTS = ("/etc/libibverbs.d/*.driver", "/usr/local/etc/libibverbs.d/*.driver")


def lacking(host: Host) -> list[str]:
    loader = Loader(host, host.library_paths)
    drivers = {host.link_name(f"{device}/device/driver") for device in host.glob(f"{CLASS}/*")}
    has_mlx5 = bool(loader.find("libmlx5.so.1"))  # NCCL opens this one itself
    found = {
        PERFTEST: host.which("ib_write_bw"),
        VERBS: loader.find("libibverbs.so.1"),
        PROVIDER: has_mlx5 or (MLX5_DRIVER not in drivers and any(map(host.glob, _PROVIDER_LISTS))),
    }
    return [part for part in PARTS if not found[part]]
