import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.jobs import wait_until
from lab.simulator import build
from support.launch import processes_under
from support.runs import inspected


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path):
    yield

    def leftovers():
        return processes_under(tmp_path) + list(tmp_path.glob("*/nodes/*/run/gpu_cluster_readiness/launch/*"))

    wait_until(lambda: not leftovers(), 60)
    assert leftovers() == []


@pytest.fixture
def site(tmp_path):
    def make(count=2, profile="a800", faults=(), customize=None, **variables):
        cluster = build(tmp_path / "c", count, profile, True, list(faults), customize=customize)
        return cluster, inspected(cluster, **variables)

    return make
