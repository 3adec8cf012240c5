"""Asks Kubernetes what it is doing with the nodes on which a kubelet runs."""

from __future__ import annotations

from collections.abc import Iterable

from .._model.busy import InKubernetes
from .._model.run import Node, Run
from .api import ApiNode, Kubectl, KubernetesError
from .matching import MachineIds, match

_NO_MATCH = "the cluster of the kubeconfig has no node, or several, with this machine's ids"


def ask(run: Run, nodes: Iterable[Node]) -> None:
    """Renew each one's `in_kubernetes`, with two calls for each cluster however many nodes it has."""
    by_cluster: dict[Kubectl, list[Node]] = {}
    for node in nodes:
        if node.has_accelerator and node.facts.activity.has_kubelet:
            by_cluster.setdefault(Kubectl.of(node.options), []).append(node)
    for kubectl, members in by_cluster.items():
        found: dict[str, ApiNode] = {}
        try:
            # Among all machines, since one that is not asked about may fit a node better.
            known = (it for it in (*run.accelerator_nodes, *members) if it.facts.activity.has_kubelet)
            found = match({it.name: _ids(it) for it in known}, kubectl.nodes())
            # The pods come second: a node that was cordoned by then gets no more of them.
            pods, problem = {} if run.is_watch else kubectl.accelerator_pods(), None
        except KubernetesError as error:
            pods, problem = {}, str(error)
        for node in members:
            if listed := found.get(node.name):
                node.in_kubernetes = InKubernetes(listed.name, listed.is_cordoned, pods.get(listed.name, []), problem)
            else:
                node.in_kubernetes = InKubernetes(problem=problem or _NO_MATCH)


def _ids(node: Node) -> MachineIds:
    host = node.facts.host
    return MachineIds(host.machine_id, host.system_uuid, host.boot_id)
