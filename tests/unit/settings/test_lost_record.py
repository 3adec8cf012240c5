"""Restore on a node whose record of original values has been removed."""

import shutil

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base import paths
from lab.simulator import firewall
from support.runs import facts_of, judged
from support.settings import call, configure, restore, small_cluster

PEER = "192.0.2.7"
ONDEMAND = {"/etc/systemd/system/multi-user.target.wants/ondemand.service": ""}
IN_PART = "RESTORED IN PART: 1 of 1 nodes have lost original values"
MARKS_REMOVED = "  node001: had lost its record; removed what carries our mark"


def lose_folder(root):
    shutil.rmtree(f"{root}{paths.STATE_DIR}")


def lose_file(root):
    (root / paths.RECORD[1:]).unlink()


def files(cluster):
    """Everything but the values, which are in sysfs, procfs and the simulated GPUs."""
    values = ("node001/sys/", "node001/proc/", "node001/var/lib/simulator/machine")
    return {path: digest for path, digest in cluster.snapshot().items() if not path.startswith(values)}


@pytest.mark.parametrize(
    ("lose", "lost"),
    [
        (lose_file, "cpu_governor, gpu_persistence, gpu_clocks, gpudirect"),
        (
            lose_folder,
            "whichever of pci_acs, cpu_governor, numa_balancing, dcu_performance_level, gpu_persistence, gpu_clocks, "
            "gpudirect had been changed",
        ),
    ],
)
def test_everything_of_ours_is_found_by_its_mark(tmp_path, lose, lost):
    cluster = small_cluster(tmp_path, profile="h100", faults=["1:slurmd_memlock"], files=ONDEMAND)
    root, original = cluster.roots["node001"], files(cluster)
    configure(cluster, readiness_gpu_clocks="lock", readiness_firewall_extra_peers=[PEER])
    node = cluster.node("node001")
    assert firewall.accepts(node, PEER)
    assert all(gpu.locked_mhz for gpu in node.machine.accelerators)
    lose(root)

    before = cluster.snapshot()
    assert restore(cluster, check=True).startswith("WOULD RESTORE IN PART")
    assert cluster.snapshot() == before

    assert restore(cluster).splitlines() == [
        IN_PART,
        MARKS_REMOVED,
        f"  node001: the original values of {lost} are lost; ours stay until the next reboot",
    ]
    node = cluster.node("node001")
    assert files(cluster) == original
    assert not firewall.accepts(node, PEER)
    assert not any(gpu.locked_mhz for gpu in node.machine.accelerators)
    assert node.machine.harm == []
    assert restore(cluster).endswith("nothing to restore")


@pytest.mark.parametrize(("name", "args"), [("memlock", {}), ("cluster_firewall", {"peers": [PEER]})])
def test_a_setting_that_only_adds_is_restored_whole(cluster, root, name, args):
    original = cluster.snapshot()
    call(name, root, **args, **({"confirm_within_s": 0} if args else {}))
    lose_folder(root)
    assert restore(cluster).splitlines() == ["RESTORED: 1 of 1 nodes", MARKS_REMOVED]
    assert cluster.snapshot() == original


def test_rules_that_are_only_running_are_found(cluster, root):
    saved = (root / "etc/ufw/before.rules").read_text()
    call("cluster_firewall", root, peers=[PEER], confirm_within_s=0)
    (root / "etc/ufw/before.rules").write_text(saved)
    lose_folder(root)
    restore(cluster)
    assert not firewall.accepts(cluster.node("node001"), PEER)


def test_a_firewall_that_may_have_been_on_is_named(cluster, root):
    configure(cluster, tags=["memlock", "cluster_firewall"], readiness_firewall="disable")
    lose_folder(root)
    lines = restore(cluster).splitlines()
    assert (lines[0], lines[-1]) == (IN_PART, "  node001: ufw stays off, since it is not known whether it was on")


def test_a_new_record_does_not_hide_what_the_lost_one_listed(cluster, root):
    original = cluster.snapshot()
    configure(cluster, tags=["memlock"])
    lose_folder(root)
    configure(cluster, tags=["memlock", "cpu_governor"])
    assert f"{MARKS_REMOVED}; restored cpu_governor" in restore(cluster)
    assert cluster.snapshot() == original


@pytest.mark.parametrize(
    ("faults", "tags", "why"), [(["1:busy"], ["all"], "busy"), ([], ["memlock"], "run without tags")]
)
def test_nothing_is_swept_from_a_busy_node_or_under_a_tag(tmp_path, faults, tags, why):
    cluster = small_cluster(tmp_path, faults=faults, files={paths.LIMITS_FILE: "* - memlock unlimited\n"})
    before, summary = cluster.snapshot(), restore(cluster, tags=tags)
    assert (summary.startswith("NOT RESTORED"), why in summary) == (True, True)
    assert cluster.snapshot() == before


def test_the_link_that_masks_our_unit_is_the_sites(cluster, root):
    (root / paths.UNIT[1:]).symlink_to("/dev/null")
    assert restore(cluster).endswith("nothing to restore")


def test_without_root_a_node_is_not_called_restored(cluster, root, monkeypatch):
    facts = {**facts_of(root), "is_privileged": False}
    monkeypatch.setattr("support.settings.inspected", lambda *_: judged({"node001": facts}))
    assert restore(cluster) == "NOT RESTORED: 1 of 1 nodes\n  node001: restoring needs root"


def test_settings_that_the_tags_leave_out_are_named(cluster):
    configure(cluster, tags=["memlock"])
    assert restore(cluster, tags=["always"]).endswith("node001: kept memlock, which the tags leave out")
