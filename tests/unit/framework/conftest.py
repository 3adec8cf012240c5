import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.framework import runner
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._guard.guard import Guard

DEFAULTS = {
    "python": "python3",
    "image": None,
    "setup_script": None,
    "user": None,
    "env": {},
    "frameworks": list(runner.FRAMEWORKS),
    "device_type": "accelerator",
    "device_count": 1,
    "matrix_size": None,
    "linear_algebra_size": None,
    "duration_s": 3,
    "timeout_s": 300,
}


@pytest.fixture
def probe():
    """What the module returns for a root and some options."""
    return lambda root, **options: runner.probe(Guard(Host(str(root))), runner.ProbeRequest(**{**DEFAULTS, **options}))
