"""One module call through the real `ansible` command."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .runs import PROJECT


def call_module(inventory, name, args=None, *arguments, pattern="all", cwd):
    """Call one of the collection's modules. Returns the result by host name."""
    with tempfile.TemporaryDirectory() as results:
        call = ["-m", f"gpu_cluster.readiness.{name}", "-a", json.dumps(args or {}), "--tree", results]
        done = subprocess.run(
            [Path(sys.executable).with_name("ansible"), pattern, "-i", inventory, *call, *arguments],
            cwd=cwd,
            env={**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(PROJECT / "collections")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1800,
        )
        by_host = {path.name: json.loads(path.read_text()) for path in Path(results).iterdir()}
    assert by_host, done.stdout + done.stderr
    return by_host
