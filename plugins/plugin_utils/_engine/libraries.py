"""Says how to install the libraries that are missing. It is imported first, before one can cause a traceback."""

from __future__ import annotations

import sys
from importlib.util import find_spec

from ansible.errors import AnsibleError

_MODULES = ("dateutil", "durationpy", "fastjsonschema", "jmespath", "netaddr")
_missing = ["python-dateutil" if module == "dateutil" else module for module in _MODULES if find_spec(module) is None]
if _missing:
    raise AnsibleError(f"No node was touched. First run: {sys.executable} -m pip install {' '.join(_missing)}")
