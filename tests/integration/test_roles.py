"""The roles in plays of a user's own. Plays that can share a playbook do, each on nodes of its own."""

import json
import os
import re
import shutil

import pytest
import yaml
from lab.simulator import build
from support.runs import PROJECT, facts_of, play

slow = pytest.mark.skipif("SLOW_TESTS" not in os.environ, reason="`make test-cores` runs it")

ROLE = "gpu_cluster.readiness."
LEAVE, LOCK = ({"readiness_gpu_clocks": mode} for mode in ("leave", "lock"))


def own_play(hosts, **content):
    return {"hosts": hosts, "gather_facts": False, **content}


def roles(*names):
    return [ROLE + name for name in names]


def imported(name, how="import_role", tasks_from=None, **keywords):
    return {how: {"name": ROLE + name, **({"tasks_from": tasks_from} if tasks_from else {})}, **keywords}


def saved(name, value):
    return {"copy": {"dest": f"{{{{ playbook_dir }}}}/{name}.json", "content": f"{{{{ ({value}) | to_json }}}}"}}


def run(folder, cluster, plays, *arguments, **variables):
    (folder / "own.yml").write_text(yaml.safe_dump(plays))
    env = {"ANSIBLE_COLLECTIONS_PATH": str(PROJECT / "collections"), "ANSIBLE_FORKS": "8"}
    played = play(cluster.inventory, *arguments, cwd=folder, playbook=folder / "own.yml", env=env, **variables)
    assert played.returncode or "NOT READY" not in played.output, played.output
    assert "[WARNING]" not in played.output, played.output
    return played


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def applied(cluster, name):
    record = cluster.roots[name] / "var/lib/gpu_cluster_readiness/record.json"
    return set(json.loads(record.read_text())["settings"]) if record.exists() else set()


def is_locked(cluster, name):
    return (cluster.roots[name] / "run/gpu_cluster_readiness/lock.json").exists()


def test_configure_works_by_itself_under_the_variables_of_its_own_scope(tmp_path):
    cluster = build(tmp_path / "cluster", 9)
    clocks = {"tasks_from": "gpu_clocks"}
    plays = [
        own_play("node001", roles=[*roles("prepare", "inspect"), {"role": ROLE + "configure", **LEAVE}]),
        own_play("node002", tasks=[imported("configure", **clocks, vars=LEAVE)]),
        own_play("node003", tasks=[imported("configure", "include_role", **clocks, vars=LEAVE)]),
        own_play("node004", tasks=[imported("prepare", vars=LEAVE), imported("configure", **clocks)]),
        own_play("node005", tasks=[imported("configure", **clocks, vars=LEAVE), imported("configure")]),
        own_play("node006", tasks=[imported("configure", tasks_from="cpu_governor")]),
        own_play("node007", tasks=[imported("configure", when=False), imported("benchmark_rdma", when=False)]),
        own_play(
            "node008", vars=LEAVE, tasks=[imported("prepare", vars=LOCK), imported("configure", **clocks, vars=LEAVE)]
        ),
        own_play(
            "node009", tasks=[imported("inspect", vars=LOCK), {"set_fact": LEAVE}, imported("configure", **clocks)]
        ),
    ]

    played = run(tmp_path, cluster, plays)

    assert played.returncode == 0, played.output
    but_clocks = {"cpu_governor", "memlock", "gpu_persistence", "gpudirect"}
    changed = [applied(cluster, name) - {"cluster_firewall"} for name in cluster.roots]
    assert changed == [but_clocks, set(), set(), set(), {*but_clocks, "gpu_clocks"}, {"cpu_governor"}, *[set()] * 3]
    assert not any(is_locked(cluster, name) for name in cluster.roots)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"serial": 1, "roles": roles("prepare", "inspect", "release", "report")}, "cannot run under `serial`"),
        ({"roles": roles("watch", "configure", "report")}, "cannot be part of a watch"),
        ({"roles": roles("launcher")}, "step of another role"),
        ({"tasks": [imported("configure", when="inventory_hostname == 'node002'")]}, "skips the role on node001 only"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, content, reason):
    cluster = build(tmp_path / "cluster", 2)
    before = cluster.snapshot()

    played = run(tmp_path, cluster, [own_play("all", **content)])

    assert played.returncode == 2 and reason in played.output, played.output
    assert cluster.snapshot() == before


def test_without_a_report_a_failing_module_shows_why_and_its_node_fails(tmp_path):
    cluster = build(tmp_path / "cluster", 3, faults=["3:unreachable"])
    smi = cluster.roots["node002"] / "usr/bin/nvidia-smi"
    smi.unlink(), shutil.copy(cluster.roots["node001"] / "usr/bin/nvidia-smi", smi)
    break_smi = {"copy": {"dest": str(smi), "content": "#!/bin/sh\necho no devices; exit 9\n"}, "run_once": True}
    tasks = [imported("inspect"), break_smi, imported("configure", tasks_from="gpu_persistence")]

    played = run(tmp_path, cluster, [own_play("all", tasks=tasks)], "-v", readiness_nccl_env={"HF_TOKEN": "s3cr3t"})

    failed = dict(re.findall(r"^(node\d+) +: .*failed=(\d)", played.output, re.MULTILINE))
    assert (played.returncode, failed) == (2, {"node001": "0", "node002": "1", "node003": "1"}), played.output
    facts, setting = (task(played, f"({module})") for module in ("node_facts", "gpu_persistence"))
    assert "ok: [node003]" not in facts and re.search(r"fatal: \[node003\].*node_facts: unreachable: ", facts)
    assert re.search(r"changed: \[node001\].*arguments.*persist.*module.*gpu_persistence.*result", setting)
    setting = task(played, "(gpu_persistence)", -1)
    assert "ok: [node002]" not in setting and re.search(r"fatal: \[node002\].*gpu_persistence: .*nvidia-smi", setting)
    assert not any(is_locked(cluster, name) for name in cluster.roots)


def task(played, name, position=0):
    """What one task printed."""
    return [text for text in played.output.split("\nTASK [") if name in text.partition("\n")[0]][position]


def test_tasks_and_later_plays_can_read_the_results_and_a_nodes_text_stays_text(tmp_path):
    cluster = build(tmp_path / "cluster", 3, tuned=True, faults=["2:rail_down:mlx5_3"])
    cluster.node("node001").write("/proc/sys/kernel/osrelease", "{{ 6 * 7 }}\n")
    expect = {"readiness_expect": {"kernel_version": facts_of(cluster.roots["node003"])["host"]["kernel"]}}
    first = [imported("inspect", vars=expect), saved("{{ inventory_hostname }}", "readiness_node"), imported("report")]
    later = [saved("verdict", "cluster_readiness"), saved("last", "hostvars.node001.readiness_node")]

    played = run(tmp_path, cluster, [own_play("all", tasks=first), own_play("localhost", tasks=later)])

    assert played.returncode == 2, played.output
    good, bad = read(tmp_path, "node003"), read(tmp_path, "node002")
    assert (good["status"], good["pool"], len(good["rails"])) == ("audited", "h100-80gb-hbm3", 8)
    assert bad["status"] == "not_ready"
    assert ("rdma.port_state", "mlx5_3") in [(it["check"], it["component"]) for it in bad["problems"]]
    # The report was not given readiness_expect, and still judges by it.
    for described in (read(tmp_path, "node001"), read(tmp_path, "last")):
        assert described["status"] == "not_ready"
        assert [it["observed"] for it in described["problems"] if it["check"] == "node.as_ordered"] == ["{{ 6 * 7 }}"]
    assert (read(tmp_path, "verdict")["verdict"], read(tmp_path, "verdict")["counts"]["not_ready"]) == ("not_ready", 2)


def test_a_benchmark_role_fails_its_nodes_unless_a_report_is_sure_to_follow(tmp_path):
    cluster = build(tmp_path / "cluster", 2, tuned=True, faults=["2:slow_gpu:2"])
    framework = imported("framework", when="readiness_node.status == 'audited'")
    tasks = [imported("inspect"), framework, imported("report", when="groups.all | length > 9")]

    played = run(tmp_path, cluster, [own_play("all", tasks=tasks)])

    assert played.returncode == 2, played.output
    assert re.findall(r"fatal: \[(\w+)\].*not ready: framework.matmul_speed GPU2", played.output) == ["node002"]
    assert not any(is_locked(cluster, name) for name in cluster.roots)


@slow
def test_each_half_of_the_collectives_works_by_itself(tmp_path):
    cluster = build(tmp_path / "cluster", 4, tuned=True)
    halves = {"node001,node002": "within_nodes", "node003,node004": "across_nodes"}
    plays = [own_play(hosts, tasks=[imported("benchmark_collective", tasks_from=it)]) for hosts, it in halves.items()]

    played = run(tmp_path, cluster, plays, readiness_benchmark_profile="quick")

    assert played.returncode == 0, played.output
    assert (played.output.count("All-reduce within each node"), played.output.count("All-reduce over 2")) == (2, 1)


@pytest.mark.parametrize(
    "later",
    [
        [{"meta": "end_play"}, imported("report")],
        [{"include_role": {"name": ROLE + "report", "apply": {"tags": ["report"]}}}],
    ],
)
def test_a_report_that_can_be_skipped_does_not_hide_a_broken_node(tmp_path, later):
    cluster = build(tmp_path / "cluster", 1, tuned=True, faults=["1:remap_failed"])

    played = run(tmp_path, cluster, [own_play("all", tasks=[imported("inspect"), *later])], "--skip-tags", "report")

    assert played.returncode == 2 and "not ready: gpu.row_remap" in played.output, played.output


def test_a_run_that_was_cut_short_does_not_lock_out_the_next_play(tmp_path):
    cluster = build(tmp_path / "cluster", 1)
    cut_short = [imported("configure", tasks_from="memlock"), {"fail": {}}, imported("report")]
    second = [imported("configure", tasks_from="cpu_governor"), imported("report", check_mode=True)]
    plays = [own_play("all", tasks=[{"block": cut_short, "rescue": [{"debug": {}}]}]), own_play("all", tasks=second)]

    played = run(tmp_path, cluster, plays)

    assert played.returncode == 0, played.output
    assert applied(cluster, "node001") == {"memlock", "cpu_governor"} and not is_locked(cluster, "node001")


def test_the_shipped_playbook_can_be_imported_before_a_play_that_reads_its_verdict(tmp_path):
    cluster = build(tmp_path / "cluster", 2, tuned=True)
    later = own_play(
        "node002", check_mode=False, tasks=[saved("it", "[cluster_readiness.verdict, readiness_node.status]")]
    )

    played = run(tmp_path, cluster, [{"import_playbook": ROLE + "cluster_ready"}, later], "--check")

    assert played.returncode == 0, played.output
    assert read(tmp_path, "it") == ["audited", "audited"]


@slow
def test_a_recheck_in_a_users_play_keeps_its_partner_from_role_to_role(tmp_path):
    cluster, quick = build(tmp_path / "cluster", 2, tuned=True), {"readiness_benchmark_profile": "quick"}
    assert play(cluster.inventory, cwd=tmp_path, **quick).returncode == 0
    recheck = example_of("recheck")
    recheck[0]["tasks"][1]["vars"] = quick

    played = run(tmp_path, cluster, recheck, "--limit", "node002")

    assert played.returncode == 0, played.output
    assert {it["partner"] for it in played.report["nodes"]["node002"]["measurements"]["rails"].values()} == {"node001"}
    assert not is_locked(cluster, "node001")


def test_a_report_on_some_hosts_only_cannot_pass_for_the_whole(tmp_path):
    cluster = build(tmp_path / "cluster", 2, tuned=True)
    tasks = [imported("report", "include_role", when="inventory_hostname == 'node002'")]

    played = run(tmp_path, cluster, [own_play("all", tasks=tasks)])

    assert played.returncode == 2, played.output
    assert {name: it["status"] for name, it in played.report["nodes"].items()} == {
        "node001": "unproven",
        "node002": "audited",
    }


EXAMPLES = {
    ("prepare", "inspect", "configure", "release", "restore", "diagnose"): ["Changed node001", "RESTORED: 1 of 1"],
    ("dcgm", "framework", "launcher", "benchmark_collective", "benchmark_rdma", "recheck"): [
        *("(dcgm_diagnostics)", "(framework_probe)", "(collective_benchmark)", "(rdma_bandwidth)"),
    ],
    ("training", "storage"): ["Training on 1 nodes", "Storage at /raid"],
    ("fabric",): ["(fabric_facts)", "Fabric: 12 switches"],
    ("watch", "drain"): ["This was a watch", "UPDATED: 0 drained"],
    ("tools",): ["WOULD EQUIP: 1 of 1"],
    ("report", "merge"): ['"cluster_readiness.headline": "AUDITED', "Write the report"],
}


def test_every_role_has_an_example():
    assert sorted(name for names in EXAMPLES for name in names) == sorted(
        it.name for it in (PROJECT / "roles").iterdir()
    )


@slow
@pytest.mark.parametrize(("names", "printed"), EXAMPLES.items(), ids=lambda it: it[0])
def test_the_examples_in_the_readmes_run(tmp_path, names, printed):
    cluster = build(tmp_path / "cluster", 1, tuned="configure" not in names)
    for pod in ("pod1", "pod2"):
        (tmp_path / pod).symlink_to("reports/latest")

    played = run(tmp_path, cluster, [it for name in names for it in example_of(name)])

    assert played.returncode == 0, played.output
    assert all(text in played.output for text in printed), played.output


def example_of(role):
    return yaml.safe_load(
        re.search(r"```yaml\n(.*?)```", (PROJECT / "roles" / role / "README.md").read_text(), re.S)[1]
    )
