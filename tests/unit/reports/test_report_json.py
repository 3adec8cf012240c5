import copy
import json
import re

import jsonschema
import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.busy import Busy
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import document
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._store import deltas, json_file
from support.reports import add_made_up_benchmarks, lose_contact, read_report, write_report
from support.runs import facts_of, judged

SCHEMA = json.loads(json_file.SCHEMA_PATH.read_text())


@pytest.fixture
def mixed(fleet, tmp_path):
    waiver = {"check": "rdma.port_rate", "nodes": ["gpu05"], "reason": "cable on order"}
    run = fleet(6, {2: "rail_degraded", 4: "no_nvidia_smi", 5: "rail_degraded"}, readiness_waivers=[waiver])
    lose_contact(run.nodes["gpu03"])
    run.nodes["gpu06"].busy = Busy("work", "python runs on GPU0")
    run.not_selected = ["gpu07"]
    judge_facts(run)
    add_made_up_benchmarks(run)
    return read_report(write_report(run, tmp_path))


def test_the_whole_inventory_is_listed_with_its_statuses(mixed):
    statuses = [node["status"] for node in mixed["nodes"].values()]

    assert statuses == ["ready", "not_ready", "unreachable", "unproven", "ready", "busy", "not_selected"]
    assert (mixed["schema_version"], mixed["verdict"], mixed["partial"]) == (1, "not_ready", True)


def test_a_waived_finding_keeps_its_status_and_shows_the_waiver(mixed):
    (finding,) = (it for it in mixed["nodes"]["gpu05"]["findings"] if it["waiver"])

    assert (finding["check"], finding["status"], finding["component"]) == ("rdma.port_rate", "fail", "mlx5_0")
    assert finding["waiver"] == {"reason": "cable on order", "expires": None}
    assert finding["remedy"].startswith("Reseat: ")
    assert finding["remedy_kind"] == "reseat"


def test_the_verdict_covers_only_the_selected_nodes(fleet):
    run = fleet(2)
    run.not_selected = ["gpu03"]
    assert document.build(run)["verdict"] == "audited"

    add_made_up_benchmarks(run)
    assert document.build(run)["verdict"] == "ready"


def test_a_node_without_a_benchmark_result_says_which(fleet):
    run = fleet(2)
    add_made_up_benchmarks(run)
    findings = run.nodes["gpu02"].stage_findings
    findings[:] = [finding for finding in findings if finding.check != "benchmark.rail_bandwidth"]

    node = document.build(run)["nodes"]["gpu02"]

    assert (node["status"], node["reason"]) == (
        "unproven",
        "it must be run again, since it has no result of the rail test",
    )


def test_a_report_is_written_when_every_node_is_down(fleet, tmp_path):
    run = fleet(2)
    for node in run.nodes.values():
        lose_contact(node)
    judge_facts(run)

    folder = write_report(run, tmp_path)

    assert read_report(folder)["counts"] == {"unreachable": 2}
    assert (folder / "hostfile").read_text() == ""


def test_a_machine_without_accelerators_shows_its_cpus_and_pci_devices(tmp_path):
    root = tmp_path / "root"
    for path, text in {
        "sys/devices/system/cpu/online": "0-5",
        "sys/bus/pci/devices/0000:00:03.0/vendor": "0x1af4",
    }.items():
        (root / path).parent.mkdir(parents=True)
        (root / path).write_text(text)

    node = read_report(write_report(judged({"plain": facts_of(root)}), tmp_path / "reports"))["nodes"]["plain"]

    assert node["status"] == "not_ready"
    assert node["facts"]["cpu"]["count"] == 6
    assert [device["vendor_id"] for device in node["facts"]["pci"]["devices"]] == ["1af4"]


def test_every_nodes_facts_can_be_rebuilt_from_their_difference(fleet, tmp_path):
    run = fleet(4, {2: "gpu_off_bus", 3: "no_driver"})

    nodes = read_report(write_report(run, tmp_path))["nodes"]

    for name in ("gpu02", "gpu03", "gpu04"):
        model = nodes[nodes[name]["facts_like"]]["facts"]
        assert deltas.restore(model, nodes[name]["facts"]) == deltas.plain(run.nodes[name].facts)
    assert len(json.dumps(nodes["gpu04"]["facts"])) < len(json.dumps(model)) / 20


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (None, {"a": 1}),
        ({"a": 1}, {"b": 1}),
        ([1], {"0": 2}),
        ({"=": 1}, {"=": 2}),
        ([{}], [[]]),
        ({"a": {}}, {"a": None}),
    ],
)
def test_a_difference_survives_a_change_of_shape(model, value):
    assert deltas.restore(model, deltas.difference(model, value)) == value


def test_the_schema_describes_the_report(mixed):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    jsonschema.validate(mixed, SCHEMA)

    assert mixed.keys() == SCHEMA["properties"].keys()
    assert mixed["nodes"]["gpu01"].keys() == SCHEMA["$defs"]["node"]["properties"].keys()


def collective(report):
    return report["pools"]["h100-80gb-hbm3"]["collectives"][0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda report: report.pop("verdict"), "the report has no verdict"),
        (lambda report: report.pop("merge"), "the report has no merge"),
        (lambda report: report["run"].update(started_at=3), "run.started_at is 3, and must be string"),
        (lambda report: report["nodes"]["gpu01"].pop("accepted"), "nodes.gpu01 has no accepted"),
        (lambda report: report.update(partial="no"), 'partial is "no", and must be boolean'),
        (lambda report: report["nodes"]["gpu01"].update(status="fine"), 'status is "fine", and must be one of'),
        (lambda report: report["nodes"]["gpu01"].pop("networks"), "nodes.gpu01 has no networks"),
        (lambda report: report["nodes"]["gpu01"]["findings"].insert(0, None), "nodes.gpu01.findings[0] is null"),
        (lambda report: collective(report)["curve"].append([1]), "is [1], and must contain at least 2 items"),
        (lambda report: collective(report).pop("checked_at"), "collectives[0] has no checked_at"),
    ],
)
def test_reading_refuses_what_jsonschema_refuses(mixed, tmp_path, damage, message):
    report = copy.deepcopy(mixed)
    damage(report)
    json_file.write(report, tmp_path)

    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(report)
    with pytest.raises(json_file.UnusableReport, match=f"is damaged: .*{re.escape(message)}"):
        json_file.read(tmp_path / json_file.NAME)


def test_an_earlier_report_is_never_overwritten(fleet, tmp_path):
    run = fleet(1)

    first, second = write_report(run, tmp_path), write_report(run, tmp_path)

    assert first != second
    assert (tmp_path / "latest").resolve() == second
