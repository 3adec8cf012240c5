"""The collection away from its checkout: built, installed, and put through ansible-test."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from lab.simulator import build
from support.diagnosis import write_files
from support.runs import CONSOLE, PROJECT, play

BIN = Path(sys.executable).parent
# What the manual has people put into a clone.
USERS_FILES = ("inventory", "plan.csv", "watch.log", "parts/a/report.json", "copied/gpu01/out", "wheels/a.whl")
OFFLINE_SANITY_TESTS = (
    "action-plugin-docs compile empty-init ignores line-endings no-assert no-get-exception no-illegal-filenames "
    "no-smart-quotes replace-urlopen shebang symlinks use-argspec-type-path use-compat-six"
)


def run(*command, cwd, **env):
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_the_project(folder):
    left_out = shutil.ignore_patterns(".*", "__pycache__", "build")
    shutil.copytree(PROJECT, folder, symlinks=True, ignore=left_out)
    return folder


def install(source, folder):
    run(
        "ansible-galaxy",
        "collection",
        "install",
        source,
        "-p",
        folder,
        cwd=folder.parent,
        ANSIBLE_COLLECTIONS_PATH=folder,
    )
    return folder


def verdict_of(inventory, cwd, **options):
    played = play(inventory, "--check", cwd=cwd, **options)
    assert "WARNING]" not in played.output
    return {
        name: (node["status"], [(it["check"], it["status"], it["component"]) for it in node["findings"]])
        for name, node in played.report["nodes"].items()
    }


def test_tarball_and_git_url_give_the_clones_result(tmp_path):
    source = copy_of_the_project(tmp_path / "source")
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@cluster.example commit -qm test"):
        run("git", *command.split(), cwd=source)
    write_files(source, dict.fromkeys(USERS_FILES, "private.cluster.example\n"))
    run("ansible-galaxy", "collection", "build", "--output-path", tmp_path, cwd=source)
    (tarball,) = tmp_path.glob("*.tar.gz")
    cluster = build(tmp_path / "cluster", 2, "a800", True, ["2:rail_down:mlx5_3"])

    with tarfile.open(tarball) as archive:
        assert not {*USERS_FILES, "ansible.cfg", "collections", "reports"} & set(archive.getnames())
    expected = verdict_of(cluster.inventory, tmp_path)
    assert [status for status, _ in expected.values()] == ["audited", "not_ready"]
    for name, origin in (("from-tarball", tarball), ("from-git", f"git+file://{source}")):
        env = {"ANSIBLE_COLLECTIONS_PATH": str(install(origin, tmp_path / name)), **CONSOLE}
        playbook = "gpu_cluster.readiness.cluster_ready"
        assert verdict_of(cluster.inventory, tmp_path / name, playbook=playbook, env=env) == expected


def test_sanity_and_documentation(tmp_path):
    path = install(copy_of_the_project(tmp_path / "source"), tmp_path / "installed")
    collection = path / "ansible_collections/gpu_cluster/readiness"
    tests = [f"--test={name}" for name in OFFLINE_SANITY_TESTS.split()]
    python = f"{sys.version_info.major}.{sys.version_info.minor}"

    run("ansible-test", "sanity", "--local", f"--python={python}", *tests, cwd=collection)
    modules = [f"gpu_cluster.readiness.{file.stem}" for file in (collection / "plugins/modules").glob("*.py")]
    documented = run("ansible-doc", "--json", *modules, cwd=tmp_path, ANSIBLE_COLLECTIONS_PATH=path)
    assert all(f'"{module}"' in documented for module in modules)


def oldest_python():
    pyenv = sorted(Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.7*/bin/python"))
    return pyenv[-1] if pyenv else shutil.which("python3.7")


@pytest.mark.skipif(not oldest_python(), reason="Python 3.7 is not installed")
def test_node_code_imports_on_python_3_7():
    files = sorted((PROJECT / "plugins/module_utils").rglob("*.py"))
    names = [".".join(file.relative_to(PROJECT).with_suffix("").parts) for file in files if file.stem != "__init__"]

    # -S: nothing is there to import but the standard library, and the file that Ansible sends with every module.
    basic = "types.SimpleNamespace(AnsibleModule=object, heuristic_log_sanitize=None)"
    code = f"import sys, types; sys.modules['ansible.module_utils.basic'] = {basic}; import {', '.join(names)}"
    run(oldest_python(), "-SB", "-c", code, cwd=PROJECT)
