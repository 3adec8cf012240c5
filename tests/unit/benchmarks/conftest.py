import copy

import pytest
from lab.simulator import build
from support.runs import facts_of, judged


@pytest.fixture(scope="session")
def healthy_run(tmp_path_factory):
    """`healthy_run(nodes, hardware, edit, **variables)`: an inspected pool, for tests that script the results."""
    clusters, gathered = {}, {}

    def make(nodes=4, hardware="a800", edit=None, check_mode=False, **variables):
        if hardware not in clusters:
            clusters[hardware] = build(tmp_path_factory.mktemp("pool") / "cluster", 8, hardware, tuned=True)
        facts = {}
        for name, root in list(clusters[hardware].roots.items())[:nodes]:
            if root not in gathered:
                gathered[root] = facts_of(root)
            facts[name] = copy.deepcopy(gathered[root])
        if edit:
            edit(facts)
        run = judged(facts, check_mode, **{f"readiness_{name}": value for name, value in variables.items()})
        assert not any(node.has_failed for node in run.nodes.values())
        return run

    return make
