"""A private copy of the checkout, with a shell in it and a simulated cluster as its inventory."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from lab.simulator import build
from support.diagnosis import write_files
from support.runs import PROJECT

from docs import entries, pages

# The simulator's nodes under the names that the pages use.
NODES = {"node001": "gpu01", "node002": "gpu07", "node003": "gpu11", "node004": "gpu12"}
# Whatever a page says, these neither change this machine nor reach another.
BARRED = {"sudo": 1, "apt-get": 1, "micromamba": 1, "ssh": 255}
_NOT_INHERITED = ("ANSIBLE_", "MAKE", "MFLAGS", "PYTEST_", "PYTHON", "VENV", "VIRTUAL_ENV", "XDG_CACHE_HOME")


class Clone:
    """The clone is `~/readiness` of a private home. The shell's exported variables last from command to command."""

    def __init__(self, home):
        self.home, self.folder = home, home / "readiness"
        self.cluster, self._inventory = None, None
        for source in pages.checkout_files():
            target = self.folder / source.relative_to(PROJECT)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)},
            "HOME": str(home),
            "PATH": f"{home}/bin:{sys.base_prefix}/bin:/usr/bin:/bin",
            "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME", str(Path.home() / ".config")),  # for pip's mirror
            "PIP_REQUIRE_VIRTUALENV": "1",
            "ANSIBLE_NOCOLOR": "1",
        }
        for name, status in BARRED.items():
            self.add_program(name, f"echo '{name} is barred in the tests of the pages' >&2; exit {status}")

    def add_program(self, name, script):
        write_files(self.home / "bin", {name: f"#!/bin/sh\n{script}\n"}).joinpath(name).chmod(0o755)

    def borrow_environment(self):
        """As after `make setup` and activating it, but with the tests' own Ansible, which pip may not change."""
        write_files(self.folder, {".venv/installed": ""})
        for name in ("bin", "lib", "pyvenv.cfg"):
            (self.folder / ".venv" / name).symlink_to(Path(sys.prefix, name))
        self.env["PATH"] = f"{self.home}/bin:{Path(sys.executable).parent}:/usr/bin:/bin"
        self.env["PIP_DRY_RUN"] = "1"
        self.env["PYTHONPATH"] = str(PROJECT / "tests/support/compile_once")
        self.env["COMPILED_FOLDER"] = str(self.home.parent / "compiled")
        os.makedirs(self.env["COMPILED_FOLDER"], exist_ok=True)

    def simulate(self, profile="a800", nodes=2, tuned=True, faults=(), customize=None):
        """Builds the nodes, or builds them anew. They keep their serial numbers."""
        self.cluster = build(self.home / "cluster", nodes, profile, tuned, faults, customize)
        text = self.cluster.inventory.read_text()
        for simulated, name in NODES.items():
            text = text.replace(f"\n{simulated} ", f"\n{name} ")
        self._inventory = text + "[gpu:children]\nsimulated\n[gpu:vars]\nreadiness_benchmark_profile=quick\n"
        self.list_nodes()

    def list_nodes(self, more=""):
        (self.folder / "inventory").write_text(self._inventory + more)

    def root(self, name):
        return Path(self.node(name).root)

    def node(self, name):
        return next(self.cluster.node(simulated) for simulated, alias in NODES.items() if alias == name)

    def documented(self, command, **how):
        """Runs a command of the pages. `entries` finds these calls in the source, so the command must be a literal."""
        assert command in pages.commands(), "no page has this command"
        return self.run(entries.substituted(command), **how)

    def run(self, command, exits=0, stdin=b"", on=None):
        """Returns what it printed. `on` names a simulated node, whose tools are then the only ones on the PATH."""
        kept = self.home / "environment"
        if on:
            root = shlex.quote(self.node(on).root)
            command = f"(PATH={root}/usr/sbin:{root}/usr/bin; {command})"
        script = f"{command}\nstatus=$?\nenv -0 >{shlex.quote(str(kept))}\nexit $status"
        done = subprocess.run(
            ["/bin/bash", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.env,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=1500,
        )
        output = done.stdout.decode()
        assert done.returncode == exits, f"$ {command}\n{output}"
        self.env = dict(entry.split("=", 1) for entry in kept.read_text().split("\0") if entry)
        return output

    def read(self, path):
        return (self.folder / path).read_text(encoding="utf-8")

    def report(self, folder="reports"):
        return json.loads(self.read(f"{folder}/latest/report.json"))

    def statuses(self, folder="reports"):
        return {name: node["status"] for name, node in self.report(folder)["nodes"].items()}

    def checks(self, name, status):
        """The ids of a node's findings with that status, in the latest report."""
        return {it["check"] for it in self.report()["nodes"][name]["findings"] if it["status"] == status}
