"""Asks Kubernetes what it is doing with the nodes on which a kubelet runs."""

from __future__ import annotations

from collections.abc import Iterable

from .._model.busy import InKubernetes
from .._model.history import History
from .._model.run import Node, Run
from .api import ApiNode, Kubectl, KubernetesError
from .matching import MachineIds, match

_NO_MATCH = "the cluster of the kubeconfig has no node, or several, with this machine's ids"


def ask(run: Run, nodes: Iterable[Node]) -> None:
    """Renew each one's `in_kubernetes`, with two calls for each cluster however many nodes it has."""
    by_cluster: dict[Kubectl, list[Node]] = {}
    for node in nodes:
        if node.has_accelerator and _is_member(run, node):
            by_cluster.setdefault(Kubectl.of(node.options), []).append(node)
    for kubectl, members in by_cluster.items():
        found: dict[str, ApiNode] = {}
        try:
            # Among all machines, since one that is not asked about may fit a node better.
            known = (it for it in (*run.accelerator_nodes, *members) if _is_member(run, it))
            found = match({it.name: _ids(it) for it in known}, kubectl.nodes())
            # The pods come second: a node that was cordoned by then gets no more of them.
            pods, problem = kubectl.accelerator_pods(), None
        except KubernetesError as error:
            pods, problem = {}, str(error)
        for node in members:
            listed = found.get(node.name)
            if not node.facts.activity.has_kubelet and (problem or not listed):
                node.in_kubernetes = None  # It may have left Kubernetes for good.
            elif listed:
                node.in_kubernetes = InKubernetes(listed.name, listed.is_cordoned, pods.get(listed.name, []), problem)
            else:
                node.in_kubernetes = InKubernetes(problem=problem or _NO_MATCH)


def _is_member(run: Run, node: Node) -> bool:
    """Also while its kubelet is stopped, as for an upgrade: its pods run on, and it may be back at any moment."""
    past = run.state(History).past.get(node.name)
    known = past.record.get("known_as") if past else None
    return node.facts.activity.has_kubelet or bool(known and "kubernetes" in known["schedulers"])


def _ids(node: Node) -> MachineIds:
    host = node.facts.host
    return MachineIds(host.machine_id, host.system_uuid, host.boot_id)
