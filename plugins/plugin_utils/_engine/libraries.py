"""Imported first by the action that starts a run, so that a missing library is an instruction and not a traceback."""

from __future__ import annotations

import sys
from importlib.util import find_spec

from ansible.errors import AnsibleError

_PACKAGES = {"dateutil": "python-dateutil", "durationpy": "durationpy", "jmespath": "jmespath", "netaddr": "netaddr"}
_missing = [package for module, package in _PACKAGES.items() if find_spec(module) is None]
if _missing:
    raise AnsibleError(f"No node was touched. First run: {sys.executable} -m pip install {' '.join(_missing)}")
