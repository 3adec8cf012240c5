import pytest
from docs.clone import Clone


@pytest.fixture
def fresh_clone(tmp_path):
    """As Git leaves it: with no virtual environment, and with no Ansible on the PATH."""
    return Clone(tmp_path / "home")


@pytest.fixture
def clone(fresh_clone):
    fresh_clone.borrow_environment()
    return fresh_clone
