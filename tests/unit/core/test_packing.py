import tempfile

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._engine.workspace import Workspace
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import Finding
from support.fleets import facts, fleet


def stored(run):
    with tempfile.TemporaryDirectory() as folder:
        Workspace(folder).save(run)
        return Workspace(folder).load(run.catalogue)


def test_what_was_never_read_survives_being_stored_again():
    run = fleet(facts("h100", "rail_down"), facts())
    before = {name: (it.facts, it.networks, it.findings) for name, it in run.nodes.items()}
    again = stored(stored(run))
    assert "inspected" not in vars(again.nodes["node1"])
    assert "inspected" not in vars(run.nodes["node1"]), "saving must free the unpacked form"
    for nodes in (again.nodes, run.nodes):
        assert {name: (it.facts, it.networks, it.findings) for name, it in nodes.items()} == before


def test_changes_outrank_what_was_packed():
    run = stored(fleet(facts(), facts()))
    run.nodes["node1"].inspected = None
    run.nodes["node2"].add(Finding("rdma.port_state", "fail"))
    again = stored(run)
    assert again.nodes["node1"].inspected is None
    assert again.nodes["node2"].has_failed
