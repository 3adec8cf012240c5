"""A simulated cluster: each node is a folder with a sysfs tree and stand-in tools. See docs/contributing/simulator.md.

Every stand-in imports this package, so nothing heavy may be imported here.
"""


class SimulationError(ValueError):
    """The cluster that was asked for cannot be built."""


def build(directory, nodes=2, profile="h100", tuned=False, faults=(), customize=None, leaf_size=16):
    """Write a cluster and return its `cluster.Cluster`.

    `profile` is a name, or several (a list, or comma-separated) that are dealt round-robin. `faults` are
    `NODE:FAULT[:DEVICE]` strings. `customize(machine)` may change each `Machine` before it is written.
    """
    from .cluster import write_cluster

    return write_cluster(directory, nodes, profile, tuned, faults, customize, leaf_size)
