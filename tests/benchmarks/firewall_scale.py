"""What 1,024 nodes with nine addresses each cost the firewall step, when no two addresses can be merged.

The controller's part runs anywhere. The nodes' part needs the namespace hosts, and so root.
"""

import argparse
import dataclasses
import sys
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(PROJECT / "collections"), str(PROJECT / "tests")]

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.networks import Rail  # noqa: E402
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE  # noqa: E402
from lab.namespace_hosts import firewalls  # noqa: E402
from lab.namespace_hosts.lab import Lab, why_unavailable  # noqa: E402
from lab.simulator import build  # noqa: E402
from support.runs import inspected  # noqa: E402

NETWORKS = 9


def address(network, node):
    return f"198.19.{network * 8 + node // 128}.{node % 128 * 2}"


def plan_on_the_controller(nodes):
    with tempfile.TemporaryDirectory() as folder:
        run = inspected(build(folder, 1))
    (model,) = run.nodes.values()
    run.nodes = {}
    for number in range(nodes):
        management = dataclasses.replace(model.networks.management, address=address(0, number))
        rails = [Rail(f"rail{n}", f"rail{n}", address=address(n, number)) for n in range(1, NETWORKS)]
        networks = dataclasses.replace(model.networks, management=management, rails=rails)
        run.nodes[f"n{number}"] = dataclasses.replace(model, name=f"n{number}", networks=networks, outbox={})
    setting = next(setting for setting in CATALOGUE.settings if setting.name == "cluster_firewall")
    started = time.process_time()
    assert {node for node, _change in setting.changes(run)} == set(run.nodes.values())
    setting.apply(run, list(run.nodes.values()))
    print(f"controller: {time.process_time() - started:.2f} CPU-s to plan {nodes} nodes")


def apply_on_hosts(nodes, tools):
    peers = [address(network, node) for network in range(NETWORKS) for node in range(nodes)]
    lab = Lab.create()
    for tool in tools:
        (host,) = lab.start_hosts(1)
        getattr(firewalls, f"set_up_{tool}")(host)
        (lab.folder / "peers").write_text(",".join(peers))
        for expected in (True, False):
            started = time.monotonic()
            result = lab.module("cluster_firewall", {"peers": "{{ lookup('file', 'peers') }}"})[host.name]
            assert result["changed"] == expected, result
            print(f"{tool}: {time.monotonic() - started:.1f} s for {len(peers)} addresses, changed={expected}")
    lab.destroy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1024)
    parser.add_argument(
        "--tools", nargs="*", default=["ufw", "nftables", "iptables"], help="firewalld needs --nodes 256"
    )
    options = parser.parse_args()
    plan_on_the_controller(options.nodes)
    if reason := why_unavailable():
        sys.exit(f"Not measured on nodes: {reason}.")
    apply_on_hosts(options.nodes, options.tools)
