"""The node's shell for calls of `internal_shell`, without Ansible."""

import os
import subprocess
from pathlib import Path

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._engine.shell import run_steps
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply


class LocalShell:
    """Runs the real scripts on a simulated root. Programs in `first_on_path` take the place of the machine's."""

    def __init__(self, first_on_path=None):
        self.shown = []
        self._env = {**os.environ, "PATH": os.pathsep.join(map(str, filter(None, [first_on_path, os.environ["PATH"]])))}

    def call(self, arguments):
        assert Path(arguments["root"]).resolve() != Path("/"), "a test must never change the machine that it runs on"
        result = run_steps(self, arguments, allow=lambda _seconds: None)
        return Reply(result, "failed", result["msg"]) if result.get("failed") else Reply(result)

    def run_shell(self, command, _as_root, stdin):
        done = subprocess.run(
            ["sh", "-c", command], input=stdin or b"", capture_output=True, env=self._env, start_new_session=True
        )
        return done.stdout.decode(), done.stderr.decode()

    def show(self, line):
        self.shown.append(line)
