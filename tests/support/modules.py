"""A module's own `main()`, in this process."""

import contextlib
import importlib
import io
import json
from unittest import mock

from ansible.module_utils import basic


def run_module(name, /, **arguments):
    module = importlib.import_module(f"ansible_collections.gpu_cluster.readiness.plugins.modules.{name}")
    encoded = json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode()
    with (
        mock.patch.multiple(basic, create=True, _ANSIBLE_ARGS=encoded, _ANSIBLE_PROFILE="legacy"),
        mock.patch.object(basic.AnsibleModule, "log"),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.suppress(SystemExit),
    ):
        module.main()
    return json.loads(printed.getvalue())
