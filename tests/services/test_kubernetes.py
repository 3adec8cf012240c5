"""Against a real kube-apiserver and etcd, through the real kubectl, as users who have only the shipped roles."""

import os

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._drain import kubernetes as cordons
from lab import services
from lab.simulator import addresses, build
from support.runs import PROJECT, play
from support.site import Site

REASON, STATUS = "gpu-cluster-readiness/cordoned-for", "gpu-cluster-readiness/status"
RAIL_DOWN = "rail_down:mlx5_3"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with services.kubernetes(tmp_path_factory.mktemp("kubernetes")) as api:
        yield api


@pytest.fixture
def api(server, monkeypatch, tmp_path):
    server.kubectl("delete", "pods,nodes", "--all", "--force", "--wait=false")
    monkeypatch.setenv("PATH", f"{services.KUBERNETES}:{os.environ['PATH']}")
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KUBECONFIG", server.kubeconfig("stranger"))
    return server


@pytest.fixture
def site(api, tmp_path):
    """Four nodes. Kubernetes has the inventory's names in reverse, so that a match by name would go wrong."""
    site = Site(tmp_path)
    for faults in site.faults.values():
        faults.add("kubelet")
    api.create(*(node(f"gpu{5 - number:02}", number) for number in site.numbers.values()))
    return site


def node(name, number):
    ids = {"machineID": addresses.machine_id(number), "systemUUID": addresses.system_uuid(number).upper()}
    status = {"nodeInfo": ids, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}


def pod(name, on, limits, kind="containers", **more):
    spec = {"containers": [{"name": "idle", "image": "none"}], "nodeName": on, **more}
    spec[kind] = [{"name": "work", "image": "none", "resources": {"limits": limits}}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def cordoned(api):
    nodes = api.items("nodes").items()
    return {
        name: it["metadata"].get("annotations", {}).get(REASON, "").partition(", since ")[0]
        for name, it in nodes
        if it["spec"].get("unschedulable")
    }


def conditions(item):
    return {it["type"]: it["status"] for it in item["status"]["conditions"]}


def test_a_fault_under_a_pod_is_found_cordoned_repaired_and_returned(api, tmp_path):
    def cluster_with(*faults):
        return build(tmp_path / "cluster", 2, "a800", True, ["all:kubelet", "1:driver_container", *faults])

    def run(playbook, user, *arguments, **variables):
        options = {
            "cwd": tmp_path,
            "playbook": PROJECT / f"{playbook}.yml",
            "env": {"KUBECONFIG": api.kubeconfig(user)},
        }
        return play(cluster.inventory, *arguments, **options, **variables)

    cluster = cluster_with("1:busy", f"1:{RAIL_DOWN}")
    api.create(node("worker-b", 1), node("worker-a", 2), pod("training", "worker-b", {"nvidia.com/gpu": 8}))
    assert run("cluster_watch", "reader").returncode == 2
    assert "\nkubectl cordon worker-b\n" in (tmp_path / "reports/latest/drain_commands.txt").read_text()

    drained = run("cluster_drain", "drainer")

    assert drained.returncode == 0, drained.output
    assert cordoned(api) == {"worker-b": "readiness: rdma.port_state (mlx5_3)"}
    assert "deletionTimestamp" not in api.items("pods")["training"]["metadata"]
    bad, good = (api.items("nodes")[name] for name in ("worker-b", "worker-a"))
    assert conditions(bad) == {"Ready": "True", "GpuClusterReadinessFailed": "True"}
    assert conditions(good) == {"Ready": "True", "GpuClusterReadinessFailed": "False"}
    assert (bad["metadata"]["labels"][STATUS], good["metadata"]["labels"][STATUS]) == ("not_ready", "audited")
    assert good["metadata"]["labels"]["gpu-cluster-readiness/leaf-group"].startswith("leaf01")

    api.kubectl("delete", "pod", "training", "--force")
    cluster = cluster_with()
    checked = run("cluster_ready", "reader", "--limit", "node001", "--tags", "framework")
    assert checked.returncode == 0, checked.output
    findings = checked.report["nodes"]["node001"]["findings"]
    assert ("framework.verified", "pass") in [(it["check"], it["status"]) for it in findings]

    returned = run("cluster_drain", "drainer")

    assert "Returned node001 in Kubernetes" in returned.output and returned.returncode == 0, returned.output
    assert cordoned(api) == {}
    assert REASON not in api.items("nodes")["worker-b"]["metadata"].get("annotations", {})


def test_only_a_cordoned_node_without_a_pod_on_its_accelerators_is_loaded(api, tmp_path):
    site = Site(tmp_path, 8)
    for faults in site.faults.values():
        faults.add("kubelet")
    api.create(*(node(f"n{number}", number) for number in range(1, 8)))
    api.kubectl("cordon", "n1", "n2", "n4", "n5", "n6", "n7")
    api.create(
        pod("monitor", "n1", {"cpu": 1, "nvidia.com/gpu": 0}),
        pod("ended", "n2", {"nvidia.com/gpu": 1}),
        pod("training", "n4", {"cpu": 1, "nvidia.com/gpu": 8}),
        pod("starting", "n5", {"huawei.com/Ascend910": 1}, "initContainers"),
        pod("claiming", "n6", {}, resourceClaims=[{"name": "device", "resourceClaimName": "one"}]),
        pod("sharing", "n7", {"volcano.sh/vgpu-number": 1}),
    )
    api.kubectl("patch", "pod", "ended", "--subresource=status", '--patch={"status": {"phase": "Succeeded"}}')

    outcome = site.run(kubeconfig=api.kubeconfig("reader"))

    assert list(outcome.statuses.values()) == ["ready"] * 2 + ["busy"] * 6
    assert {name for load in outcome.loads for name in load.nodes} == {"gpu01", "gpu02"}
    reasons = [
        next(it["observed"] for it in record["findings"] if it["check"] == "node.idle")
        for record in outcome.report["nodes"].values()
    ]
    words = (
        "may start a pod",
        "default/training",
        "default/starting",
        "default/claiming",
        "default/sharing",
        "no node",
    )
    assert all(word in reason for word, reason in zip(words, reasons[2:], strict=True)), reasons


def test_a_node_whose_kubelet_is_stopped_for_a_while_is_still_asked_about(api, site):
    site.variables["readiness_kubeconfig"] = api.kubeconfig("reader")
    api.create(pod("training", "gpu03", {"nvidia.com/gpu": 8}))
    assert site.watch().report["watch"]["at_work"] == ["gpu02"]
    for faults in site.faults.values():
        faults.clear()
    api.kubectl("cordon", "gpu04")
    api.kubectl("delete", "node", "gpu01")

    assert site.run().statuses == {"gpu01": "ready", "gpu02": "busy", "gpu03": "busy", "gpu04": "ready"}


def test_a_node_that_is_uncordoned_during_a_run_gets_no_further_load(api, site):
    api.kubectl("cordon", *site.numbers)
    site.spoil = lambda *_: setattr(site, "spoil", lambda *_: None) or api.kubectl("uncordon", "gpu01")

    outcome = site.run(kubeconfig=api.kubeconfig("reader"))

    assert outcome.statuses == {"gpu01": "ready", "gpu02": "ready", "gpu03": "ready", "gpu04": "busy"}
    assert not any("gpu04" in load.nodes for load in outcome.loads)


@pytest.mark.parametrize(
    ("user", "is_down", "words"),
    [("reader", True, "refused"), ("stranger", False, "nodes is forbidden"), ("drainer", False, "pods is forbidden")],
)
def test_an_api_that_is_down_or_forbids_the_call_gives_its_reason_and_no_load(api, site, user, is_down, words):
    api.kubectl("cordon", *site.numbers)

    outcome = site.run(kubeconfig=api.kubeconfig(user, services.free_address() if is_down else None))

    assert (set(outcome.statuses.values()), outcome.loads, outcome.exits_0) == ({"busy"}, [], False)
    assert words in " ".join(outcome.summary.split()) and "readiness_kubeconfig" in outcome.summary, outcome.summary


def test_a_watch_needs_no_api_and_a_drain_says_why_it_cannot_act(api, site):
    assert site.watch().exits_0
    site.faults["gpu01"].add(RAIL_DOWN)
    site.watch()

    for kubeconfig, words in ((api.kubeconfig("drainer", services.free_address()), "refused"), (None, "forbidden")):
        with pytest.raises(UserError, match=f"Nothing was changed, since Kubernetes cannot be asked: .*{words}"):
            site.drain(kubeconfig=kubeconfig)
    refused = site.drain(kubeconfig=api.kubeconfig("reader"))
    assert refused.error and "Could not drain gpu01 in Kubernetes" in refused.message and "forbidden" in refused.message
    assert cordoned(api) == {}


def test_check_and_the_cap_change_nothing_and_a_second_drain_has_nothing_to_do(api, site):
    site.variables["readiness_kubeconfig"] = api.kubeconfig("drainer")
    site.watch()
    site.faults["gpu01"].add("unreachable")
    site.faults["gpu02"].add(RAIL_DOWN)
    site.watch()
    before = api.items("nodes")

    assert "Would drain gpu02 in Kubernetes" in site.drain(check=True, drain_cap_percent=50).message
    assert site.drain().error
    assert api.items("nodes") == before

    assert not site.drain(drain_cap_percent=50).error
    assert cordoned(api) == {"gpu04": "readiness: node.reachable", "gpu03": "readiness: rdma.port_state (mlx5_3)"}
    before = api.items("nodes")
    assert "0 drained, 0 returned, 2 still drained" in site.drain().message
    assert api.items("nodes") == before


def test_an_administrators_cordon_is_left_alone_even_with_our_old_annotation(api, site):
    site.variables.update(readiness_kubeconfig=api.kubeconfig("drainer"), readiness_drain_cap_percent=100)
    api.kubectl("cordon", "gpu04")
    for name in ("gpu01", "gpu02"):
        site.faults[name].add(RAIL_DOWN)
    site.watch()
    assert "Left alone: gpu01 in Kubernetes" in site.drain().message
    api.kubectl("uncordon", "gpu03")
    api.kubectl("cordon", "gpu03")

    for name in ("gpu01", "gpu02"):
        site.faults[name].remove(RAIL_DOWN)
    assert site.watch().exits_0
    site.drain()

    assert cordoned(api).keys() == {"gpu03", "gpu04"}


def test_a_node_whose_annotation_was_removed_stays_cordoned_after_its_repair(api, site):
    site.variables.update(readiness_kubeconfig=api.kubeconfig("drainer"), readiness_drain_cap_percent=100)
    for name in ("gpu01", "gpu02"):
        site.faults[name].add(RAIL_DOWN)
    site.watch()
    site.drain()

    api.kubectl("annotate", "node", "gpu03", f"{REASON}-")
    for name in ("gpu01", "gpu02"):
        site.faults[name].remove(RAIL_DOWN)
    assert site.watch().exits_0
    site.drain()

    assert cordoned(api) == {"gpu03": ""}


def test_a_cordon_that_comes_between_plan_and_change_is_not_taken_over(api, site, monkeypatch):
    site.faults["gpu01"].add(RAIL_DOWN)
    site.watch()
    carry_out = cordons.carry_out
    monkeypatch.setattr(cordons, "carry_out", lambda *given: (api.kubectl("cordon", "gpu04"), carry_out(*given)))

    assert "changed it in the meantime" in site.drain(kubeconfig=api.kubeconfig("drainer")).message
    assert cordoned(api) == {"gpu04": ""}
