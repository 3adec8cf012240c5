import functools

import pytest
from support.reports import fleet_facts, sample_facts
from support.runs import judged


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """`sample(*faults)` gives one node's facts."""

    @functools.cache
    def facts(*faults, profile="h100"):
        return sample_facts(tmp_path_factory.mktemp("sample"), faults, profile)

    return facts


@pytest.fixture
def fleet(sample):
    """`fleet(4, {3: "rail_down"})` gives a judged run of gpu01 to gpu04."""

    def run(count, faults=None, **variables):
        exceptions = {number: sample(fault) for number, fault in (faults or {}).items()}
        return judged(dict(fleet_facts(count, sample(), exceptions)), **variables)

    return run
