"""The failures that keep a node from being ready, but not from being measured.

The vendor should have to come once, so such a node takes the benchmarks too. A check belongs here only if its fault
cannot spoil a partner's result or do damage under load. Any other failure, a site's own checks included, bars the load.
"""

from __future__ import annotations

# These bar only the storage test, which must not write to a failing drive or into an empty mount point.
OF_STORAGE = frozenset({"host.fstab", "host.mounts", "host.nvme_count", "host.nvme_errors", "host.nvme_health"})
CHECKS = OF_STORAGE | {
    "fabric.plan",
    "host.memory_modules",
    "host.memory_size",
    "node.as_ordered",
    "software.container_toolkit",
    "software.docker",
}
