"""Installing, and the commands for contributors."""

import re
import tarfile
from pathlib import Path

import pytest
from docs.clone import Clone
from lab.namespace_hosts.lab import why_unavailable
from lab.root_tree import cache_folder
from lab.simulator import build
from support.diagnosis import write_files

from docs import entries, pages

DRY_RUNS = sorted(filter(None, {entries.dry_run_of(command) for command in pages.commands()}))


def keep_short(folder):
    """simcluster keeps what else an earlier cluster's folder has, so the next cluster there gets this profile."""
    build(folder, 1)
    write_files(folder, {"group_vars/all.yml": "readiness_benchmark_profile: quick\n"})


def bad_nodes(clone):
    return {name: status for name, status in clone.statuses().items() if status != "ready"}


def test_a_fresh_clone_is_set_up_and_shows_a_ready_cluster(fresh_clone):
    clone = fresh_clone

    assert re.search(r"^demo-faults +Show", clone.documented("make help"), re.M)
    clone.documented("make setup && . .venv/bin/activate")
    assert clone.run("command -v ansible-playbook").strip() == str(clone.folder / ".venv/bin/ansible-playbook")
    assert "pip install" not in clone.documented("make setup"), "a second set-up has nothing to do"

    assert "READY: 4 ready of 4" in clone.documented("make demo")
    assert clone.report()["verdict"] == "ready"


def test_the_broken_demo_names_its_faults(clone):
    keep_short(clone.folder / ".demo/faults")

    output = clone.documented("make demo-faults")

    assert "NOT READY: 4 ready, 3 not ready, 1 unreachable of 8" in output
    assert "gpu.row_remap" in clone.checks("node004", "fail")
    assert "benchmark.rail_bandwidth" in clone.checks("node006", "fail")


def test_a_simulated_cluster_of_ones_own(clone):
    keep_short(clone.home / "lab")

    clone.documented(
        "tests/lab/simcluster /tmp/lab --nodes 8 --profile a800 --fault node003:rail_down:mlx5_5 --fault 6:slow_gpu:2"
    )
    clone.documented("ansible-playbook -i /tmp/lab/inventory cluster_ready.yml", exits=2)

    assert bad_nodes(clone) == {"node003": "not_ready", "node006": "not_ready"}
    assert "GPU7" in clone.documented("/tmp/lab/nodes/node003/usr/bin/nvidia-smi topo -m")


def test_the_collection_is_installed_here_and_at_an_air_gapped_site(fresh_clone, tmp_path):
    connected, site = fresh_clone, Clone(tmp_path / "site")
    tarball = "gpu_cluster-readiness-1.0.0.tar.gz"

    connected.documented("python3 -m venv .venv && . .venv/bin/activate")
    connected.documented("pip install -r requirements.txt")
    connected.documented("pip download -r requirements.txt -d wheels")
    connected.documented("ansible-galaxy collection build")
    with tarfile.open(connected.folder / tarball) as archive:
        assert "playbooks/cluster_ready.yml" in archive.getnames()

    site.folder = site.home / "no clone"
    site.folder.mkdir()
    for name in ("wheels", tarball):
        (connected.folder / name).rename(site.folder / name)
    site.run("python3 -m venv .venv && . .venv/bin/activate")
    site.documented("pip install --no-index --find-links wheels wheels/*.whl")
    site.documented("ansible-galaxy collection install gpu_cluster-readiness-1.0.0.tar.gz")
    site.documented("export ANSIBLE_PIPELINING=true ANSIBLE_FORKS=32 ANSIBLE_DISPLAY_SKIPPED_HOSTS=false")
    changed = site.run("ansible-config dump --only-changed")
    assert {"ANSIBLE_PIPELINING", "ANSIBLE_FORKS", "ANSIBLE_DISPLAY_SKIPPED_HOSTS"} <= set(re.findall(r"\w+", changed))
    site.simulate()
    site.documented("ansible-playbook gpu_cluster.readiness.cluster_ready -i inventory")
    assert site.report()["verdict"] == "ready"


def test_a_module_has_its_manual(clone):
    assert "RETURN VALUES" in clone.documented("ansible-doc gpu_cluster.readiness.node_facts")


def test_the_reference_is_generated(clone):
    (clone.folder / "docs/reference/checks.md").unlink()

    clone.documented("make docs")

    assert "gpu.row_remap" in clone.read("docs/reference/checks.md")


def test_the_merge_is_timed(clone):
    output = clone.documented("PYTHONPATH=collections:tests python tests/benchmarks/large_merge.py 410 4096")

    assert re.search(r"s of CPU, \d+ MB in the largest process; NOT READY.* of 8", output)


def test_the_firewall_is_timed(clone):
    if reason := why_unavailable():
        pytest.skip(reason)
    clone.env["XDG_CACHE_HOME"] = str(cache_folder().parent)
    clone.env["PATH"] += ":/usr/sbin:/sbin"
    (clone.home / "bin/ssh").unlink()  # The lab starts ssh in its own network, where only its hosts are.

    output = clone.documented("python tests/benchmarks/firewall_scale.py")

    assert re.findall(r"nftables: .* for 18 addresses, changed=(\w+)", output) == ["True", "False"]


@pytest.mark.skipif(not Path("/usr/bin/apt-get").exists(), reason="the packages are Debian's")
def test_apt_knows_the_packages_for_the_test_hosts(clone):
    hosts = clone.documented("sudo apt-get install mmdebstrap openssh-client iproute2 procps")
    guests = clone.documented("sudo apt-get install acpica-tools e2fsprogs mmdebstrap qemu-system-x86 qemu-utils")

    assert "newly installed" in hosts and "newly installed" in guests


@pytest.fixture(scope="module")
def shared_clone(tmp_path_factory):
    clone = Clone(tmp_path_factory.mktemp("dry") / "home")
    clone.borrow_environment()
    return clone


@pytest.mark.parametrize("command", DRY_RUNS)
def test_a_test_or_benchmark_would_run_files_that_exist(shared_clone, command):
    output = shared_clone.run(command)

    assert re.search(r"pytest|python|molecule|ruff|mypy|tests collected", output)
    named = re.findall(r"(?<![\w/])(?:tests|tools|extensions)/[\w/.]+", output)
    assert [path for path in named if not (shared_clone.folder / path).exists()] == []
