"""The role `tools` on simulated roots, with the real scripts and tiny archives."""

import base64
import functools
import http.server
import os
import shutil
import threading
from dataclasses import replace

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.tools.archive import sha256_of
from support.settings import restore
from support.shell import LocalShell
from support.toolkits import as_if_built, bare_cluster, entry, equip, placed_name, site_archive, tools_of


@pytest.fixture
def cluster(tmp_path):
    return bare_cluster(tmp_path / "cluster")


@pytest.fixture
def old(tmp_path):
    return site_archive(tmp_path / "old.tgz")


@pytest.fixture
def new(tmp_path):
    return site_archive(tmp_path / "new.tgz")


def changing(equipped):
    return [call for call in equipped.calls if call[1] not in ("node_facts", "survey")]


def only(cluster, name, called=None):
    """As under --limit."""
    return replace(cluster, roots={called or name: cluster.roots[name]})


def test_preview_place_repeat_and_restore(cluster):
    before = cluster.snapshot()

    preview = equip(cluster, check=True)
    assert preview.summary.startswith("WOULD EQUIP: 1 of 1") and "would place the toolkit cuda12 " in preview.summary
    assert cluster.snapshot() == before and not (cluster.directory / "cache").exists()

    as_if_built(cluster.directory / "cache", "cuda12")
    first = equip(cluster)
    assert "placed the toolkit cuda12 (PyTorch 2.6.0, NCCL 2.21.5) in /opt/" in first.summary and not first.failed
    assert first.shown[-1].endswith("copied, 1 of 1 nodes finished")
    placed = cluster.snapshot()
    assert {it for it in placed.keys() - before.keys() if "/opt/gpu_cluster_readiness" not in it} <= {"node001/opt"}
    assert all(os.access(tools_of(cluster) / "bin" / name, os.X_OK) for name in ("python", "fio"))

    shutil.rmtree(cluster.directory / "cache")
    second = equip(cluster)
    assert "already has" in second.summary and not changing(second)
    assert "would remove the toolkit" in restore(cluster, check=True) and cluster.snapshot() == placed

    assert "removed the toolkit" in restore(cluster) and cluster.snapshot() == before


def test_another_archive_replaces_the_old_one_and_a_broken_toolkit_is_placed_again(cluster, old, new):
    equip(cluster, archive=old)

    assert "replaced the old one with the site's toolkit" in equip(cluster, archive=new).summary
    assert placed_name(cluster) == "new.tgz" and len(list(tools_of(cluster).glob("*-*"))) == 1

    for damaged in ("#!/bin/sh\nexit 1\n", ""):
        (tools_of(cluster) / "current/bin/python").write_text(damaged)
        assert "replaced the old one" in equip(cluster, archive=new).summary


def test_files_end_readable_by_all_and_writable_by_the_owner_alone(cluster, tmp_path):
    odd = [entry("secret", mode=0o600, uid=4242), entry("open", mode=0o777), entry("setuid", mode=0o6755)]

    equip(cluster, archive=site_archive(tmp_path / "env.tgz", *odd))

    statuses = [(tools_of(cluster) / "current" / member.name).stat() for member, _content in odd]
    assert [(it.st_mode & 0o7777, it.st_uid) for it in statuses] == [(it, os.getuid()) for it in (0o644, 0o755, 0o755)]


def spoil_copy(cluster, folder, command):
    """A shell whose `dd` does something to the archive once it is on the node."""
    folder.mkdir()
    archive = f"{tools_of(cluster)}/incoming-*/archive"
    (folder / "dd").write_text(f'#!/bin/sh\n{shutil.which("dd")} "$@"\nset -- {archive}\n{command}\n')
    (folder / "dd").chmod(0o755)
    return LocalShell(folder)


@pytest.mark.parametrize(
    ("command", "reason"),
    [('truncate -s 100 "$1"', "it is truncated"), ('printf x 1<>"$1"', "has the checksum")],
)
def test_the_node_verifies_what_has_arrived(cluster, tmp_path, old, new, command, reason):
    equip(cluster, archive=old)
    before = cluster.snapshot()

    equipped = equip(cluster, archive=new, shell=spoil_copy(cluster, tmp_path / "path", command))

    assert equipped.failed == ["node001"] and reason in equipped.summary
    assert cluster.snapshot() == before


def test_a_bad_archive_reaches_no_node_and_one_that_cannot_start_replaces_nothing(cluster, tmp_path, old, new):
    equip(cluster, archive=old)
    before = cluster.snapshot()
    (tmp_path / "cut.tgz").write_bytes(new.read_bytes()[:-20])
    cases = {
        "truncated": {"archive": tmp_path / "cut.tgz"},
        "but readiness_tools_checksum says": {"archive": new, "checksum": sha256_of(old)},
        "leaves its folder": {"archive": site_archive(tmp_path / "evil.tgz", entry("../../../../evil"))},
        "No such file": {"archive": tmp_path / "absent.tgz"},
        "~no-such-user/env.tgz cannot be read": {"archive": "~no-such-user/env.tgz"},
        "is for aarch64": {"archive": as_if_built(tmp_path, "cuda13", "aarch64")},
        "needs driver 580": {"archive": as_if_built(tmp_path, "cuda13")},
    }
    for reason, variables in cases.items():
        equipped = equip(cluster, **variables)
        assert equipped.failed == ["node001"] and reason in equipped.summary and not changing(equipped)

    unfit = site_archive(tmp_path / "unfit.tgz", python="#!/bin/sh\necho GLIBC_2.99 not found >&2; exit 1\n")
    assert "its Python does not start: GLIBC_2.99 not found" in equip(cluster, archive=unfit).summary
    assert cluster.snapshot() == before


def test_a_folder_that_is_anothers_or_open_to_others_is_not_used(cluster, old):
    root = cluster.roots["node001"]
    (root / "srv/open").mkdir(parents=True)
    (root / "srv/open").chmod(0o777)
    before = cluster.snapshot()

    for folder, reason in {"/etc": "not the toolkit's", "/srv/open/tools": "can write to /srv/open"}.items():
        equipped = equip(cluster, archive=old, dir=folder)
        assert equipped.failed and reason in equipped.summary
    assert cluster.snapshot() == before


def test_restore_finds_another_folder_without_being_told(cluster, old):
    before = cluster.snapshot()

    assert not equip(cluster, archive=old, dir="/data/new/tools/").failed

    assert placed_name(cluster, folder="/data/new/tools") == "old.tgz"
    assert "kept tools" in restore(cluster, tags=["cpu_governor"]) and placed_name(cluster, folder="/data/new/tools")
    assert "removed the toolkit in /data/new/tools" in restore(cluster) and cluster.snapshot() == before


def test_a_busy_node_and_one_without_accelerators_get_nothing(tmp_path, old):
    cluster = bare_cluster(tmp_path / "cluster", 3, faults=["2:busy", "3:no_accelerator"])

    equipped = equip(cluster, archive=old)

    assert equipped.summary.startswith("NOT EQUIPPED: 1 of 2") and "node002: busy" in equipped.summary
    assert "node003: left alone" in equipped.summary and {name for name, _step in changing(equipped)} == {"node001"}


@pytest.fixture
def sharing(tmp_path):
    """Three nodes, of which the first two have the same /shared."""
    cluster = bare_cluster(tmp_path / "cluster", 3)
    (cluster.roots["node001"] / "shared").mkdir()
    (cluster.roots["node002"] / "shared").symlink_to("../node001/shared")
    return cluster


def test_a_shared_folder_is_filled_once_and_emptied_by_the_last_node(sharing, old):
    before = sharing.snapshot()

    equipped = equip(sharing, archive=old, dir="/shared/tools")

    assert not equipped.failed, equipped.summary
    assert [name for name, step in equipped.calls if step == "place"] == ["node001", "node003"]
    assert [placed_name(sharing, name, "/shared/tools") for name in sharing.roots] == ["old.tgz"] * 3
    assert not changing(equip(sharing, archive=old, dir="/shared/tools"))

    assert "kept the shared toolkit in /shared/tools for node002" in restore(only(sharing, "node001"))
    assert placed_name(sharing, "node002", "/shared/tools")
    assert restore(sharing).startswith("RESTORED") and sharing.snapshot() == before


def test_nodes_that_came_to_a_folder_one_by_one_share_it_too_under_any_name(sharing, old):
    before = sharing.snapshot()
    for name in ("node001", "node002"):
        assert not equip(only(sharing, name), archive=old, dir="/shared/tools").failed

    assert "kept the shared toolkit in /shared/tools for node001" in restore(only(sharing, "node002"))
    assert "removed the toolkit" in restore(only(sharing, "node001", "renamed")) and sharing.snapshot() == before


def test_a_pool_keeps_one_toolkit_under_a_limit_and_is_not_given_two(tmp_path, old):
    cluster = bare_cluster(tmp_path / "cluster", 2, "h100")
    for variant in ("cuda12.8", "cuda13"):
        as_if_built(cluster.directory / "cache", variant)
    assert "cuda12.8" in equip(cluster, variant="cuda12").summary

    assert "already has the toolkit cuda12.8" in equip(only(cluster, "node002")).summary
    mixed = equip(cluster, by_node={"node002": {"readiness_tools_archive": str(old)}})
    assert len(mixed.failed) == 2 and "different toolkits" in mixed.summary and not changing(mixed)


@pytest.mark.parametrize("folder", ["tools", "/", "/opt/my tools", "/opt/../x", "/var/lib/gpu_cluster_readiness/tools"])
def test_a_folder_that_cannot_serve_is_refused_at_the_start(cluster, folder):
    with pytest.raises(UserError, match="readiness_tools_dir"):
        equip(cluster, dir=folder)


def test_a_url_is_not_taken_for_a_file(cluster):
    with pytest.raises(UserError, match="readiness_tools_url"):
        equip(cluster, archive="https://files.example/env.tgz")


def test_nodes_that_share_a_folder_cannot_get_different_toolkits(sharing, old, new):
    other = {"node002": {"readiness_tools_archive": str(new), "readiness_pool": "other"}}

    equipped = equip(sharing, archive=old, dir="/shared/tools", by_node=other)

    assert equipped.failed == ["node001", "node002"] and "need different toolkits" in equipped.summary


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The URL of `tmp_path` on loopback, and the paths that were asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'user:hunter2@x').decode()}":
                asked.append(self.path)
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="site"')
            return self.end_headers()

        def log_message(self, *_words):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield f"http://user:hunter2@x@127.0.0.1:{server.server_port}/", asked
    server.shutdown()
    server.server_close()


@pytest.mark.skipif(not (shutil.which("curl") or shutil.which("wget")), reason="needs curl or wget")
def test_nodes_fetch_from_the_sites_url(cluster, served, old, new):
    url, asked = served

    assert not equip(cluster, archive=old, url=url).failed and asked == ["/old.tgz"]
    assert "the download failed" in equip(cluster, archive=new, url=f"{url}absent").summary
    assert f"must serve {new}" in equip(cluster, archive=new, url=f"{url}old.tgz").summary
    wrong = equip(cluster, url=f"{url}new.tgz", checksum="0" * 64).summary
    assert "gave the checksum" in wrong and "hunter2" not in wrong and placed_name(cluster) == "old.tgz"

    assert not equip(cluster, url=f"{url}new.tgz", checksum=f"SHA256:{sha256_of(new).upper()}").failed
    assert placed_name(cluster) == "new.tgz"
