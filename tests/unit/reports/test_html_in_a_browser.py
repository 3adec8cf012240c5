"""report.html in Chromium, as an operator, a technician and a manager use it."""

import io
import json
import tarfile
from pathlib import Path
from urllib.parse import unquote, urlparse

import pypdf
import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import (
    Finding,
    LoadTest,
    Remedy,
    Waiver,
)
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Change
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import html_file
from support import browser as chromium
from support.reports import HOSTILE, add_made_up_benchmarks, fleet_facts, lose_contact, read_report, write_report
from support.runs import PROJECT, judged
from support.site import Site

pytestmark = pytest.mark.skipif(not chromium.CHROMIUM, reason="needs Chromium")
SEARCH = "input[name=words]"
AXE = PROJECT / ".lab/axe/axe.min.js"
ODD_NAME = "rack 1/é&node=#%"


@pytest.fixture(scope="module")
def started():
    with chromium.started() as browser:
        yield browser


@pytest.fixture
def browser(started):
    yield started
    assert started.console() == []


@pytest.fixture(scope="module")
def report(sample, tmp_path_factory):
    faults = {3: sample("rail_degraded:mlx5_3"), 11: sample("remap_failed"), 12: sample("old_firmware")}
    waiver = {"check": "compare.firmware", "reason": "flashed next week"}
    run = judged(dict(fleet_facts(30, sample(), faults)), readiness_waivers=[waiver], readiness_cluster_name="Hall B")
    run.nodes["gpu20"].add(Finding("custom.x", "warn", None, f"</script>{HOSTILE}", 1, "x", Remedy("reset", HOSTILE)))
    run.nodes["gpu01"].changes.append(Change("cpu_governor", None, "powersave", "performance"))
    run.nodes["gpu01"].not_tested["DCGM"] = "not installed"
    add_made_up_benchmarks(run, {("gpu03", "mlx5_3"): 196, ("gpu05", "mlx5_0"): 381.5})
    return write_report(run, tmp_path_factory.mktemp("failed")) / "report.html"


@pytest.fixture(scope="module")
def audit(sample, tmp_path_factory):
    """Too many nodes for their names to fit the tiles."""
    facts = dict(fleet_facts(70, sample()))
    facts[ODD_NAME] = facts.pop("gpu70")
    run = judged(facts, check_mode=True)
    run.nodes["gpu02"].pending_changes.append(Change("cpu_governor", None, "powersave", "performance"))
    return write_report(run, tmp_path_factory.mktemp("audit")) / "report.html"


@pytest.fixture(scope="module")
def burnt_in(tmp_path_factory):
    """With what the real stages give, a soak among it."""
    return Site(tmp_path_factory.mktemp("ready"), 2).run(soak_s=600).folder / "report.html"


@pytest.fixture
def page(browser, report):
    browser.open(report)
    return browser


def search(page, words):
    page.evaluate(f"document.querySelector('{SEARCH}').value = ''")
    page.type_into(SEARCH, words)


def printed(page, **paper):
    return [it.extract_text() for it in pypdf.PdfReader(io.BytesIO(page.pdf(**paper))).pages]


def focused(page):
    return page.evaluate("document.activeElement.title || document.activeElement.innerText")


def test_it_opens_offline_with_every_part(page):
    assert page.visible_texts("h1") == ["\u2717 NOT READY: 28 ready, 2 not ready of 30"]
    assert [url.rpartition("/")[2] for url in page.requests()] == ["report.html"]
    assert page.evaluate("[...document.querySelectorAll('#cluster section')].map(it => it.id)") == [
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
    assert page.visible_texts(".card .members") == ["gpu03 mlx5_3"]
    assert page.visible_texts("#nothing") == []

    page.type_into(SEARCH, " gpu11")
    assert page.visible_texts("#nothing") == ["Nothing matches the filter."]


def test_the_filter_finds_every_check_of_a_full_run(browser, burnt_in):
    browser.open(burnt_in)
    checks = read_report(burnt_in.parent)["checks"]
    assert len(checks) > 100

    for check in checks:
        search(browser, check)
        assert check in browser.visible_texts("#checks td:first-child")
    assert len(browser.visible_texts("#checks td:first-child")) < 3


def test_the_filter_finds_a_remedy_and_applies_to_the_charts(page):
    search(page, "field diagnostic")
    assert (page.visible_texts(".card .members"), page.visible_texts("figure")) == (["gpu11 GPU0"], [])

    search(page, "benchmark.node_collective")
    assert page.visible_texts("figcaption b") == ["all_reduce within a node"]


def test_only_problems(page):
    page.click("input[name=trouble]")

    assert page.visible_texts(".tile") == ["\u2717 gpu03", "\u2717 gpu11", "\u2713 gpu12", "\u2713 gpu20"]


def test_a_card_leads_to_the_part_and_to_its_archive(page):
    search(page, "rdma.port_rate")

    (place,) = page.visible_texts(".card .place")
    assert " ".join(place.split()) == "server S/N S3 mlx5_3: GUID 0003:0003, slot 29, PCI 0000:1d:00.0 Evidence archive"
    link = page.evaluate("document.querySelector('.card:not(.filtered) .archive').href")
    with tarfile.open(Path(unquote(urlparse(link).path))) as archive:
        assert "gpu03/summary.txt" in archive.getnames()


def test_a_nodes_url_shows_each_figure_beside_its_pass_mark(browser, report, burnt_in):
    browser.open(report, "#node=gpu05")
    assert browser.visible_texts("h2") == ["gpu05 \u2713 READY"]
    search(browser, "transfer mlx5_0")
    assert browser.visible_texts("#node td")[2:] == ["mlx5_0", "381.5 Gb/s with a peer", "at least 360 Gb/s"]

    browser.open(burnt_in, "#node=gpu01")
    rows = browser.visible_texts("#node tr")
    for it in read_report(burnt_in.parent)["nodes"]["gpu01"]["findings"]:
        texts = [text for text in (it["check"], it["observed"], it["expected"]) if isinstance(text, str)]
        assert any(all(" ".join(text.split()) in row for text in texts) for row in rows), it


def test_a_nodes_view_has_its_archive_and_keeps_text_as_text(browser, report):
    browser.open(report, "#node=gpu11")
    assert browser.evaluate("document.querySelector('#node .archive').getAttribute('href')") == "vendor/gpu11.tar.gz"

    browser.open(report, "#node=gpu20")
    assert any(it.startswith("</script><script>alert(1)") for it in browser.visible_texts("#node td"))

    browser.open(report, "#node=%3Cb%3Egpu99")
    assert browser.visible_texts("h2") == ["This report has no node named <b>gpu99."]


def test_the_keyboard_opens_a_node_and_returns_to_its_tile(page):
    page.type_into(SEARCH, "gpu11")
    for _stop in range(12):
        page.press("Tab")
        if focused(page) == "gpu11: not ready":
            break
    with page.changing_view():
        page.press("Enter")
    assert (page.evaluate("location.hash"), focused(page)) == ("#node=gpu11", "gpu11 \u2717 NOT READY")

    with page.changing_view():
        page.evaluate("history.back()")
    assert (focused(page), page.visible_texts(".tile")) == ("gpu11: not ready", ["\u2717 gpu11"])


def test_many_tiles_are_one_stop_and_arrows_move_among_them(browser, audit):
    browser.open(audit)
    browser.evaluate("document.querySelector('nav a:last-child').focus()")
    stops = []
    for key in ("Tab", "ArrowRight", "ArrowRight", "Tab"):
        browser.press(key)
        stops.append(focused(browser))

    assert stops[:3] == ["gpu01: audited", "gpu02: audited", "gpu03: audited"]
    assert stops[3] != "gpu04: audited"
    with browser.changing_view():
        browser.click(".tile:last-child")
    assert browser.visible_texts("h2") == [f"{ODD_NAME} \u25cb AUDITED"]


def test_an_audit_does_not_look_ready_and_links_its_pending_changes(browser, audit):
    browser.open(audit)
    tone = "getComputedStyle(document.querySelector('h1')).color"
    green = "getComputedStyle(document.querySelector('td.pass')).color"

    assert browser.visible_texts("h1") == ["\u25cb AUDITED: 70 audited of 70"]
    assert browser.evaluate(tone) != browser.evaluate(green)
    assert "benchmark" not in browser.visible_texts("#grid thead th")
    assert browser.visible_texts("header a[href='#pending']") == ["Changes are pending"]


@pytest.mark.parametrize("fragment", ["", "#node=gpu03", "#certificate"])
def test_at_390_px_nothing_sticks_out_and_no_name_is_broken(browser, report, fragment):
    browser.open(report, fragment, width=390)
    lines_of_names = """[...document.querySelectorAll('a[href^="#node="], h2')].filter(it => it.checkVisibility())
        .filter(it => /^gpu/.test(it.innerText)).map(it => it.getClientRects().length)"""

    assert browser.evaluate("document.documentElement.scrollWidth") <= 390
    assert set(browser.evaluate(lines_of_names)) <= {1}
    assert min(browser.evaluate("[...document.querySelectorAll('.list td')].map(it => it.offsetWidth || 390)")) > 300


def test_print_ignores_the_filter_and_the_dark_palette(browser, report):
    browser.open(report, scheme="dark")
    dark = browser.evaluate("getComputedStyle(document.body).backgroundColor")
    whole = printed(browser)
    browser.type_into(SEARCH, "gpu30")
    browser.emulate("screen", "dark")
    assert browser.visible_texts(".card") == []

    text = " ".join(printed(browser))

    assert "gpu.row_remap on 1 node" in text.partition("Signature")[2] and "S/N 11-0" in text
    assert set(" ".join(whole).split()) <= set(text.split())
    browser.emulate("print", "dark")
    assert browser.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)" != dark


@pytest.mark.parametrize("height_inches", [11.69, 11, 9])
def test_no_printed_page_ends_with_a_heading(browser, report, height_inches):
    browser.open(report)
    headings = browser.evaluate(
        "[...document.querySelectorAll('#cluster h2, #cluster h2 + p')].map(it => it.textContent)"
    )

    endings = ["".join(page.split()) for page in printed(browser, height_inches=height_inches)]

    assert not [it for it in headings for page in endings if page.endswith("".join(it.split())[-25:])]


def test_the_certificate_fits_two_pages_however_much_is_wrong(browser, sample, tmp_path):
    long, expect = "WORD " * 90, {"accelerator_model": "B200 " * 30, "mounts": ["/absent" * 30], "rail_mtu": 1}
    expect |= dict.fromkeys(("driver_version", "kernel_version", "rail_firmware_version"), "1." * 40)
    expect |= dict.fromkeys(("cpu_count", "dimm_count", "nvme_count", "nvlink_count", "power_limit_w"), 999)
    run = judged(dict(fleet_facts(20, sample())), readiness_expect=expect, readiness_cluster_name=long)
    lose_contact(run.nodes["gpu20"])
    judge_facts(run)
    add_made_up_benchmarks(run)
    for number, node in enumerate(run.accelerator_nodes):
        test = LoadTest(
            ("dcgm", "copies_and_vote", "the storage test of /x")[number % 3] if number < 3 else f"{number} {long}"
        )
        found = Finding(
            f"custom.c{number}", "fail", long, long, 0, "x", Remedy("reset", long), None, test, "2027-01-01"
        )
        node.stage_findings += [found, Finding(f"custom.w{number}", "fail", None, 1, 0, waiver=Waiver("x", long))]
        node.not_tested[f"{number} {long}"] = long
    document = read_report(write_report(run, tmp_path))
    document["pools"].update({f"{number} {long}": next(iter(document["pools"].values())) for number in range(9)})
    (tmp_path / "page.html").write_text(html_file.text(document, {}))
    browser.open(tmp_path / "page.html")
    browser.evaluate("document.querySelector('#cluster').remove()")

    pages = printed(browser, width_inches=8.27, height_inches=11)

    assert pages[0].startswith("Acceptance certi") and "Signature" in pages[1]
    assert "".join(pages[:2]).count("The details that follow have") == 6


@pytest.mark.skipif(not AXE.exists(), reason="needs axe-core, which `make test` fetches with npm")
@pytest.mark.parametrize(
    ("name", "fragment", "width", "scheme"),
    [
        ("report", "", 1250, "light"),
        ("report", "", 390, "dark"),
        ("report", "#node=gpu03", 1250, "dark"),
        ("report", "#node=gpu12", 390, "light"),
        ("report", "#certificate", 1250, "light"),
        ("audit", "", 1250, "light"),
        ("burnt_in", "", 1250, "dark"),
    ],
)
def test_axe_finds_nothing_serious(browser, request, name, fragment, width, scheme):
    browser.open(request.getfixturevalue(name), fragment, width, scheme=scheme)
    browser.evaluate(AXE.read_text())

    result = browser.evaluate("axe.run({resultTypes: ['violations'], preload: false})")

    assert len(result["passes"]) > 10
    grave = [it for it in result["violations"] if it["impact"] in ("serious", "critical")]
    assert not grave, json.dumps([(it["id"], it["nodes"][0]["html"], it["nodes"][0]["failureSummary"]) for it in grave])
