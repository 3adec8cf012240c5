"""systemd's units, read from its folders."""

from __future__ import annotations

from .._base.host import Host
from .._base.paths import UNIT_DIR


def is_enabled(host: Host, unit: str) -> bool:
    is_masked = host.read_link(f"{UNIT_DIR}/{unit}") == "/dev/null"
    # systemd goes by the link's name, wherever it points.
    return not is_masked and any(unit in host.list_dir(wants) for wants in host.glob(f"{UNIT_DIR}/*.wants"))
