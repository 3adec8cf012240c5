"""The fixture `lab`, for a conftest.py to import."""

import pytest

from .lab import Lab, why_unavailable


@pytest.fixture(scope="session")
def lab():
    """A lab of this pytest process's own. A test or module begins with `lab.start_hosts(count)`."""
    if reason := why_unavailable():
        pytest.skip(reason)
    lab = Lab.create()
    yield lab
    lab.destroy()
