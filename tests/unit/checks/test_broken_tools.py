"""Every command of an inspection is made to hang, fail and print nonsense in turn. None of that may pass unseen."""

import copy
import posixpath
import re

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.process import CommandResult
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes import pci
from lab.simulator import build
from support.fleets import booted, facts, fleet
from support.runs import facts_of, judged, problems

HANG = {"problem": "timed_out", "reason": "it did not finish"}
FAILURE = {"returncode": 1, "stderr": "I/O error", "problem": "failed", "reason": "it exited with 1: I/O error"}
NONSENSE = {"returncode": 0, "stdout": "\ufffd#@ lorem 12 ipsum\n"}
SILENCE = {"returncode": 0}
DAMAGE = {"hang": HANG, "failure": FAILURE, "nonsense": NONSENSE, "silence": SILENCE}

# What may go wrong without leaving anything unproven.
HARMLESS = {
    "journalctl": set(DAMAGE),  # dmesg reaches back to the boot
    "mpirun": set(DAMAGE),  # another launcher is chosen, or benchmark.tools says that there is none
    "ib_write_bw --version": set(DAMAGE),  # no check reads it
    "npu-smi info -m": {"failure", "nonsense", "silence"},  # nor this
    "scontrol show aliases": {"hang", "failure", "silence"},  # Slurm must then know the host name
    "squeue": {"silence"},  # no jobs
    "iptables-save": {"silence"},  # no table is loaded
}


def spelled(argv):
    return re.sub(r"(?<=[ _])\d+\b", "N", " ".join([posixpath.basename(argv[0]), *argv[1:]]))


class Replay:
    """One simulated node whose stand-ins each run once, and whose answers can then be replaced."""

    def __init__(self, folder, monkeypatch, profile, *faults):
        self.root = build(folder, 1, profile, True, faults).roots["node001"]
        self.answers, self.replaced = {}, {}
        really_run, tree = Host.run, pci.probe(Host(str(self.root)))

        def run(host, argv, *args, **options):
            for start, fields in self.replaced.items():
                if spelled(argv).startswith(start):
                    return CommandResult(list(argv), **fields)
            if tuple(argv) not in self.answers:
                self.answers[tuple(argv)] = really_run(host, argv, *args, **options)
            return copy.copy(self.answers[tuple(argv)])

        monkeypatch.setattr(Host, "run", run)
        monkeypatch.setattr(pci, "probe", lambda _host: tree)
        self.healthy = facts_of(self.root)

    def answer(self, start):
        return next(result for argv, result in self.answers.items() if spelled(argv).startswith(start))

    def run(self, replaced):
        self.replaced = replaced
        return judged({"node1": facts_of(self.root)})


@pytest.fixture
def replay(tmp_path, monkeypatch):
    return lambda *arguments: Replay(tmp_path / "cluster", monkeypatch, *arguments)


def holds_back(run):
    node = run.nodes["node1"]
    return bool(node.busy) or any(found.status in ("fail", "unknown") for found in node.findings)


@pytest.mark.parametrize(
    ("profile", "tools"), [("h100", ""), ("ascend910b", ("npu-smi", "hccn_tool")), ("dcu", ("hy-smi", "getent"))]
)
def test_no_broken_tool_leaves_a_node_that_passes(replay, profile, tools):
    node = replay(profile)
    commands = {command for command in map(spelled, node.answers) if command.startswith(tools)}
    assert len(commands) >= 4
    assert not holds_back(node.run({}))

    passed = [
        (command, kind)
        for command in sorted(commands - {"ib_write_bw --help"})
        for kind, fields in DAMAGE.items()
        if not any(command.startswith(start) and kind in kinds for start, kinds in HARMLESS.items())
        and not holds_back(node.run({command: fields}))
    ]
    assert passed == []


def test_a_perftest_that_cannot_say_what_memory_it_uses_is_not_run_on_host_memory(replay):
    node = replay("h100")
    for fields in DAMAGE.values():
        node.replaced = {"ib_write_bw --help": fields}
        odd = facts_of(node.root)

        assert problems(judged({"node1": odd, "node2": booted(node.healthy, 2)})) == {
            ("node1", "benchmark.tools", "unknown", "rdma")
        }


def test_answers_that_look_like_failures_raise_nothing(replay):
    node = replay("h100")
    no_daemon = "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"
    whole_report = node.answer("mlxlink").stdout
    run = node.run({"docker": {**FAILURE, "stderr": no_daemon}, "mlxlink": {**FAILURE, "stdout": whole_report}})

    assert problems(run) == set()
    assert "cable signal" not in run.nodes["node1"].not_tested


def test_the_kernel_log_needs_one_source_that_nothing_contradicts(replay):
    node = replay("h100")
    xid = "NVRM: Xid (PCI:0000:01:00): 119, pid=7, Timeout waiting for RPC from GSP0!"
    wrapped = {"returncode": 0, "stdout": "[86000.000001] docker0: port 1(veth0) entered disabled state\n"}
    journal = {"returncode": 0, "stdout": "[    4.100000] node001 kernel: nvidia: module verification failed\n"}

    def statuses(dmesg, journalctl):
        run = node.run({"dmesg": dmesg, "journalctl": journalctl})
        return {found.status for found in run.nodes["node1"].findings if found.check == "gpu.xid"}

    assert statuses(wrapped, SILENCE) == statuses(wrapped, journal) == statuses(FAILURE, journal) == {"pass"}
    assert statuses(wrapped, {**FAILURE, "stderr": "No journal files were found."}) == {"pass"}
    assert statuses(wrapped, HANG) == statuses(wrapped, FAILURE) == statuses(wrapped, NONSENSE) == {"unknown"}
    assert statuses(wrapped, {**journal, "stdout": f"[    9.000000] node001 kernel: {xid}\n"}) == {"fail"}
    assert statuses({**wrapped, "stdout": f"[9.000000] {xid}\n"}, HANG) == {"unknown", "fail"}
    for journalctl, is_partial in ((SILENCE, True), (journal, False)):
        not_tested = node.run({"dmesg": wrapped, "journalctl": journalctl}).nodes["node1"].not_tested
        assert ("earlier kernel messages" in not_tested) == is_partial


def test_the_journal_of_warnings_cannot_show_that_no_link_flapped(replay):
    node = replay("h100")
    journal = {"returncode": 0, "stdout": "[    4.100000] node001 kernel: nvidia: module verification failed\n"}

    def statuses(**replaced):
        run = node.run({"journalctl": journal, **replaced})
        return {found.status for found in run.nodes["node1"].findings if found.check == "network.link_flaps"}

    assert statuses() == {"pass"}
    for fields in DAMAGE.values():
        assert statuses(dmesg=fields) == {"not_applicable"}


def test_an_empty_nvlink_status_is_unknown_where_the_topology_shows_a_bridge():
    cards = facts("l40s")
    cards["gpu"]["topology"]["links"]["GPU0"]["GPU1"] = cards["gpu"]["topology"]["links"]["GPU1"]["GPU0"] = "NV12"

    assert problems(fleet(cards)) == {("node1", "gpu.nvlink_count", "unknown", gpu) for gpu in ("GPU0", "GPU1")}
