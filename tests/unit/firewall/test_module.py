"""cluster_firewall when something goes wrong, on a simulated node with ufw."""

import itertools

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base import jobs
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.paths import RECORD
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.firewall import boot_files
from lab.simulator import firewall
from support import settings

PEER = "192.0.2.7"


@pytest.fixture
def cluster(tmp_path):
    return settings.small_cluster(tmp_path / "cluster")


def call(cluster, **args):
    return settings.call("cluster_firewall", cluster.roots["node001"], **{"confirm_within_s": 0, **args})


def admits(cluster):
    return firewall.accepts(cluster.node("node001"), PEER)


def firewall_state(cluster):
    return {path: digest for path, digest in cluster.snapshot().items() if "ufw" in path or "iptables" in path}


def test_a_confirmed_change_stays(cluster):
    assert call(cluster, peers=[PEER], confirm_within_s=600)["confirm_within_s"] == 600
    assert not call(cluster, state="confirmed").get("failed")
    assert admits(cluster)


def test_the_next_call_waits_for_an_unconfirmed_change_to_be_undone(cluster):
    before = firewall_state(cluster)
    assert call(cluster, peers=[PEER], confirm_within_s=1)["changed"]
    assert not call(cluster, peers=[])["changed"]
    assert firewall_state(cluster) == before
    assert "could not be confirmed" in call(cluster, state="confirmed")["msg"]


def test_a_change_is_undone_at_once_if_its_watchdog_is_told_to_end(cluster):
    before = firewall_state(cluster)
    assert call(cluster, peers=[PEER], confirm_within_s=600)["changed"]
    assert admits(cluster)
    jobs.stop(Host(str(cluster.roots["node001"])), "firewall")
    assert firewall_state(cluster) == before


def test_an_unforeseen_error_halfway_undoes_the_change(cluster, monkeypatch):
    before = firewall_state(cluster)
    write = boot_files.write
    monkeypatch.setattr(boot_files, "write", lambda *args: {}["oops"] if PEER in args[2] else write(*args))
    assert call(cluster, peers=[PEER])["msg"].endswith("the node undid the change")
    assert firewall_state(cluster) == before


def test_an_unconfirmed_restore_is_undone_and_keeps_the_record(cluster):
    before = cluster.snapshot()
    call(cluster, mode="disable")
    call(cluster, state="restored", confirm_within_s=1)
    assert not call(cluster, mode="disable")["changed"]
    assert admits(cluster)
    call(cluster, state="restored")
    assert cluster.snapshot() == before


@pytest.mark.parametrize("confirm_within_s", [0, 600])
def test_a_change_that_does_not_admit_the_peer_fails_and_is_undone(cluster, confirm_within_s):
    node = cluster.node("node001")
    ahead_of_ufw = f"-A INPUT -s {PEER}/32 -j DROP\n-A INPUT -j ufw"
    node.write(firewall.LOADED, node.read(firewall.LOADED).replace("-A INPUT -j ufw", ahead_of_ufw))
    before = firewall_state(cluster)
    result = call(cluster, peers=[PEER], confirm_within_s=confirm_within_s)
    assert result["msg"].endswith(f"ufw still turns away {PEER}/32; the node undid the change")
    assert firewall_state(cluster) == before


class Killed(BaseException):
    pass


@pytest.mark.parametrize("mode", ["trust_peers", "disable"])
def test_after_a_kill_at_any_write_a_new_run_and_a_restore_both_work(cluster, monkeypatch, mode):
    before, kills = cluster.snapshot(), 0

    def dying_after(steps):
        def wrap(method, is_a_write):
            def wrapped(host, first, *rest, **options):
                result = method(host, first, *rest, **options)
                if is_a_write(first) and next(steps, None) is None:
                    raise Killed
                return result

            return wrapped

        monkeypatch.setattr(Host, "write_file", wrap(Host.write_file, lambda _path: True))
        monkeypatch.setattr(Host, "run", wrap(Host.run, lambda argv: argv[0] in ("iptables-restore", "ufw")))

    for steps in itertools.count():
        for run_again in (False, True):
            dying_after(iter(range(steps)))
            try:
                call(cluster, mode=mode, peers=[PEER])
                assert kills >= 4
                return
            except Killed:
                kills += 1
            monkeypatch.undo()
            if run_again:
                assert not call(cluster, mode=mode, peers=[PEER]).get("failed")
                assert admits(cluster)
            call(cluster, state="restored")
            assert cluster.snapshot() == before


def test_a_damaged_record_stops_any_change(cluster):
    cluster.node("node001").write(RECORD, "{")
    before = cluster.snapshot()
    assert "is damaged" in call(cluster, peers=[PEER])["msg"]
    assert cluster.snapshot() == before


@pytest.mark.parametrize("args", [{}, {"peers": ["node7"]}, {"peers": [f"{PEER} -j DROP"]}, {"confirm_within_s": -1}])
def test_bad_options_change_nothing(cluster, args):
    before = cluster.snapshot()
    assert call(cluster, **args)["failed"]
    assert cluster.snapshot() == before


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("/etc/iptables/rules.v4", b"# caf\xe9\r\n*filter\r\n:INPUT DROP [0:0]\r\nCOMMIT\r\n*nat\r\nCOMMIT"),
        ("/etc/sysconfig/iptables", b"*nat\nCOMMIT\n*filter\n-A INPUT -j REJECT\nCOMMIT\n\n"),
    ],
)
def test_a_boot_file_gets_our_lines_in_its_filter_table_and_comes_back_byte_for_byte(tmp_path, path, content):
    host, file = Host(str(tmp_path)), tmp_path / path.lstrip("/")
    file.parent.mkdir(parents=True)
    file.write_bytes(content)
    file.chmod(0o600)
    line = f"-A gpu-cluster-peers -s {PEER}/32 -j ACCEPT"

    boot_files.changes(host, path, [line])[0].make()
    filter_table = boot_files.read(host, path).partition("*filter")[2].partition("COMMIT")[0]
    assert line in filter_table
    assert boot_files.changes(host, path, [line]) == []

    boot_files.changes(host, path, [])[0].make()
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (content, 0o600)
