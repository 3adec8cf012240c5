"""Command lines under which a playbook would exit with 0 and no verdict."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._engine.command_line import (
    CommandLine,
    require_verdict,
)
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE
from support.runs import PROJECT

PLAYBOOKS = sorted(path.stem for path in (PROJECT / "playbooks").glob("*.yml"))
IMPORT = "- ansible.builtin.import_playbook: gpu_cluster.readiness.cluster_ready\n"


def refusal(playbook, given=None, **options):
    try:
        require_verdict(playbook, CommandLine([str(given or PROJECT / f"{playbook}.yml")], **options))
    except UserError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("playbook", PLAYBOOKS)
def test_every_playbook_asks_under_its_own_name(playbook):
    assert f"playbook='{playbook}'" in (PROJECT / f"playbooks/{playbook}.yml").read_text()
    assert refusal(playbook) == ""


@pytest.mark.parametrize("playbook", PLAYBOOKS)
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"has_nodes": False, "pattern": "gpuu"}, "no host matches gpuu"),
        ({"has_hosts_within_limit": False, "limit": "login"}, "--limit login leaves no host"),
        ({"start_at_task": "Summary"}, "--start-at-task"),
        *(({"skip_tags": {tag}}, f"--skip-tags {tag} would skip") for tag in ("always", "all", "tagged")),
        *(({"tags": {tag}}, f"no task has the tag '{tag}'") for tag in ("untagged", "never", "", "bogus")),
        ({"tags": {"all", "bogus"}}, "no task has the tag 'bogus'"),
        ({"skip_tags": {"bogus"}}, "no task has the tag 'bogus'"),
    ],
)
def test_what_every_playbook_refuses(playbook, options, words):
    assert words in refusal(playbook, **options)


@pytest.mark.parametrize(
    ("playbook", "options", "words"),
    [
        ("cluster_ready", {"skip_tags": {"report"}}, "no verdict"),
        ("cluster_ready", {"skip_tags": {"inspect"}}, "no verdict"),
        ("cluster_restore", {"skip_tags": {"restore"}}, "no verdict"),
        ("cluster_ready", {"tags": {"benchmarks"}}, "Did you mean benchmark?"),
        ("cluster_ready", {"skip_tags": {"firewall"}}, "Did you mean cluster_firewall?"),
        ("cluster_restore", {"tags": {"gpu_clock"}}, "Did you mean gpu_clocks?"),
        ("diagnose_job", {"tags": {"benchmark"}}, "takes no tags"),
    ],
)
def test_what_one_playbook_refuses(playbook, options, words):
    assert words in refusal(playbook, **options)


@pytest.mark.parametrize("playbook", ["cluster_ready", "cluster_restore"])
def test_every_setting_is_a_tag(playbook):
    names = {setting.name for setting in CATALOGUE.settings}
    assert refusal(playbook, tags=names) == refusal(playbook, skip_tags=names) == ""


@pytest.mark.parametrize(
    "options",
    [
        {"tags": {"configure", "benchmark", "dcgm", "framework", "collective", "rdma", "inspect", "report"}},
        {"tags": {"all", "never"}},
        {"tags": {"tagged"}},
        {"skip_tags": {"benchmark", "untagged", "never", ""}},
        {"skip_tags": {"molecule-notest", "notest", "molecule-idempotence-notest"}},
        {"skip_tags": {"slow"}, "configured_tags": {"slow"}},
    ],
)
def test_what_leaves_a_verdict_is_allowed(options):
    assert refusal("cluster_ready", **options) == ""


def test_a_playbook_that_only_imports_ours_is_as_strict(tmp_path):
    (tmp_path / "site.yml").write_text(IMPORT)
    for given in (tmp_path / "site.yml", "gpu_cluster.readiness.cluster_ready"):
        assert "Did you mean" in refusal("cluster_ready", given, tags={"benchmarks"})


@pytest.mark.parametrize("more", ["  tags: [mine]\n", "- hosts: login\n  vars: {key: !vault x}\n  roles: [mine]\n"])
def test_the_users_own_playbook_may_have_other_tags_hosts_and_tasks(tmp_path, more):
    site = tmp_path / "site.yml"
    site.write_text(IMPORT + more)
    options = {"tags": {"mine"}, "has_hosts_within_limit": False, "start_at_task": "Mine"}
    assert refusal("cluster_ready", site, **options) == ""
    assert "no verdict" in refusal("cluster_ready", site, skip_tags={"report"})
