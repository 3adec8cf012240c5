import datetime
import json

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect import inspection
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Node
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck import stages as recheck
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck.baseline import open_baseline
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck.parts import VOLATILE_CHECKS
from support.engine import new_run, validate
from support.reports import add_made_up_benchmarks, fleet_facts, read_report, summary_of, write_report
from support.runs import problems

NAMES = [f"gpu{number:02}" for number in range(1, 6)]
EARLIER = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days=2)
DAY = f"{EARLIER:%Y-%m-%d}"


def opened(baseline, selected=("gpu02",), inventory=NAMES, address=None, **variables):
    given = {"readiness_baseline": str(baseline), "readiness_report_dir": f"{baseline}.later"}
    variables = validate({**given, "readiness_root": "/simulated", **variables})

    def make_nodes(names):
        return {name: Node(name, variables, address and address(name)) for name in names}

    run = new_run(make_nodes(selected), [name for name in inventory if name not in selected])
    open_baseline(run, make_nodes)
    return run


def answer(node, facts):
    node.replies[inspection.FACTS.key()] = Reply({"ansible_facts": {"node_facts": facts}}, None, "", None, 0, 2**32)


def rechecked(baseline, facts, name="gpu02", **variables):
    run = opened(baseline, [name], **variables)
    answer(run.nodes[name], facts)
    inspection.absorb_facts(run)
    add_made_up_benchmarks(run)
    return run


@pytest.fixture
def healthy(sample):
    return dict(fleet_facts(5, sample()))


@pytest.fixture
def baseline(fleet, tmp_path):
    def write(faults=None):
        run = fleet(5, faults)
        run.started_at = EARLIER
        add_made_up_benchmarks(run, {("gpu02", "mlx5_3"): 196})
        return write_report(run, tmp_path) / "report.json"

    return write


def test_a_repaired_node_joins_the_earlier_results(baseline, healthy, tmp_path):
    path = baseline({2: "rail_degraded:mlx5_3"})
    before = path.read_bytes()
    healthy["gpu02"]["rdma"]["ports"][3]["guid"] = "new"
    run = rechecked(path, healthy["gpu02"])

    folder = write_report(run, tmp_path)

    report = read_report(folder)
    assert summary_of(run).startswith("Checked now: gpu02 is ready.\nREADY (partial): 5 ready of 5\n")
    assert "No collective has spanned the cluster since" in summary_of(run)
    assert [node["checked_at"].startswith(DAY) for node in report["nodes"].values()] == [
        True,
        False,
        True,
        True,
        True,
    ]
    assert report["nodes"]["gpu01"] == json.loads(before)["nodes"]["gpu01"]
    assert report["pools"]["h100-80gb-hbm3"]["collectives"][0]["checked_at"].startswith(DAY)
    assert {(it["setting"], it["component"], it["before"]) for it in report["nodes"]["gpu02"]["since_baseline"]} == {
        ("status", None, "not_ready"),
        ("serial number", "mlx5_3", "0002:0003"),
        ("link rate in Gb/s", "mlx5_3", 200),
        ("bandwidth in Gb/s", "mlx5_3", 196),
    }
    assert (folder / "hostfile").read_text().split()[::2] == NAMES
    assert path.read_bytes() == before


def test_a_lone_node_is_compared_with_the_earlier_fleet(baseline, sample):
    facts = dict(fleet_facts(5, sample("old_firmware:mlx5_1", "rail_degraded:mlx5_3")))["gpu02"]

    found = problems(rechecked(baseline(), facts))

    assert {("gpu02", "compare.firmware", "warn", "mlx5_1"), ("gpu02", "rdma.port_rate", "fail", "mlx5_3")} <= found


def test_another_node_that_is_still_bad_fails_the_run(baseline, healthy, tmp_path):
    run = rechecked(baseline({2: "rail_down", 4: "rail_down"}), healthy["gpu02"])

    assert read_report(write_report(run, tmp_path))["counts"] == {"ready": 4, "not_ready": 1}
    assert run.summary.error


@pytest.mark.parametrize("fault", ["hbm_failing:5", "ecc_uncorrectable:5"])
def test_a_reboot_that_only_cleared_counters_is_no_repair(baseline, healthy, tmp_path, fault):
    first = rechecked(baseline({2: fault}), healthy["gpu02"])
    second = rechecked(write_report(first, tmp_path), healthy["gpu02"])

    assert problems(first) == problems(second) == {("gpu02", "history.cleared_errors", "fail", "GPU5")}


def test_the_checks_that_a_reboot_clears_exist():
    validate({})  # loads every check

    assert CATALOGUE.checks.keys() >= VOLATILE_CHECKS


def test_a_replaced_gpu_is_a_repair_and_its_history_follows_it(baseline, healthy, tmp_path):
    removed = dict(healthy["gpu02"]["gpu"]["devices"][5])
    healthy["gpu02"]["gpu"]["devices"][5].update(serial="new", uuid="GPU-new")
    repaired = rechecked(baseline({2: "hbm_failing:5"}), healthy["gpu02"])
    healthy["gpu04"]["gpu"]["devices"][0].update(serial=removed["serial"], uuid=removed["uuid"])

    reused = rechecked(write_report(repaired, tmp_path), healthy["gpu04"], "gpu04")

    assert problems(repaired) == set()
    assert ("gpu04", "history.cleared_errors", "fail", "GPU0") in problems(reused)


@pytest.mark.parametrize(
    ("fault", "statuses"), [("remap_pending", set()), ("gpu_off_bus", {"warn"}), ("memory_errors", {"warn"})]
)
def test_a_repair_that_needs_no_new_gpu_does_not_fail(baseline, healthy, fault, statuses):
    assert {
        status for _node, _check, status, _part in problems(rechecked(baseline({2: fault}), healthy["gpu02"]))
    } == statuses


def test_counters_that_grew_since_the_baseline_are_named(baseline, healthy):
    facts = healthy["gpu02"]
    facts["gpu"]["devices"][1]["memory_health"]["remapped_rows_uncorrected"] += 1
    facts["gpu"]["devices"][2]["memory_health"]["lifetime_corrected"] += 20_000
    facts["gpu"]["devices"][3]["memory_health"]["lifetime_corrected"] += 3
    facts["rdma"]["ports"][4]["counters"]["link_downed"] += 2
    facts["rdma"]["ports"][5]["counters"]["port_xmit_discards"] += 2

    assert problems(rechecked(baseline(), facts)) == {
        ("gpu02", "history.memory_errors", "fail", "GPU1"),
        ("gpu02", "history.memory_errors", "warn", "GPU2"),
        ("gpu02", "history.port_errors", "warn", "mlx5_4"),
    }


def borrowing(run, facts):
    for name in recheck.plan(run).values["nodes"]:
        answer(run.borrowed[name], facts[name])
    return recheck.borrow(run).values["partners"]


def test_the_partner_is_the_first_that_is_still_idle_and_healthy(baseline, healthy, sample):
    run = rechecked(baseline(), healthy["gpu02"])
    now = dict(fleet_facts(5, sample(), {1: sample("busy"), 3: sample("rail_down")}))

    assert borrowing(run, now) == ["gpu04"]
    assert [node.name for node in run.pools["h100-80gb-hbm3"]] == ["gpu02", "gpu04"]
    recheck.give_back(run)
    assert list(run.nodes) == ["gpu02"]


def test_a_named_partner_with_other_hardware_is_not_borrowed(baseline, healthy):
    run = rechecked(baseline(), healthy["gpu02"], readiness_partner="gpu05")
    healthy["gpu05"]["gpu"]["devices"][0]["serial"] = "other"

    assert borrowing(run, healthy) == []
    assert problems(run) == {("gpu02", "recheck.partner", "warn", None)}


def test_nothing_is_borrowed_under_check(baseline, healthy):
    run = rechecked(baseline(), healthy["gpu02"])
    run.check_mode = True

    assert borrowing(run, healthy) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows_works(baseline, encoding):
    path = baseline()
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")

    run = opened(path)
    inspection.absorb_facts(run)

    assert len(run.earlier_nodes) == 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged, or is no JSON"),
        (lambda text: "", "is damaged, or is no JSON"),
        (lambda text: "[]", "is no report.json"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "newer .* Update the collection"),
        (lambda text: text.replace('"status": "ready"', '"status": 3', 1), "nodes.gpu01.status is 3"),
        (lambda text: text.replace('"facts_like": "gpu01"', '"facts_like": "x"'), "the facts of gpu02 are incomplete"),
        (lambda text: text.replace('"gbits_s": 196', '"gbits_s": NaN'), "the number NaN"),
    ],
)
def test_a_damaged_baseline_is_refused(baseline, damage, message):
    path = baseline()
    path.write_text(damage(path.read_text()))

    with pytest.raises(UserError, match=f"No node was touched: readiness_baseline .*{message}"):
        opened(path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"inventory": ["gpu02", "a", "b"]}, r"another cluster: .* gpu\[01,03-05\]"),
        ({"address": "{}.other.example".format}, "another cluster: .* had other addresses"),
        ({"readiness_root": "/"}, "another cluster: .* were not live machines"),
        ({"readiness_partner": "gpu04"}, r"must be a node that passed .* gpu\[01,03,05\]"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused(baseline, given, message):
    with pytest.raises(UserError, match=message):
        inspection.absorb_facts(opened(baseline({4: "rail_down"}), **given))


def test_a_missing_baseline_is_refused(tmp_path):
    with pytest.raises(UserError, match="cannot be read"):
        opened(tmp_path)


def test_a_node_added_since_the_baseline_can_be_checked(baseline, sample, tmp_path):
    facts = dict(fleet_facts(6, sample()))["gpu06"]

    run = rechecked(baseline(), facts, "gpu06", inventory=[*NAMES, "gpu06", "gpu07"])

    assert read_report(write_report(run, tmp_path))["counts"] == {"ready": 6, "not_selected": 1}
