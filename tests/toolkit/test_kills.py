"""The node's scripts are killed before each program that writes, in turn, on a simulated root."""

import itertools
import shutil

import pytest
from support.settings import restore
from support.shell import LocalShell
from support.toolkits import bare_cluster, equip, placed_name, site_archive, tools_of

WRITERS = ("mkdir", "touch", "ln", "install", "dd", "chown", "tar", "chmod", "sync", "flock", "mv", "rm", "rmdir")
FOLDER = "/data/tools"  # not the default, so that the note of it is covered too


class Killer(LocalShell):
    """Kills the script's process group at the program with that number. After it the node does nothing more."""

    def __init__(self, folder, number):
        super().__init__(folder)
        folder.mkdir(exist_ok=True)
        self._left = folder / "left"
        self._left.write_text(f"{number}\n")
        for name in WRITERS:
            count = f'read left <{self._left}; echo $((left - 1)) >{self._left}; [ "$left" != 0 ] || kill -KILL 0'
            (folder / name).write_text(f'#!/bin/sh\n{count}\nexec {shutil.which(name)} "$@"\n')
            (folder / name).chmod(0o755)

    @property
    def has_killed(self):
        return int(self._left.read_text()) < 0

    def run_shell(self, command, as_root, stdin):
        return ("", "Connection closed") if self.has_killed else super().run_shell(command, as_root, stdin)


@pytest.fixture
def cluster(tmp_path):
    return bare_cluster(
        tmp_path / "cluster", customize=lambda machine: machine.accelerators.__delitem__(slice(1, None))
    )


def in_use(cluster):
    """The toolkit that `bin/python` starts."""
    return placed_name(cluster, folder=FOLDER) if (tools_of(cluster, folder=FOLDER) / "bin/python").exists() else None


@pytest.mark.parametrize(("earlier", "then"), [(None, "restore"), ("old.tgz", "rerun")])
def test_a_killed_placement_leaves_a_whole_toolkit_or_none(cluster, tmp_path, earlier, then):
    untouched, new, seen = cluster.snapshot(), site_archive(tmp_path / "new.tgz"), []
    for number in itertools.count():
        if earlier:
            equip(cluster, archive=site_archive(tmp_path / earlier), dir=FOLDER)
        killer = Killer(tmp_path / "path", number)
        killed = equip(cluster, archive=new, dir=FOLDER, shell=killer)
        if not killer.has_killed:
            break
        assert killed.failed and "cut short" in killed.summary, killed.summary
        seen.append(in_use(cluster))
        if then == "rerun":
            assert not equip(cluster, archive=new, dir=FOLDER).failed and in_use(cluster) == "new.tgz"
            assert len(list(tools_of(cluster, folder=FOLDER).glob("*-*"))) == 1, number
        assert restore(cluster).startswith("RESTORED")
        left = cluster.snapshot().keys() ^ untouched.keys()
        assert not left, number
    assert [name for name, _run in itertools.groupby(seen)] == [earlier, "new.tgz"] and len(seen) > 20
