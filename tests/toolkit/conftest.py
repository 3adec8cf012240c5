import pytest
from lab.namespace_hosts.lab import Lab, why_unavailable


@pytest.fixture(scope="session")
def lab():
    if reason := why_unavailable():
        pytest.skip(reason)
    lab = Lab.create()
    yield lab
    lab.destroy()
