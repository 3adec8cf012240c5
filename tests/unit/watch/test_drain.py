"""What the drain decides, with Slurm's answers scripted. The test hosts have the real Slurm."""

import shutil
from dataclasses import asdict

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.slurm_nodes import SlurmNode
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._kubernetes import matching
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._kubernetes.api import ApiNode
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import drain_reason
from lab.simulator import build
from support.modules import run_module
from support.reports import HOSTILE
from support.site import VISIBLE, Site

RAIL_DOWN, FOR_THE_RAIL = "rail_down:mlx5_3", "readiness: rdma.port_state (mlx5_3)"


def undated(reason):
    return reason and reason.partition(", since ")[0]


class SlurmSite(Site):
    def __init__(self, folder, count=4):
        super().__init__(folder, count, "h100")
        self.slurm = {name: SlurmNode(name, name, name, ["IDLE"], None) for name in self.numbers}

    def scontrol(self, _node, arguments):
        for update in arguments["updates"]:
            self.set(update["name"], update["reason"], "IDLE+DRAIN" if update["reason"] else "IDLE")
        return Reply({"problems": {}} if arguments["updates"] else {"nodes": list(map(asdict, self.slurm.values()))})

    def set(self, name, reason, state="IDLE+DRAIN"):
        self.slurm[name].states, self.slurm[name].reason = state.split("+"), reason

    def drained(self):
        return {name: undated(node.reason) for name, node in self.slurm.items() if node.is_drained}

    def watch_and_drain(self, **variables):
        self.watch()
        return self.drain(**variables)


@pytest.fixture
def site(tmp_path):
    return SlurmSite(tmp_path)


def test_a_failure_under_load_is_returned_only_after_that_test_even_if_watches_follow(site):
    site.faults["gpu02"].add("slow_rail")
    site.run()
    site.drain()
    site.faults["gpu02"].clear()
    site.watch_and_drain()
    assert site.drained() == {"gpu02": "readiness: benchmark.rail_bandwidth (mlx5_3 under-load)"}

    site.recheck("gpu02")
    site.watch(keep_reports=1)

    assert "Would return gpu02" in site.drain(check=True).message and site.drained()
    assert "Returned gpu02" in site.watch_and_drain().message and not site.drained()


@pytest.mark.parametrize("forget", ["the folder", "afresh"])
@pytest.mark.parametrize(
    ("fault", "is_returned"),
    [("slow_rail", False), (f"under_load:{RAIL_DOWN}", False), ("xid:3", False), (RAIL_DOWN, True)],
)
def test_without_its_history_a_node_is_returned_only_from_what_a_watch_can_prove(site, forget, fault, is_returned):
    site.faults["gpu02"].add(fault)
    site.run(check=fault in VISIBLE)
    site.drain()
    site.faults["gpu02"].clear()
    if forget == "the folder":
        shutil.rmtree(site.reports)

    assert site.watch(baseline="none" if forget == "afresh" else "").exits_0
    said = site.drain().message

    assert (not site.drained(), "no report shows that it has passed" not in said) == (is_returned, is_returned)


def test_after_lost_reports_a_check_that_passes_for_want_of_a_past_returns_nothing(site):
    site.faults["gpu02"].add("xid:3")
    site.watch_and_drain()
    site.faults["gpu02"].clear()
    site.watch_and_drain()
    shutil.rmtree(site.reports)

    site.watch_and_drain(), site.watch_and_drain()

    assert site.drained() == {"gpu02": "readiness: history.cleared_errors (GPU3)"}


@pytest.mark.parametrize(
    ("fault", "event"),
    [("socket_fallback", "replaced"), ("xid:3", "replaced"), ("slow_rail", "lost"), ("xid:3", "lost")],
)
def test_a_node_without_a_past_is_returned_once_it_was_ready_even_if_a_watch_comes_between(site, fault, event):
    site.faults["gpu02"].add(fault)
    site.run()
    site.drain()
    site.faults["gpu02"].clear()
    if event == "lost":
        shutil.rmtree(site.reports)
    else:
        site.replace_gpus("gpu02", range(8))
        site.edits["gpu02"].append(lambda facts: [it.update(guid=f"new{it['guid']}") for it in facts["rdma"]["ports"]])
    assert site.watch().exits_0 and "Still drained: gpu02" in site.drain().message

    site.run()

    assert "Returned gpu02" in site.watch_and_drain().message


def test_a_waiver_of_another_part_returns_nothing_nor_does_a_pasted_reason_forget_the_load(site):
    def flaps(*names):
        return lambda facts: facts["errors"].update(link_flaps=[{"name": name, "count": 40} for name in names])

    site.variables["readiness_waivers"] = [{"check": "network.link_flaps", "component": "mlx5_5", "reason": "known"}]
    site.edits["gpu02"] = [flaps("mlx5_3", "mlx5_5")]
    assert "network.link_flaps (under-load)" in (site.watch().folder / "drain_commands.txt").read_text()
    site.drain()
    site.edits["gpu02"] = [flaps("mlx5_5")]
    shutil.rmtree(site.reports)

    assert site.watch().exits_0 and "Still drained: gpu02" in site.drain().message


def test_a_pass_from_before_the_failure_returns_nothing(site, tmp_path):
    site.watch()
    site.faults["gpu02"].add(RAIL_DOWN)
    site.watch(report_dir=str(tmp_path / "other"))
    site.drain(report_dir=str(tmp_path / "other"))
    assert site.slurm["gpu02"].reason == f"{FOR_THE_RAIL}, since 2027-03-01T09:02:00Z"

    assert "Still drained: gpu02" in site.drain().message and site.drained()


def test_the_cap_counts_our_drains_that_the_report_lacks_or_that_slurm_has_added_to(site):
    site.faults["gpu03"].add(RAIL_DOWN)
    site.set("gpu02", f"{FOR_THE_RAIL} : Kill task failed")

    for limit in (["gpu03"], []):
        site.watch(*limit)
        assert "2 of the 4 nodes" in site.drain().message
    assert site.drained().keys() == {"gpu02"}


def test_a_failed_node_that_is_in_no_scheduler_is_named(site):
    del site.slurm["gpu04"]
    site.faults["gpu04"].add(RAIL_DOWN)
    site.edits["gpu04"].append(lambda facts: facts["activity"].update(slurm=None))

    ending = site.watch_and_drain()

    assert not ending.error and "Left alone: gpu04: it has failed, but is in none" in ending.message


def test_a_merge_is_as_stale_as_its_parts(site):
    part = site.watch().folder
    site.wait(hours=3)
    site.merge(part)

    with pytest.raises(UserError, match="is stale: it is of 2027-03-01T09:01"):
        site.drain()


def test_a_new_failure_joins_the_reason_and_a_waiver_returns_the_node(site):
    site.faults["gpu02"].add(RAIL_DOWN)
    site.watch_and_drain()
    site.faults["gpu02"] = {"xid:3"}

    site.watch_and_drain()

    assert site.drained() == {"gpu02": "readiness: gpu.xid (GPU3)"}
    site.variables["readiness_waivers"] = [{"check": "gpu.xid", "reason": "the vendor has cleared it"}]
    site.watch_and_drain()
    assert site.drained() == {}


def test_a_node_is_not_returned_while_unproven_held_or_on_an_old_result(site):
    site.set("gpu02", FOR_THE_RAIL)
    site.edits["gpu02"] = [lambda facts: facts.update(is_privileged=False)]
    assert "Still drained: gpu02 in Slurm: it is unproven" in site.watch_and_drain().message
    lease = {"run": "0" * 12, "owner": "a colleague", "process": "elsewhere 1", "seconds_left": 900}
    site.edits["gpu02"] = [lambda facts: facts["activity"].update(lease=lease)]
    assert "another run is working on it" in site.watch_and_drain().message
    site.edits["gpu02"] = []
    site.watch()
    site.wait(hours=3)
    site.watch("gpu01")
    assert "its result is of 2027-03-01T09" in site.drain().message
    assert site.drained() == {"gpu02": FOR_THE_RAIL}


@pytest.mark.parametrize(
    ("state", "reason", "is_ours"),
    [
        ("DOWN+DRAIN+NOT_RESPONDING", f"{FOR_THE_RAIL} : Not responding", True),
        ("MIXED+DRAIN", "readiness: rdma.port_state", True),  # pasted from drain_commands.txt
        ("IDLE+DRAIN", f"{FOR_THE_RAIL} : Kill task failed", False),
        ("IDLE+DRAIN", f"{FOR_THE_RAIL}, keep out until Monday", False),
        ("IDLE+DRAIN+REBOOT_REQUESTED", FOR_THE_RAIL, False),
        ("IDLE+DRAIN", "readiness: testing", False),
        ("IDLE+DRAIN", None, False),
        ("DOWN+NOT_RESPONDING", "Not responding", False),
    ],
)
def test_only_our_own_mark_is_touched(site, state, reason, is_ours):
    site.faults["gpu01"].add("xid:3")
    for name in ("gpu01", "gpu02"):
        site.set(name, reason, state)

    site.watch_and_drain(drain_cap_percent=100)

    after = ["readiness: gpu.xid (GPU3)", None] if is_ours else [reason] * 2
    assert [undated(site.slurm[name].reason) for name in ("gpu01", "gpu02")] == after


def test_the_cap_counts_earlier_drains_and_unreachable_nodes_and_then_nothing_is_changed(tmp_path):
    site = SlurmSite(tmp_path, 20)
    site.set("gpu20", FOR_THE_RAIL)
    site.faults["gpu01"].add("unreachable")  # never seen, so it has no pool
    site.faults["gpu20"].add(RAIL_DOWN)
    assert not site.watch_and_drain().error
    site.faults["gpu20"].clear()
    site.faults["gpu02"].add("unreachable")
    site.faults["gpu03"].add(RAIL_DOWN)

    stopped = site.watch_and_drain()

    assert stopped.error and "3 of the 20 nodes" in stopped.message and "the cap is 2: gpu[01-03]" in stopped.message
    assert site.drained().keys() == {"gpu01", "gpu20"}
    assert not site.drain("gpu20").error and not site.drain("gpu02").error and site.drain("gpu03").error
    assert site.drained().keys() == {"gpu01", "gpu02"}


def test_an_unreachable_node_keeps_slurms_name_for_it_unless_slurm_has_switched_it_off(site):
    site.slurm["gpu01"].name = "n1"
    site.slurm = {node.name: node for node in site.slurm.values()}
    site.edits["gpu01"].append(lambda facts: facts["activity"]["slurm"].update(node_name="n1"))
    site.watch()
    for name in ("gpu01", "gpu02"):
        site.faults[name].add("unreachable")
    site.set("gpu02", None, "IDLE+POWERED_DOWN")
    site.watch()

    assert site.watch().slurm_exclude == "gpu02,n1"
    assert not site.drain().error and site.drained() == {"n1": "readiness: node.reachable"}


def test_a_failed_node_that_slurm_does_not_list_fails_the_run(site):
    del site.slurm["gpu04"]
    site.faults["gpu04"].add(RAIL_DOWN)

    ending = site.watch_and_drain()

    assert ending.error and "Could not drain gpu04" in ending.message


def test_another_node_runs_scontrol_if_the_first_has_died_since_the_report(site):
    site.faults["gpu04"].add(RAIL_DOWN)
    site.watch()
    site.faults["gpu01"].add("unreachable")

    assert not site.drain().error and site.drained() == {"gpu04": FOR_THE_RAIL}


def test_what_is_refused_before_anything_is_changed(site):
    with pytest.raises(UserError, match="does not exist"):
        site.drain()
    site.faults["gpu02"].add(RAIL_DOWN)
    site.watch()
    with pytest.raises(UserError, match="were not live machines"):
        site.drain(root="/")
    for hours in (3, -6):
        site.wait(hours=hours)
        with pytest.raises(UserError, match="is stale"):
            site.drain()
    site.watch()
    site.scontrol = lambda *_: Reply(failure="failed", reason="Unable to contact slurm controller")
    with pytest.raises(UserError, match="Slurm cannot be asked: on gpu01, Unable to contact"):
        site.drain()
    assert site.drained() == {}


def test_the_module_leaves_a_node_alone_that_somebody_has_changed_since_the_plan(tmp_path):
    cluster = build(tmp_path / "cluster", 2, faults=["1:slurm_in_service"])
    updates = [{"name": name, "reason": FOR_THE_RAIL} for name in cluster.roots]

    result = run_module("internal_slurm", root=str(cluster.roots["node001"]), updates=updates)

    assert result["problems"] == {"node002": "somebody has changed it in the meantime"}
    listed = run_module("internal_slurm", root=str(cluster.roots["node002"]))["nodes"]
    assert [it["reason"] for it in listed] == [FOR_THE_RAIL, "acceptance"]


def test_a_reason_can_be_read_back_whatever_a_node_calls_its_parts():
    reason = drain_reason.written({"gpu.xid": [HOSTILE, "a), b.c (d"], "custom.my check": list("abcdef")})

    assert drain_reason.read(reason).parts.keys() == {"gpu.xid", "custom.my_check"}
    assert reason.isascii() and not set(reason) & set("'\"`$;\n")


@pytest.mark.parametrize(
    ("machines", "nodes", "matches"),
    [
        (["m1 u1 b1", "m2 u2 b2"], ["m2 U2 b2", "m1 U1 b1"], {0: 1, 1: 0}),
        (["m1 u1 b1"], ["m1 u1 b9"], {0: 0}),  # rebooted since
        (["m u b1", "m u b2"], ["m u b2", "m u b1"], {0: 1, 1: 0}),  # one image on boards with a placeholder
        (["m u b1", "m u b2"], ["m u b2"], {1: 0}),
        (["m u b1", "m u b2"], ["m u b8", "m u b9"], {}),
        (["m u1 b1"], ["m u2 b2"], {}),  # another cluster from the same image
        (["m1 u1 b1"], ["m1 u1 b0", "m1 u1 b1"], {0: 1}),  # its former name is still registered
        (["m1 u1 b1"], ["m9 u1 b1"], {0: 0}),  # a kubelet in a container
        (["- - -"], ["- - -"], {}),
    ],
)
def test_a_machine_is_matched_by_its_ids_or_not_at_all(machines, nodes, matches):
    def ids(text):
        return [word.strip("-") for word in text.split()]

    listed = [ApiNode(str(at), "1", *ids(text), False, False, {}, {}, {}) for at, text in enumerate(nodes)]

    found = matching.match({at: matching.MachineIds(*ids(text)) for at, text in enumerate(machines)}, listed)

    assert {at: int(node.name) for at, node in found.items()} == matches
