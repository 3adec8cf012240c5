"""What the controller makes of an archive before any node sees it."""

import os
import subprocess
import tarfile

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.tools import archive
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.tools.archive import examine, sha256_of
from support.toolkits import as_if_built, entry, link, pack, site_archive

ESCAPES = {
    "above": [entry("../evil")],
    "absolute": [entry("/etc/cron.d/evil")],
    "above_inside": [entry("lib/../../evil")],
    "absolute_link": [link("lib", "/etc")],
    "link_above": [link("lib/up", "../..")],
    "through_a_link": [link("lib", "bin"), entry("lib/evil")],
    "link_made_later": [entry("lib/evil"), link("lib", "bin")],
    "chain_of_links": [link("a/b/top", "../.."), link("out", "a/b/top/..")],
    "endless_link": [link("a", "b"), link("b", "a")],
    "hard_link_outside": [link("shadow", "/etc/shadow", tarfile.LNKTYPE)],
    "hard_link_to_a_link": [link("a/up", ".."), link("up", "a/up", tarfile.LNKTYPE)],
    "file_over_a_link": [link("both", "name"), entry("both")],
    "device": [entry("disk", type=tarfile.BLKTYPE, devmajor=8)],
}


@pytest.mark.parametrize("kind", ESCAPES)
def test_what_could_leave_the_folder_is_refused(tmp_path, kind):
    with pytest.raises(UserError, match=r"is refused: .*(leaves? its folder|hard link|twice|device)"):
        examine(site_archive(tmp_path / "env.tar.gz", *ESCAPES[kind]))


def test_a_link_may_not_reach_the_folders_that_are_stripped(tmp_path):
    path = pack(tmp_path / "env.tar.gz", entry("opt/env/bin/python"), link("opt/env/lib", "../env/bin"))

    with pytest.raises(UserError, match="leaves its folder"):
        examine(path)


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_an_archive_that_lost_content_is_refused_wherever_it_was_cut(tmp_path, mode):
    path = site_archive(tmp_path / "env.tar", *(entry(f"lib/{it}", os.urandom(700)) for it in "abc"), mode=mode)
    whole = path.read_bytes()
    assert examine(path).entries == 5
    # A plain archive ends in padding, whose loss does no harm.
    for length in (*range(0, len(whole.rstrip(b"\0")), 128), len(whole.rstrip(b"\0")) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match="truncated, damaged"):
            examine(path)


def test_paths_that_tar_would_strip_unevenly_are_refused(tmp_path):
    path = pack(tmp_path / "env.tar.gz", entry("./env/bin/python"), link("env/lib/up", ".."))

    with pytest.raises(UserError, match="in more than one way"):
        examine(path)


@pytest.mark.parametrize("words", ["-C env .", "-C env bin lib", "env", "./env"])
def test_an_environment_may_be_packed_from_inside_or_outside(tmp_path, words):
    for folder in ("bin", "lib"):
        (tmp_path / "env" / folder).mkdir(parents=True)
    (tmp_path / "env/bin/python3.11").write_bytes(b"\x7fELF".ljust(18, b"\0") + bytes([183, 0]))
    (tmp_path / "env/bin/python").symlink_to("python3.11")
    subprocess.run(["tar", "-czf", "env.tgz", *words.split()], cwd=tmp_path, check=True)

    found = examine(tmp_path / "env.tgz")

    assert (found.architecture, found.build, found.identity) == ("aarch64", None, found.checksum)
    (tmp_path / "out").mkdir()
    subprocess.run(
        ["tar", "-xf", "env.tgz", "-C", "out", f"--strip-components={found.depth}"], cwd=tmp_path, check=True
    )
    assert (tmp_path / "out/bin/python").exists()


def test_a_virtual_environment_is_told_that_it_needs_its_own_python(tmp_path):
    with pytest.raises(UserError, match=r"bin/python to /usr/bin/python3 leaves its folder"):
        examine(pack(tmp_path / "venv.tgz", link("bin/python", "/usr/bin/python3")))
    with pytest.raises(UserError, match=r"no bin/python at its top.*conda-pack"):
        examine(pack(tmp_path / "image.tgz", entry("manifest.json")))


@pytest.mark.parametrize(
    ("form", "encoding"),
    [
        ("{sum}  env.tgz\n", "ascii"),
        ("SHA256 (env.tgz) = {sum}\r\n", "utf-8-sig"),
        ("Algorithm Hash Path\r\n--------- ---- ----\r\nSHA256 {upper} env.tgz\r\n", "utf-16"),
    ],
)
def test_the_checksum_beside_an_archive_counts_however_it_was_written(tmp_path, form, encoding):
    path = site_archive(tmp_path / "env.tgz")
    checksum = sha256_of(path)
    (tmp_path / "env.tgz.sha256").write_text(form.format(sum=checksum, upper=checksum.upper()), encoding=encoding)
    assert examine(path).checksum == checksum

    site_archive(path, entry("more"))
    with pytest.raises(UserError, match=f"but env.tgz.sha256 says {checksum}"):
        examine(path)


def test_too_many_entries_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_ENTRIES", 2)

    with pytest.raises(UserError, match="more than 2 entries"):
        examine(site_archive(tmp_path / "env.tgz", entry("third")))


def test_a_built_archive_says_what_it_is_and_a_damaged_manifest_is_refused(tmp_path):
    found = examine(as_if_built(tmp_path, "cuda12"))
    assert (found.build.nccl, found.programs) == ("2.21.5", ["fio"]) and found.identity in found.path.name

    with pytest.raises(UserError, match=r"toolkit\.json is not one"):
        examine(site_archive(tmp_path / "env.tgz", entry("toolkit.json", b"[]")))
