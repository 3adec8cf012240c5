"""Counts module calls where they arrive: each one starts the node's Python."""

import os
import shlex
import sys
from collections import Counter


class CallCounts:
    """Give `variables` to the playbook."""

    def __init__(self, cluster):
        pythons, self._log = cluster.directory / "pythons", cluster.directory / "calls"
        pythons.mkdir(exist_ok=True)
        self._log.write_text("")
        log, real = shlex.quote(str(self._log)), shlex.quote(os.path.realpath(sys.executable))
        for name in cluster.roots:
            (pythons / name).write_text(f'#!/bin/sh\necho {name} >>{log}\nexec {real} "$@"\n')
            (pythons / name).chmod(0o755)
        self.variables = {"ansible_python_interpreter": f"{pythons}/{{{{ inventory_hostname }}}}"}

    def by_node(self):
        return Counter(self._log.read_text().split())
