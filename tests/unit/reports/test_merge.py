import json
import shutil
import tarfile
from xml.etree import ElementTree

import jsonschema
import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect import inspection
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import Finding, Remedy
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Node
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck.baseline import open_baseline
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._store import json_file
from support.engine import new_run, validate
from support.parts import Merged, addressed, checked, pod_facts, write_part
from support.reports import add_made_up_benchmarks, lose_contact, read_report, write_report

NAMES = [f"gpu{number:02}" for number in range(1, 6)]
FIRST, SECOND = (1, 2, 3), (4, 5)
SECOND_NAMES = {"gpu04", "gpu05"}


@pytest.fixture
def pod(sample):
    return lambda numbers, *faults, profile="h100": pod_facts(numbers, sample(*faults, profile=profile))


@pytest.fixture
def part(tmp_path):
    return lambda facts, **options: write_part(tmp_path / "parts", facts, **options)


@pytest.fixture
def merge(tmp_path):
    return lambda *paths, **options: Merged(paths, tmp_path / "merged", **options)


def test_two_healthy_pods_become_one_cluster(pod, part, merge):
    site = {"readiness_nccl_env": {"NCCL_IB_TC": 106, "HF_TOKEN": "private"}}
    first, second = part(pod(FIRST), **site), part(pod(SECOND), hours_ago=2, **site)

    merged = merge(first, second, readiness_node_count=5)

    report = merged.report
    jsonschema.validate(report, json.loads(json_file.SCHEMA_PATH.read_text()))
    assert merged.summary.startswith("READY (partial): 5 ready of 5\nMerged from 2 parts")
    assert "no collective or RDMA test has spanned them" in merged.summary
    assert (merged.error, merged.problems()) == (None, {})
    assert [it["nodes"] for it in report["merge"]["parts"]] == [NAMES[:3], NAMES[3:]]
    assert report["nodes"]["gpu04"]["checked_at"] == read_report(second)["run"]["started_at"]
    assert [it["nodes"] for it in report["pools"]["h100-80gb-hbm3"]["collectives"]] == [3, 2]
    assert (merged.folder / "hostfile").read_text().split()[::2] == NAMES
    assert "export NCCL_IB_TC='106'" in (merged.folder / "nccl.env").read_text()
    assert "private" not in (first / "report.json").read_text()
    assert {path.name for path in merged.folder.iterdir()} == {path.name for path in first.iterdir()}


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("old_driver", ("compare.versions", "warn")),
        ("old_kernel", ("compare.versions", "warn")),
        ("low_memory", ("host.memory_size", "warn")),
        ("rail_missing", ("rdma.rail_count", "fail")),
    ],
)
def test_a_whole_pod_that_differs_is_named(pod, part, merge, fault, expected):
    odd = part(pod(SECOND, fault))

    found = merge(part(pod(FIRST)), odd).problems()

    assert found[expected] == SECOND_NAMES
    assert expected not in merge(odd, readiness_baseline="none").problems()


def test_a_pod_with_other_firmware_is_named(pod, part, merge):
    facts = pod(SECOND)
    for port in (port for node in facts.values() for port in node["rdma"]["ports"]):
        port["firmware_version"] = "28.1.1"

    assert merge(part(pod(FIRST)), part(facts)).problems() == {("compare.firmware", "warn"): SECOND_NAMES}


def test_a_driver_that_only_one_pod_declared_is_still_compared(pod, part, merge):
    facts = pod(SECOND, "old_driver")
    for node in facts.values():
        node["gpu"]["driver_version"] = "580.1.1"
    second = part(facts, readiness_expect={"driver_version": "580.1"})

    findings = merge(part(pod(FIRST)), second).report["nodes"]["gpu04"]["findings"]

    assert ("driver", "warn") in [(it["component"], it["status"]) for it in findings]


def test_what_was_ordered_still_counts_without_the_inventory(pod, part, merge):
    merged = merge(*(part(pod(it), readiness_expect={"rail_gbits_s": 800}) for it in (FIRST, SECOND)))

    assert merged.problems() == {("rdma.port_rate", "fail"): set(NAMES)}


def test_a_pod_that_is_slower_but_above_the_mark_warns(pod, part, merge, tmp_path):
    slow = checked(pod(SECOND))
    for node in slow.nodes.values():
        node.measurements.collectives[0].busbw_gbytes_s = 360

    merged = merge(part(pod(FIRST)), write_report(slow, tmp_path / "slow"))

    assert merged.problems() == {("merge.speed", "warn"): SECOND_NAMES}


def test_pools_are_found_again_whatever_each_part_called_them(pod, part, merge):
    def with_half_the_rails(facts):
        for node in facts.values():
            del node["rdma"]["ports"][4:]
        return facts

    first = part({**pod(FIRST), **with_half_the_rails(pod((6, 7)))})
    second = part(with_half_the_rails(pod(SECOND)), hours_ago=1)

    pools = merge(first, second).report["pools"]

    assert list(read_report(second)["pools"]) == ["h100-80gb-hbm3"]
    assert read_report(first)["nodes"]["gpu06"]["pool"] == "h100-80gb-hbm3-2"
    assert sorted(pool["nodes"] for pool in pools.values()) == [NAMES[:3], ["gpu04", "gpu05", "gpu06", "gpu07"]]
    assert sorted([it["nodes"] for it in pool["collectives"]] for pool in pools.values()) == [[2, 2], [3]]


def test_pools_that_were_named_apart_stay_apart_until_the_merge_names_one(pod, part, merge):
    parts = part(pod(FIRST), readiness_pool="pod1"), part(pod(SECOND, "old_driver"), readiness_pool="pod2")

    apart, together = merge(*parts), merge(*parts, readiness_pool="training")

    assert "not compared because readiness_pool parts them: pod[1-2]" in apart.summary
    assert (apart.folder / "pools/pod2/hostfile").read_text().split()[::2] == NAMES[3:]
    assert together.problems()["compare.versions", "warn"] == SECOND_NAMES


def limited(run):
    run.not_selected = [name for name in NAMES if name not in run.nodes]
    return run


@pytest.mark.parametrize("source", ["inventory", "--limit"])
def test_a_missing_part_is_named(pod, merge, tmp_path, source):
    run = checked(pod(FIRST))
    first = write_report(limited(run) if source == "--limit" else run, tmp_path / "parts")

    merged = merge(first, inventory=NAMES if source == "inventory" else ())

    assert merged.error == "NOT READY (partial): 3 ready, 2 unproven of 5"
    assert "Missing: no part has a result for gpu[04-05]." in merged.summary
    assert "unnoticed" not in merged.summary
    assert (merged.folder / "slurm_exclude").read_text() == "gpu[04-05]\n"
    assert not (merged.folder / "drain_commands.txt").exists()


@pytest.mark.parametrize("inventory", [(), NAMES[:3]])
@pytest.mark.parametrize("told", ["the slice", "the merge"])
def test_a_missing_part_is_counted(pod, part, merge, told, inventory):
    counts = [{"readiness_node_count": 5 if told == whom else None} for whom in ("the slice", "the merge")]

    merged = merge(part(pod(FIRST), **counts[0]), inventory=inventory, **counts[1])

    assert merged.error == "NOT READY (partial): 3 ready, 2 missing of 5"
    assert merged.report["verdict"] == "not_ready"
    assert ElementTree.parse(merged.folder / "junit.xml").getroot().get("errors") == "1"


def test_without_a_size_the_merge_says_that_it_cannot_know(pod, part, merge):
    assert "A whole part could be missing unnoticed" in merge(part(pod(FIRST)), part(pod(SECOND))).summary


def test_a_node_that_left_the_inventory_is_ignored(pod, part, merge):
    merged = merge(part(pod(FIRST)), part(pod(SECOND)), inventory=NAMES[1:])

    assert list(merged.report["nodes"]) == NAMES[1:]
    assert "the inventory does not have them: gpu01" in merged.summary


@pytest.mark.parametrize("order", [1, -1])
def test_the_newest_result_of_a_node_wins(pod, part, merge, order):
    older = part({**pod(FIRST), **pod((2,), "rail_down")}, hours_ago=1)

    merged = merge(*[older, part(pod((2, 4, 5)))][::order])

    assert merged.statuses() == ["ready"] * 5
    assert "the newest result counts: gpu02" in merged.summary
    assert merged.problems() == {("merge.superseded", "warn"): {"gpu02"}}


def test_a_reboot_between_two_parts_is_no_repair(pod, part, merge):
    merged = merge(part({**pod(FIRST), **pod((2,), "hbm_failing:5")}, hours_ago=1), part(pod((2, 4, 5))))

    assert merged.problems()["history.cleared_errors", "fail"] == {"gpu02"}
    assert {it["node"] for it in merged.report["suspects"]} == {"gpu02"}


def test_an_audit_does_not_clear_a_failure_under_load(pod, part, merge, tmp_path):
    run = checked(pod(FIRST), hours_ago=1)
    run.nodes["gpu02"].add(Finding("benchmark.rail_bandwidth", "fail", remedy=Remedy("reseat", "the cable.")))

    merged = merge(write_report(run, tmp_path / "full"), part(pod(FIRST), audit=True))

    assert merged.statuses() == ["audited", "not_ready", "audited"]
    assert "Not used: 1 report" in merged.summary


def test_an_audit_among_full_runs_makes_the_whole_audited(pod, part, merge):
    merged = merge(part(pod(FIRST)), part(pod(SECOND), audit=True))

    assert (merged.report["verdict"], merged.report["run"]["check_mode"], merged.error) == ("audited", False, None)
    assert (merged.folder / "nccl.env").read_text().startswith("# Not tested")


def test_an_earlier_round_does_not_stand_in_for_a_missing_part(pod, part, merge):
    parts = part(pod(FIRST)), part(pod(SECOND), hours_ago=24)

    assert merge(*parts).problems() == {("merge.age", "unknown"): SECOND_NAMES}
    assert merge(*parts, readiness_merge_max_age_hours=25).statuses() == ["ready"] * 5


def test_a_node_that_was_alone_in_its_slice_is_unproven(pod, part, merge):
    assert merge(part(pod(FIRST)), part(pod((4,)))).problems() == {("merge.partner", "unknown"): {"gpu04"}}


def test_a_parts_failures_and_archives_are_kept(pod, part, merge, tmp_path):
    run = checked({**pod(FIRST), **pod((2,), "rail_down")})
    lose_contact(run.nodes["gpu03"])
    judge_facts(run)
    first = write_report(run, tmp_path / "first")

    merged = merge(first, part(pod((4, 5, 6))), part(pod((7, 8), "rail_missing")))

    assert merged.statuses() == ["ready", "not_ready", "unreachable", *["ready"] * 3, *["not_ready"] * 2]
    assert (merged.folder / "vendor/gpu02.tar.gz").read_bytes() == (first / "vendor/gpu02.tar.gz").read_bytes()
    with tarfile.open(merged.folder / "vendor/gpu07.tar.gz") as archive:
        assert b"FAIL rdma.rail_count" in archive.extractfile("gpu07/summary.txt").read()
    assert "NodeName=gpu[07-08]" in (merged.folder / "drain_commands.txt").read_text()


def test_waivers_of_the_parts_and_of_the_merge_both_count(pod, part, merge):
    waivers = [{"check": "rdma.port_rate", "nodes": ["gpu02"], "reason": "cable on order"}]
    first = part({**pod(FIRST), **pod((2,), "rail_degraded")}, readiness_waivers=waivers)
    second = part(pod(SECOND, "old_driver"), readiness_waivers=waivers)
    assert "waiver.stale" in read_report(second)["checks"]

    merged = merge(first, second, readiness_waivers=[{"check": "compare.versions", "reason": "upgrade on Monday"}])

    assert (merged.problems(), merged.statuses()) == ({}, ["ready"] * 5)


def test_a_waiver_that_has_expired_since_the_part_no_longer_counts(pod, part, merge):
    waiver = {"check": "rdma.port_state", "reason": "cable on order", "expires": "2999-01-01"}
    path = part({**pod(FIRST), **pod((2,), "rail_down")}, readiness_waivers=[waiver]) / "report.json"
    assert merge(path).statuses() == ["ready"] * 3
    path.write_text(path.read_text().replace("2999-01-01", "2020-01-01"))

    assert merge(path).statuses() == ["ready", "not_ready", "ready"]


def test_a_waiver_given_only_to_the_merge_makes_no_failed_node_ready(pod, part, merge):
    first = part({**pod(FIRST), **pod((2,), "rail_down")})

    merged = merge(first, readiness_waivers=[{"check": "rdma.port_state", "reason": "cable on order"}])

    assert merged.statuses() == ["ready", "unproven", "ready"]
    assert "it must be run again" in merged.summary


def trusting(facts, networks):
    layer = {"name": "ufw", "tool": "ufw", "peers": networks, "others": "", "is_lasting": True}
    for node in facts.values():
        node["firewall"].update(filters=[layer], running=["ufw"], enabled=["ufw"])
    return facts


@pytest.mark.parametrize(
    ("options", "status"), [({}, "fail"), ({"audit": True}, "warn"), ({"readiness_firewall": "leave"}, "warn")]
)
def test_a_firewall_that_trusts_only_its_own_part_is_named(pod, part, merge, options, status):
    first, second = trusting(pod(FIRST), "198.18.0.0/21"), trusting(pod(SECOND), "198.18.0.14/31")

    merged = merge(part(first, readiness_firewall_extra_peers=["198.18.0.0/21"]), part(second, **options))

    assert merged.problems() == merge(merged.folder).problems() == {("merge.firewall", status): SECOND_NAMES}
    assert "turns away 198.18.0.11/32, 198.18.0.12/31" in merged.summary
    assert "add 198.18.0.0/21 to readiness_firewall_extra_peers" in merged.summary


def test_merged_audits_show_whom_the_full_runs_would_shut_out(pod, part, merge):
    def audits(**site):
        return merge(*(part(trusting(pod(it), ""), audit=True, **site) for it in (FIRST, SECOND))).problems()

    assert audits()["merge.firewall", "warn"] == set(NAMES)
    assert audits(readiness_firewall_extra_peers=["198.18.0.0/21"]) == {("firewall.peers", "warn"): set(NAMES)}
    assert ("merge.firewall", "warn") not in audits(readiness_firewall="disable")


def test_each_parts_list_of_peers_is_stored_once(pod, part, merge):
    merged = merge(part(trusting(pod(FIRST), "198.18.0.0/21")), part(trusting(pod(SECOND), "198.18.0.0/25")))

    assert (merged.folder / "report.json").read_text().count("198.18.0.0/25") == 1


@pytest.mark.parametrize(("pool", "status"), [(None, "fail"), ("other", "warn")])
def test_an_address_that_two_parts_use_is_named(pod, part, merge, sample, pool, status):
    second = pod(SECOND)
    second["gpu04"]["network"] = addressed(json.loads(sample()), 2)["network"]

    merged = merge(part(pod(FIRST)), part(second, readiness_pool=pool))

    assert merged.problems() == {("merge.addresses", status): {"gpu02", "gpu04"}}


def test_ascend_ports_are_compared_across_parts(pod, part, merge):
    first, second = (part(pod((number,), profile="ascend910b")) for number in (1, 2))
    for folder in (first, second):
        assert read_report(folder)["verdict"] == "ready"
    facts = pod((2,), profile="ascend910b")
    facts["gpu02"]["gpu"] = {**pod((1,), profile="ascend910b")["gpu01"]["gpu"]}

    assert "npu.port_address" not in dict(merge(first, second).problems().keys())
    assert merge(first, part(facts)).problems()["npu.port_address", "fail"] == {"gpu01", "gpu02"}


def test_a_folder_a_glob_and_files_with_other_names_are_all_found(pod, part, merge, tmp_path):
    parts = part(pod(FIRST)), part(pod(SECOND))
    (tmp_path / "parts/a-diagnosis").mkdir()
    (tmp_path / "parts/a-diagnosis/diagnosis.json").write_text("{}")
    (tmp_path / "by hand [1]").mkdir()
    for number, folder in enumerate(parts):
        text = (folder / "report.json").read_text()
        (tmp_path / f"by hand [1]/pod{number}.json").write_text(text, encoding="utf-16", newline="\r\n")

    for path in ("parts", "parts/*", "**/report.json", "by hand [1]"):
        assert len(Merged([tmp_path / path], tmp_path.with_name(f"{tmp_path.name}-out")).report["merge"]["parts"]) == 2


def test_a_part_given_twice_counts_once(pod, part, merge, tmp_path):
    first = part(pod(FIRST), readiness_node_count=6)

    merged = merge(first, first, shutil.copy(first / "report.json", tmp_path / "copy.json"))

    assert merged.error == "NOT READY (partial): 3 ready, 3 missing of 6"
    assert (merged.report["merge"]["superseded"], merged.problems()) == ([], {})


def test_a_merge_can_be_merged_again(pod, part, merge):
    first, second = part(pod((1, 2))), part(pod((3, 4)))
    incomplete = merge(first, second, inventory=[*NAMES, "gpu06"]).folder

    alone, with_its_parts = (merge(incomplete, *more, part(pod((5, 6)))) for more in ((), (first, second)))

    assert alone.statuses() == with_its_parts.statuses() == ["ready"] * 6
    assert with_its_parts.report["merge"]["parts"][0]["nodes"] == []


def opened(baseline, selected, left_out, **variables):
    given = {"readiness_baseline": str(baseline), "readiness_report_dir": str(baseline / "later")}
    variables = validate({**given, "readiness_root": "/simulated", **variables})

    def make_nodes(names):
        return {name: Node(name, variables, name) for name in names}

    run = new_run(make_nodes(selected), left_out)
    open_baseline(run, make_nodes)
    return run


def test_a_merge_serves_as_baseline_and_its_missing_nodes_stay_unproven(pod, part, merge, tmp_path):
    merged = merge(part({**pod(FIRST), **pod((2,), "rail_down")}), part(pod(SECOND)), inventory=[*NAMES, "gpu06"])
    run = opened(merged.folder, ["gpu02"], ["gpu01", *NAMES[2:], "gpu06"])
    run.nodes["gpu02"].replies[inspection.FACTS.key()] = Reply({"ansible_facts": {"node_facts": pod((2,))["gpu02"]}})
    inspection.absorb_facts(run)
    add_made_up_benchmarks(run)

    report = read_report(write_report(run, tmp_path / "again"))

    assert list(run.earlier_nodes) == ["gpu01", *NAMES[2:]]
    assert (report["verdict"], report["counts"]) == ("not_ready", {"ready": 5, "unproven": 1})


def test_a_slice_takes_the_whole_clusters_report_as_baseline(pod, part, merge):
    whole = merge(part(pod(FIRST)), part(pod(SECOND))).folder

    run = opened(whole, ["gpu04"], ["gpu05"], readiness_node_count=5)
    inspection.absorb_facts(run)

    assert list(run.earlier_nodes) == ["gpu05"]
    with pytest.raises(UserError, match="another cluster"):
        opened(whole, ["a"], ["b"], readiness_node_count=5)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged, or is no JSON"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "newer .* Update the collection"),
        (lambda text: text.replace('"facts_like": "gpu04"', '"facts_like": "x"'), "the facts of gpu05 are incomplete"),
        (lambda text: text.replace('"facts":', '"other":'), "gpu04 has no facts"),
        (lambda text: text.replace('"checked_at": "2', '"checked_at": "on 2'), 'must be like "2027-03-31T09:30:00Z"'),
        (lambda text: text.replace('"variables": 0', '"variables": 7'), "variables are not in it"),
        (lambda text: text.replace('"is_live": false', '"is_live": true'), "only one of them is of live machines"),
    ],
)
def test_a_part_that_cannot_be_used_stops_the_merge(pod, part, merge, tmp_path, damage, message):
    path = part(pod(SECOND)) / "report.json"
    path.write_text(damage(path.read_text()))

    with pytest.raises(UserError, match=f"Nothing was merged: {path} .*{message}"):
        merge(part(pod(FIRST)), path)
    assert not (tmp_path / "merged").exists()


def test_two_pods_with_the_same_names_are_refused(pod, part, merge):
    twins = dict(zip(NAMES, pod(SECOND).values(), strict=False))

    with pytest.raises(UserError, match=r"of another cluster than .*: gpu\[01-02\] are other machines"):
        merge(part(pod(FIRST)), part(twins))


@pytest.mark.parametrize(
    ("claims", "given", "message"),
    [
        ((None, None), {"inventory": NAMES[:3]}, r"the inventory does not have its nodes gpu\[04-05\]"),
        ((None, None), {"inventory": NAMES, "address": "{}.other.example".format}, "had other addresses"),
        ((None, None), {"readiness_node_count": 4}, "readiness_node_count is 4, but there are 5 nodes"),
        ((5, 64), {}, "the cluster's size is 5 in .*, 64 in"),
        ((3, 3), {}, "the parts name 5 nodes"),
    ],
)
def test_parts_that_do_not_fit_the_cluster_are_refused(pod, part, merge, claims, given, message):
    parts = (part(pod(it), readiness_node_count=count) for it, count in zip((FIRST, SECOND), claims, strict=True))

    with pytest.raises(UserError, match=message):
        merge(*parts, **given)


def test_a_path_without_a_report_is_refused(pod, part, merge, tmp_path):
    with pytest.raises(UserError, match=r"has .*/pod\*, where there is no report"):
        merge(part(pod(FIRST)), tmp_path / "pod*")
    with pytest.raises(UserError, match="name the parts' reports"):
        merge()
