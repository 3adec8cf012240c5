"""A host name or a tool's output with markup, quotes, a template, a command and a path in it."""

import re
import shlex
import tarfile
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import yaml
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import Finding, Remedy
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import stages
from support.reports import HOSTILE, add_made_up_benchmarks, fleet_facts, read_report, write_report
from support.runs import judged

BAD, GOOD = f"bad\n{HOSTILE}", f"../good\n{HOSTILE}"


@pytest.fixture
def run(sample):
    facts = dict(zip((BAD, GOOD), dict(fleet_facts(2, sample())).values(), strict=True))
    facts[BAD]["activity"]["slurm"]["node_name"] = HOSTILE
    for node in facts.values():
        node["host"].update(hostname=HOSTILE, product=HOSTILE)
    run = judged(facts)
    run.nodes[BAD].add(Finding("custom.x", "fail", HOSTILE, HOSTILE, [HOSTILE], HOSTILE, Remedy("reset", HOSTILE)))
    run.nodes[BAD].not_tested[HOSTILE] = HOSTILE
    add_made_up_benchmarks(run)
    return run


@pytest.fixture
def folder(run, tmp_path):
    return write_report(run, tmp_path / "reports")


def test_json_and_xml_give_the_text_back(folder):
    assert read_report(folder)["nodes"][BAD]["findings"][-1]["observed"] == HOSTILE
    messages = [it.get("message") for it in ElementTree.parse(folder / "junit.xml").iter("failure")]
    assert any(message.startswith("<script>alert(1)</script> \"q\" 'a' {{ 7*7 }}") for message in messages)


def test_html_gains_no_element_or_attribute(folder):
    opened = []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: opened.extend([name, *(f"@{key}" for key, _value in attributes)])
    text = (folder / "report.html").read_text()

    parser.feed(text)

    assert opened.count("script") == 2  # the nodes' data, and the code
    assert not {"@q", '@q"', "@id`", "@7*7"} & set(opened)
    assert "&lt;script&gt;alert(1)" in text
    assert "{{ 7*7 }}" in text


def test_markdown_gains_no_markup(folder):
    unescaped = re.sub(r"\\.", "", (folder / "summary.md").read_text())

    assert not re.search(r"<|`|\$|\{|\]\(|\x1b", unescaped)
    assert {line.count("|") for line in unescaped.splitlines() if line.startswith("|")} == {4}


def test_files_for_a_shell_hold_no_such_name(folder):
    assert (folder / "hostfile").read_text() == "198.18.0.11 slots=8\n"
    assert (folder / "slurm_exclude").read_text().strip() == ""
    assert shlex.split((folder / "drain_commands.txt").read_text(), comments=True) == []
    assert "readiness_expect" in yaml.safe_load((folder / "expect.yml").read_text())


def test_nothing_is_written_outside_the_report_folder(folder, tmp_path):
    assert {path.name for path in (*tmp_path.iterdir(), *folder.parent.iterdir())} == {"reports", "latest", folder.name}
    (archive,) = (folder / "vendor").iterdir()
    with tarfile.open(archive) as opened:
        assert all(re.fullmatch(r"\w+/\w+\.\w+", name) for name in opened.getnames())


@pytest.mark.usefixtures("folder")
def test_the_console_and_awx_get_nothing_that_they_would_obey(run):
    assert not re.search("[\x00\x1b\udcff]", run.summary.message)
    assert "{{" not in str(stages.write(run).values["artifacts"])
