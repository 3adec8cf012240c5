"""Runs on simulated clusters: in process for speed, or through the real ansible-playbook."""

import contextlib
import fcntl
import importlib.util
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._facts import gather
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect import inspection
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Node
from support.engine import new_run, set_options, validate

PROJECT = Path(__file__).resolve().parents[2]


def facts_of(root, timeout_s=60):
    """What `node_facts` returns for a root, as plain data that a test may edit."""
    return json.loads(json.dumps(gather(Host(str(root), timeout_s))))


def judged(facts_by_node, check_mode=False, **variables):
    """A `Run` after inspection, from facts as plain data."""
    run = new_run({name: Node(name, validate(variables)) for name in facts_by_node}, check_mode=check_mode)
    for name, facts in facts_by_node.items():
        reply = Reply({"ansible_facts": {"node_facts": facts}}, sent_at=0, received_at=time.time())
        run.nodes[name].replies[inspection.FACTS.key()] = reply
    inspection.absorb_facts(run)
    return run


def inspected(cluster, check_mode=False, **variables):
    """A `Run` after inspection of a simulated cluster, without Ansible."""
    timeout_s = variables.get("readiness_probe_timeout", 60)
    run = judged({name: facts_of(root, timeout_s) for name, root in cluster.roots.items()}, check_mode, **variables)
    for name, root in cluster.roots.items():
        set_options(run.nodes[name], root=str(root))
    return run


def problems(run):
    """Each `(node, check, status, component)` that is a warning or worse."""
    return {
        (node.name, finding.check, finding.status, finding.component)
        for node in run.nodes.values()
        for finding in node.findings
        if finding.is_problem
    }


# What a user of the installed collection sets.
CONSOLE = {"ANSIBLE_STDOUT_CALLBACK": "gpu_cluster.readiness.console"}


@dataclass
class Played:
    returncode: int
    output: str
    folder: Path  # the run's report folder

    @property
    def report(self):
        assert self.folder.exists(), self.output
        return json.loads((self.folder / "report.json").read_text())


@cache
def _compile_once():
    """The folder, which lasts as long as it is kept, and the environment for `compile_once/sitecustomize.py`."""
    folder = tempfile.TemporaryDirectory()
    return folder, {"PYTHONPATH": str(Path(__file__).with_name("compile_once")), "COMPILED_FOLDER": folder.name}


def mitogen():
    """The environment that chooses its strategy."""
    plugins = Path(importlib.util.find_spec("ansible_mitogen").origin).parent / "plugins/strategy"
    return {"ANSIBLE_STRATEGY": "mitogen_linear", "ANSIBLE_STRATEGY_PLUGINS": str(plugins)}


def play(inventory, *arguments, cwd, **options):
    """Run a playbook from `cwd`, where there is no ansible.cfg and where `reports` is written."""
    result = subprocess.run(**_call(inventory, arguments, cwd, **options), stdout=subprocess.PIPE, timeout=1500)
    return Played(result.returncode, result.stdout, (Path(cwd) / "reports" / "latest").resolve())


def play_on_a_terminal(inventory, *arguments, cwd, **options):
    """All that the playbook writes to a terminal of 100 columns."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 100, 0, 0))
    written = b""
    with subprocess.Popen(**_call(inventory, arguments, cwd, **options), stdout=theirs), open(ours, "rb", 0) as screen:
        os.close(theirs)
        with contextlib.suppress(OSError):  # That is how Linux says that the other end has closed.
            while chunk := screen.read(4096):
                written += chunk
    return written.decode()


@contextlib.contextmanager
def in_background(inventory, *arguments, cwd, log, **options):
    """The playbook's process, which leads a group of its own. The group is killed at the end."""
    call = _call(inventory, arguments, cwd, **options)
    with log.open("w") as output, subprocess.Popen(**call, stdout=output, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _call(inventory, arguments, cwd, playbook=PROJECT / "cluster_ready.yml", env=None, **variables):
    command = [Path(sys.executable).with_name("ansible-playbook"), playbook, *arguments, "-e", json.dumps(variables)]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    return {
        "args": command + (["-i", inventory] if inventory else []),
        "cwd": cwd,
        "env": {
            **inherited,
            **_compile_once()[1],
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "0",
            **(env or {}),
        },
        "stdin": subprocess.DEVNULL,
        "stderr": subprocess.STDOUT,
        "text": True,
    }
