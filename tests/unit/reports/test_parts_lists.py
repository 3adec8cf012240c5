"""punch_list.csv and assets.csv."""

import csv
import re

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import Finding, Remedy
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck.differences import changed_parts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import spreadsheet
from support.reports import fleet_facts, lose_contact, write_report
from support.runs import judged
from support.site import Site

RESEAT = Remedy("reseat", "reseat it.")


def rows(folder, name):
    assert (folder / name).read_bytes().startswith(b"\xef\xbb\xbf")
    with (folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_punch_list_leads_to_each_part(fleet, tmp_path):
    waiver = {"check": "rdma.port_rate", "reason": "cable on order"}
    run = fleet(5, {2: "remap_failed:5", 3: "rail_degraded:mlx5_1", 4: "nvme_failing"}, readiness_waivers=[waiver])
    lose_contact(run.nodes["gpu05"])
    judge_facts(run)
    run.nodes["gpu01"].add(Finding("settings.memlock", "warn", None, 64, "all", "x", Remedy("rerun", "run it.")))

    found = rows(write_report(run, tmp_path), "punch_list.csv")

    assert list(found[0]) == ["node", "part", "serial", "place", "finding", "action"]
    assert [tuple(row.values())[:4] for row in found] == [
        ("gpu02", "GPU5", "S/N 2-5", "server S/N S2; module 6, PCI 0000:26:00.0"),
        ("gpu03", "mlx5_1", "GUID 0003:0001", "server S/N S3; slot 19, PCI 0000:13:00.0"),
        ("gpu04", "nvme1", "S/N S1-1", "server S/N S4; PCI 0000:e1:00.0"),
        ("gpu05", "server", "", ""),
    ]
    assert found[1]["finding"] == "FAIL rdma.port_rate: 200 Gb/s; expected 400 Gb/s. Waived: cable on order"
    assert found[0]["action"].startswith("Return to the vendor: ")


@pytest.mark.parametrize(
    ("component", "serial"),
    [
        ("mlx5_1:1", "GUID 0001:0001"),
        ("ibp19s0", "GUID 0001:0001"),
        ("0000:26:00.0", "S/N 1-5"),
        ("mlx5_1,mlx5_2", "GUID 0001:0001; GUID 0001:0002"),
        ("GPU1 link 3", "S/N 1-1"),
        ("GPU10", ""),
        ("/raid", ""),
    ],
)
def test_a_part_is_found_by_any_of_its_names_and_never_guessed(fleet, tmp_path, component, serial):
    run = fleet(1)
    run.nodes["gpu01"].add(Finding("custom.x", "fail", component, 1, 0, "x", RESEAT))

    assert [row["serial"] for row in rows(write_report(run, tmp_path), "punch_list.csv")] == [serial]


def test_cards_that_all_call_themselves_the_first_module_get_no_such_place(sample, tmp_path):
    facts = dict(fleet_facts(1, sample()))
    for device in facts["gpu01"]["gpu"]["devices"]:
        device["slot"] = 1

    assets = rows(write_report(judged(facts), tmp_path), "assets.csv")

    assert {row["slot"] for row in assets if row["kind"] == "accelerator"} == {""}


def test_the_assets_have_every_part_and_also_a_server_that_did_not_answer(fleet, tmp_path):
    run = fleet(2, {1: "nvme_failing"})
    lose_contact(run.nodes["gpu02"])
    judge_facts(run)

    *parts, silent = rows(write_report(run, tmp_path), "assets.csv")

    assert [row["kind"] for row in parts] == ["server", *["accelerator"] * 8, *["adapter"] * 8, "drive", "drive"]
    assert [parts[-1][key] for key in ("model", "serial", "firmware")] == [
        "Example NVMe 3.84TB",
        "S/N S1-1",
        "version 1.10",
    ]
    assert [silent[key] for key in ("node", "node_status", "model")] == ["gpu02", "unreachable", "not inspected"]


@pytest.mark.parametrize(
    "value",
    [
        "=1+1",
        " +1",
        "-1",
        "@SUM(A1)",
        "\t=1",
        "a;=1",
        'a; "=1',
        "a\n=1",
        "007",
        "1e3",
        "1-2",
        "march01",
        "1-Mar",
        "(12)",
        "#N/A",
    ],
)
def test_no_cell_becomes_a_formula_a_number_or_a_date(value):
    _header, line = spreadsheet.text(["x"], [[value]]).splitlines()

    for piece in re.split(r"[;\t]", next(csv.reader([line]))[0]):
        assert not re.match(r'[\s"]*[=+@(#-]|\d|mar', piece)


@pytest.mark.parametrize("value", ["gpu07", "e1", "10.0.0.7", "机房 A", 'say "a, b"; c', "2027-03-30T09:12:40Z"])
def test_other_text_stays_as_it_is(value):
    assert list(csv.reader(spreadsheet.text(["x"], [[value]]).splitlines()))[1] == [value]


def test_a_standing_failure_keeps_its_own_parts_serial_number(tmp_path):
    def failures(outcome):
        return [row for row in rows(outcome.folder, "punch_list.csv") if row["finding"].startswith("FAIL")]

    site = Site(tmp_path, 2)
    site.faults["gpu02"].add("slow_gpu")
    (first,) = failures(site.run())
    assert first["serial"].startswith("S/N 2-") and "PCI" in first["place"]

    site.wait(hours=1)
    (unchanged,) = failures(site.watch())
    site.replace_gpus("gpu02", [int(first["part"].removeprefix("GPU"))])
    site.wait(hours=1)
    (replaced,) = failures(site.watch())

    assert (unchanged["serial"], unchanged["place"]) == (first["serial"], first["place"])
    assert (replaced["serial"], replaced["place"]) == (first["serial"], "server S/N S2; not seen in the node now")


def test_a_borrowed_partner_and_a_node_that_gives_no_answer_have_their_serial_numbers(tmp_path):
    site = Site(tmp_path, 4)
    site.run()
    site.faults["gpu01"].add("xid:3")
    site.faults["gpu02"].add("unreachable")

    site.recheck("gpu03")
    found = rows(site.recheck("gpu02").folder, "punch_list.csv")

    assert {(row["node"], row["part"], row["serial"]) for row in found} == {
        ("gpu01", "GPU3", "S/N 1-3"),
        ("gpu02", "server", "S/N S2"),
    }


def test_drives_that_an_older_report_did_not_list_are_no_news(fleet):
    now, then = (fleet(1, {1: "nvme_failing"}).nodes["gpu01"] for _run in range(2))
    then.facts.host.drives[1].serial = "another"
    assert [(it.setting, it.component) for it in changed_parts(then, now)] == [("serial number", "nvme1")]

    then.facts.host.drives = None

    assert list(changed_parts(then, now)) == []
