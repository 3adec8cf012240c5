import pytest
from support.settings import small_cluster


@pytest.fixture
def cluster(tmp_path):
    return small_cluster(tmp_path / "cluster", faults=["1:acs_on"])


@pytest.fixture
def root(cluster):
    return cluster.roots["node001"]
