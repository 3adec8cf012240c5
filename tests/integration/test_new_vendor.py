"""A vendor is two folders and one line in a list."""

import shutil
import tarfile
from pathlib import Path

from lab.simulator import build
from support.launch import plant_tool
from support.runs import PROJECT, facts_of, play


def collection_with_the_toy_vendor(folder):
    collection = folder / "ansible_collections/gpu_cluster/readiness"
    for name in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(PROJECT / name, collection / name)
    for side in ("module_utils", "plugin_utils"):
        shutil.copytree(Path(__file__).with_name("toy_vendor") / side, collection / "plugins" / side / "_vendors/toy")
        (collection / "plugins" / side / "_vendors/toy/__init__.py").touch()
    with (collection / "plugins/module_utils/_vendors/listed.py").open("a") as listed:
        listed.write("from .toy.vendor import TOY\n")


def fit_toy_cards(root, stopped_fan=None):
    addresses = facts_of(root)["gpu"]["pci_addresses"]
    for address in addresses:
        (root / "sys/bus/pci/devices" / address / "vendor").write_text("0xf00d\n")
    lines = (f"echo {it} {root.name}-{at} {0 if at == stopped_fan else 3000}" for at, it in enumerate(addresses))
    plant_tool(root, "toy-smi", "\n".join(lines))


def test_a_new_vendors_nodes_are_inspected_loaded_and_reported(tmp_path):
    collection_with_the_toy_vendor(tmp_path / "collections")
    cluster = build(tmp_path / "cluster", 3, "dcu", tuned=True)
    for name, root in cluster.roots.items():
        fit_toy_cards(root, stopped_fan=5 if name == "node003" else None)

    played = play(
        cluster.inventory,
        cwd=tmp_path,
        playbook="gpu_cluster.readiness.cluster_ready",
        env={"ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "collections")},
        readiness_benchmark_profile="quick",
        readiness_expect={"accelerator_model": "Toy T1"},
    )

    nodes = played.report["nodes"]
    assert [it["status"] for it in nodes.values()] == ["ready", "ready", "not_ready"], played.output
    failures = [(it["check"], it["component"]) for it in nodes["node003"]["findings"] if it["status"] == "fail"]
    assert failures == [("toy.fans", "TOY5")]
    with tarfile.open(played.folder / "vendor/node003.tar.gz") as archive:
        assert any(b"$ toy-smi" in archive.extractfile(it).read() for it in archive if it.isfile())
