"""The container launcher, on the simulator's docker. tests/vm runs it on the real one."""

import functools
import hashlib
import http.server
import json
import threading

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch import rounds
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchRequest
from lab.simulator import build
from lab.simulator.tools.containers import CONTAINERS, IMAGES
from support.launch import call_module, only_run, run_round
from support.modules import run_module

A, B = "node001", "node002"
IMAGE = "registry.example/nccl-tests:2.17"
CHECKSUM = "sha256:" + hashlib.sha256(b"local:1").hexdigest()


def add_rdma_devices(machine):
    machine.files.update({f"/dev/infiniband/{name}": "" for name in ("uverbs2", "rdma_cm", "umad2", "issm2")})


def test_a_group_runs_in_unprivileged_containers_and_gets_its_image_once(site):
    cluster, run = site(customize=add_rdma_devices, readiness_container_image=IMAGE)
    steps, started = [], []

    def call(node, step, arguments):
        steps.append(step)
        started.extend(json.loads(path.read_text()) for path in cluster.roots[B].glob(f"{CONTAINERS[1:]}/*"))
        return call_module(node, step, arguments)

    for nodes in ([A, B], [B]):
        (result,) = run_round(run, LaunchRequest(nodes), call=call)
        assert (only_run(result).hosts, result.launcher) == (len(nodes), "container")
    assert steps.count(rounds.IMAGE.key()) == 2
    words = started[0]
    assert "--privileged" not in words and words[words.index("--entrypoint") + 1] == "/bin/sh"
    assert not words[words.index("--user") + 1].startswith("0:")
    assert words[words.index("--cap-drop") + 1] == "ALL" and not any(word.startswith("--cap-add") for word in words)
    assert words[words.index("--env") + 1] == "NCCL_CUMEM_HOST_ENABLE=0"
    devices = {word.rpartition("/")[2] for word in words if word.startswith("--device=")}
    assert {"uverbs2", "rdma_cm"} <= devices and not {"umad2", "issm2"} & devices
    assert [path for root in cluster.roots.values() for path in root.glob(f"{CONTAINERS[1:]}/*")] == []


@pytest.fixture
def root(tmp_path):
    root = build(tmp_path / "c", 1, "a800", True).roots[A]
    (root / "tmp/image.tar").write_text("local:1")
    return root


@pytest.fixture
def url(root):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root / "tmp")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/image.tar"
        server.shutdown()


def load(root, image="local:1", **container):
    return run_module(
        "collective_benchmark", root=str(root), state="image_loaded", container={"image": image, **container}
    )


def test_a_url_is_verified_before_docker_sees_it_and_leaves_no_file(root, url, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert "has checksum " + CHECKSUM in load(root, url=url, checksum="sha256:" + "0" * 64)["reason"]
    missing = load(root, url=f"{url}.gone?token=secret", checksum=CHECKSUM)
    assert "404" in missing["reason"] and "secret" not in json.dumps(missing)
    assert not (root / IMAGES[1:]).exists()
    assert load(root, url=url, checksum=CHECKSUM)["image_id"].startswith("sha256:")
    assert not (root / "var/lib/gpu_cluster_readiness").exists()


def test_an_archive_is_loaded(root):
    assert load(root, archive="/tmp/image.tar", checksum=CHECKSUM)["image_id"].startswith("sha256:")


@pytest.mark.parametrize(
    ("container", "reason"),
    [
        ({}, "pull access denied"),
        ({"archive": "/tmp/none.tar"}, "no such file"),
        ({"archive": "/tmp/none.tar", "checksum": CHECKSUM}, "No such file"),
        ({"archive": "/tmp/image.tar", "image": "other:1"}, "holds no image named other:1"),
    ],
)
def test_an_image_that_cannot_be_had_says_why(root, container, reason):
    result = load(root, **container)
    assert result["problem"] == "setup" and reason in result["reason"]
