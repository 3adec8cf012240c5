"""The pages agree with the code and with each other. `make test-docs` runs their commands."""

import re
from urllib.parse import unquote, urlsplit

import yaml
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._engine import command_line
from support.runs import PROJECT

from docs import entries, pages

MANUAL_WORDS = 14_000
EVIDENCE = PROJECT / "docs/evidence.md"
# The roles set this one for the user's tasks, so no argument spec declares it.
RESULTS = {"readiness_node"}


def named(pattern):
    """What the pattern's group matches in any page's code."""
    code = [text for page in pages.documentation() for _language, text in pages.code_blocks(page)]
    code += [text for page in pages.documentation() for text in pages.inline_code(page)]
    found = {name for text in code for name in re.findall(pattern, text, re.M)}
    assert found
    return found


def entered():
    return [*entries.run_here(), *entries.RUN_BY_ANOTHER_TEST, *entries.NOT_RUN, *entries.ONLY_NAMED]


def test_every_code_block_has_a_language_so_that_no_command_is_overlooked():
    languages = {page: {language for language, _text in pages.code_blocks(page)} for page in pages.documentation()}

    assert [page.name for page, used in languages.items() if used & {"", "bash", "shell", "console"}] == []


def test_every_command_has_an_entry():
    known = set(entered())

    missing = {it: page for it, page in pages.commands().items() if it not in known and not entries.dry_run_of(it)}

    assert missing == {}, "run each in a test of tests/docs, or list it in tests/docs/entries.py"


def test_no_entry_is_stale_or_doubled():
    assert sorted(entered()) == sorted(set(entered()) & pages.commands().keys())
    assert [part for part in entries.SUBSTITUTES if not any(part in it for it in entries.run_here())] == []


def test_the_other_tests_that_run_a_command_exist():
    for file, test in entries.RUN_BY_ANOTHER_TEST.values():
        assert f"def {test}(" in (PROJECT / file).read_text(encoding="utf-8")


def test_the_evidence_owns_up_to_each_command_that_is_not_run():
    elsewhere = {it for page in pages.documentation() if page != EVIDENCE for it in pages.commands_of(page)}

    assert entries.NOT_RUN.keys() - pages.commands_of(EVIDENCE) == set()
    assert entries.NOT_RUN.keys() - elsewhere == set(), "only the evidence still has these"


def test_the_chinese_readme_has_only_commands_of_the_english_one():
    chinese = pages.commands_of(pages.CHINESE)

    assert chinese and chinese - pages.commands_of(pages.ENGLISH) == set()


def test_every_variable_exists():
    specs = [yaml.safe_load(path.read_bytes()) for path in PROJECT.glob("roles/*/meta/argument_specs.yml")]
    declared = {name for it in specs for entry in it["argument_specs"].values() for name in entry.get("options", ())}

    assert named(r"\b(readiness_\w+)") - declared - RESULTS == set()


def test_every_tag_exists():
    tags = {tag for playbook in PROJECT.glob("playbooks/*.yml") for tag in command_line._tags(playbook.stem)}

    assert {tag for text in named(r"--(?:skip-)?tags[ =](\w[\w,]*)") for tag in text.split(",")} - tags == set()


def test_every_make_target_exists():
    text = "".join(path.read_text() for path in [PROJECT / "Makefile", *PROJECT.glob("make/*.mk")])
    targets = {target for line in re.findall(r"^([a-z][\w -]*):(?!=)", text, re.M) for target in line.split()}

    assert named(r"^(?:sudo )?make ([a-z][\w-]*)") - targets == set()


def is_broken(page, link):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    if not (target.is_relative_to(PROJECT) and target.exists()):
        return True
    return bool(url.fragment) and target.suffix == ".md" and unquote(url.fragment) not in pages.anchors(target)


def test_every_relative_link_and_anchor_resolves():
    markdown = [path for path in pages.checkout_files() if path.suffix == ".md"]

    broken = [f"{it.relative_to(PROJECT)}: {to}" for it in markdown for to in pages.links(it) if is_broken(it, to)]

    assert markdown
    assert not broken, "\n".join(broken)


def test_the_manual_stays_short():
    manual = [page for page in PROJECT.glob("docs/*.md") if page != EVIDENCE]

    assert 0 < sum(len(page.read_text(encoding="utf-8").split()) for page in manual) < MANUAL_WORDS
