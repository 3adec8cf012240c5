import pytest
from lab.virtual_machines.lab import VmLab, why_unavailable


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """Two booted guests, `lab.guests`, which all tests share. A test leaves them as it found them."""
    if reason := why_unavailable():
        pytest.fail(reason)  # These tests run only when they are asked for, so a skip would hide that nothing ran.
    lab = VmLab(tmp_path_factory.mktemp("guests"))
    try:
        lab.start()
        yield lab
    finally:
        lab.stop()
