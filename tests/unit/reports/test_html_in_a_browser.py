import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import Finding, Remedy
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Change
from support import browser as chromium
from support.reports import HOSTILE, add_made_up_benchmarks, write_report

pytestmark = pytest.mark.skipif(not chromium.CHROMIUM, reason="needs Chromium")
SEARCH = "input[name=words]"


@pytest.fixture(scope="module")
def browser():
    with chromium.started() as started:
        yield started


@pytest.fixture
def page(browser, fleet, tmp_path):
    waiver = {"check": "compare.firmware", "reason": "flashed next week"}
    run = fleet(30, {3: "rail_degraded:mlx5_3", 11: "remap_failed", 12: "old_firmware"}, readiness_waivers=[waiver])
    run.nodes["gpu20"].add(Finding("custom.x", "warn", None, HOSTILE, 1, "x", Remedy("reset", HOSTILE)))
    run.nodes["gpu01"].changes.append(Change("cpu_governor", None, "powersave", "performance"))
    run.nodes["gpu01"].not_tested["DCGM"] = "not installed"
    add_made_up_benchmarks(run, {("gpu03", "mlx5_3"): 196})
    browser.open(write_report(run, tmp_path) / "report.html")
    yield browser
    assert browser.console() == []


def test_it_opens_offline_with_every_part(page):
    assert page.visible_texts("h1") == ["\u2717 NOT READY: 28 ready, 2 not ready of 30"]
    assert [url.rpartition("/")[2] for url in page.requests()] == ["report.html"]
    assert page.evaluate("[...document.querySelectorAll('section')].map(it => it.id)") == [
        *("problems", "grid", "rails", "collectives", "topology"),
        *("networks", "changes", "waivers", "not-tested", "hardware"),
    ]
    assert page.visible_texts("#rails td.fail") == ["\u2717 196"]
    assert len(page.visible_texts("svg .mark")) == 2
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_filter_finds_a_node_inside_a_range_and_a_folded_table(page):
    assert "gpu30" not in page.visible_texts("#rails tbody th")

    page.type_into(SEARCH, "GPU30")

    assert page.visible_texts("#rails tbody th") == ["gpu30"]
    assert page.visible_texts("#grid tbody th") == ["gpu[01-02,04-10,13-19,21-30]"]
    assert page.visible_texts(".card") == []


def test_the_filter_finds_a_check_and_says_when_nothing_matches(page):
    page.type_into(SEARCH, "port_rate")
    assert page.visible_texts(".card td:first-child") == ["gpu03 mlx5_3"]
    assert page.visible_texts("#nothing") == []

    page.type_into(SEARCH, " gpu11")
    assert page.visible_texts("#nothing") == ["Nothing matches the filter."]


def test_only_nodes_with_problems_and_a_click_on_one(page):
    page.click("input[name=trouble]")
    assert page.visible_texts(".tile") == ["\u2717 gpu03", "\u2717 gpu11", "\u2713 gpu12", "\u2713 gpu20"]

    page.click(".tile[data-nodes=gpu11]")
    assert page.visible_texts(".card td:first-child") == ["gpu11 GPU0"]
