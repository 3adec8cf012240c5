import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._launch.session import wait_until
from support.launch import processes_under


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path):
    yield

    def leftovers():
        return processes_under(tmp_path) + list(tmp_path.glob("*/nodes/*/run/gpu_cluster_readiness/launch/*"))

    wait_until(lambda: not leftovers(), 60)
    assert leftovers() == []
