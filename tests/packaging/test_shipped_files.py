"""What is shipped, read by the tools that it is for. Run with `make test-packaging`, which installs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.awx import EXPORT
from support.awx_stand_in import Awx, serving
from support.runs import PROJECT

TOOLS = os.environ.get("PACKAGING_BIN")
pytestmark = pytest.mark.skipif(not TOOLS, reason="run `make test-packaging`")


def run(tool, *arguments, cwd, stdin=""):
    env = {**os.environ, "PATH": f"{TOOLS}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    result = subprocess.run(
        [Path(TOOLS, tool), *arguments], cwd=cwd, env=env, input=stdin, capture_output=True, text=True, timeout=1200
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_awx_import_creates_the_templates_and_the_approval_between_audit_and_apply(tmp_path):
    awx = Awx("Default", "GPU cluster readiness")
    with serving(awx) as url:
        run("awx", "--conf.host", url, "--conf.token", "unused", "import", cwd=tmp_path, stdin=json.dumps(EXPORT))

    for resource, assets in EXPORT.items():
        for asset, created in zip(assets, awx.of_type(resource), strict=True):
            assert asset.keys() - {"related", "natural_key"} <= created.keys(), "the client dropped a field"
            assert awx.attached[created["id"], "survey_spec"] == [asset["related"]["survey_spec"]]
    audit, approve, apply, watch, approve_drain, drain = awx.of_type("workflow_job_template_nodes")
    assert awx.attached[watch["id"], "always_nodes"] == [{"id": approve_drain["id"]}]
    assert awx.attached[approve_drain["id"], "success_nodes"] == [{"id": drain["id"]}]
    assert awx.objects[drain["unified_job_template"]]["playbook"] == "cluster_drain.yml"
    assert awx.objects[audit["unified_job_template"]]["job_type"] == "check"
    assert awx.attached[audit["id"], "always_nodes"] == [{"id": approve["id"]}]
    assert awx.attached[approve["id"], "create_approval_template"][0]["name"]
    assert awx.attached[approve["id"], "success_nodes"] == [{"id": apply["id"]}]
    assert (approve["id"], "always_nodes") not in awx.attached
    assert awx.objects[apply["unified_job_template"]]["job_type"] == "run"


def test_ansible_builder_takes_the_execution_environment(tmp_path):
    run("ansible-builder", "create", "--file", PROJECT / "execution-environment.yml", cwd=tmp_path)

    written = (tmp_path / "context/_build/requirements.txt").read_text().split()
    needed = (PROJECT / "requirements.txt").read_text().splitlines()
    assert set(written) == {line for line in needed if not line.startswith(("ansible-core", "#"))}


def test_galaxy_importer_accepts_the_tarball(tmp_path):
    run(Path(sys.executable).with_name("ansible-galaxy"), "collection", "build", PROJECT, cwd=tmp_path)

    output = run("python", "-m", "galaxy_importer.main", *tmp_path.glob("*.tar.gz"), cwd=tmp_path)

    assert "Importer processing completed successfully" in output
    assert "ERROR" not in output and "WARNING" not in output, output
