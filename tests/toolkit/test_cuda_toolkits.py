"""Builds the real CUDA toolkits, unpacks each at another path, and holds it to what its `Build` promises."""

import inspect
import json
import mmap
import os
import platform
import re
import shutil
import socket
import struct
import subprocess
import time

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import version_key
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective import torch_ranks
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers import nccl_tests
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.tools import archive, building, choice
from lab.root_tree import cache_folder
from support.modules import run_module

pytestmark = pytest.mark.skipif("SLOW_TESTS" not in os.environ, reason="`make test-cuda-toolkits` runs it")

BUILDS = [build for build in choice.BUILDS if build.vendor and build.architecture == platform.machine()]
DESCRIBE = """
import json, os, torch, torch.distributed
print(json.dumps({
    "torch": torch.__version__.partition("+")[0],
    "glibc": os.confstr("CS_GNU_LIBC_VERSION"),
    "cuda": torch.version.cuda,
    "nccl": ".".join(map(str, torch.cuda.nccl.version())),
    "has_nccl": torch.distributed.is_nccl_available(),
    "architectures": torch._C._cuda_getArchFlags().split(),
    "libraries": sorted({line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}),
    "gpus": torch.cuda.device_count(),
    "product": (torch.ones(8, 8) @ torch.ones(8, 8)).sum().item(),
}))
"""
ALL_REDUCE = {
    "collective": "all_reduce",
    "min_bytes": 1 << 20,
    "max_bytes": 1 << 23,
    "duration_s": 0,
    "timeout_s": 120,
    "iterations": 5,
    "warmup_iterations": 1,
    "check_iterations": 1,
    "node_rank": 0,
    "node_count": 1,
    "wants_sample": "",
    "imports": [],
    "log_files": {},
    "env": {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"},
}
GLIBC = re.compile(r"/(ld-linux|lib(c|m|dl|rt|util|pthread|cuda))[-.][^/]*$|/gconv/")
_FAT_BINARY, _MACHINE_CODE = struct.pack("<IHH", 0xBA55ED50, 1, 16), 2


@pytest.fixture(scope="module", params=BUILDS, ids=lambda build: build.variant)
def build(request):
    return request.param


@pytest.fixture(scope="module")
def packed(build):
    started = time.monotonic()
    path = building.built(build, cache_folder() / "toolkits")
    print(f"\n{build.name}: built or found in {time.monotonic() - started:.0f} s")
    return archive.examine(path)


@pytest.fixture(scope="module")
def tree(packed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    subprocess.run(["tar", "-xf", packed.path, "-C", folder], check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def described(tree):
    return json.loads(subprocess.check_output([tree / "bin/python", "-I", "-c", DESCRIBE], env={}))


def test_the_announced_sizes_are_the_real_ones(build, packed):
    print(f"\n{build.name}: {packed.bytes} bytes, {packed.unpacked_bytes} unpacked, {packed.entries} entries")
    assert packed.bytes / 1e6 == pytest.approx(build.archive_mb, rel=0.02)
    assert packed.unpacked_bytes / 1e6 == pytest.approx(build.unpacked_mb, rel=0.02)


def test_it_imports_and_loads_nothing_of_the_machines_but_glibc_and_the_driver(build, tree, described):
    assert [described[it] for it in ("torch", "cuda", "has_nccl", "product")] == [build.torch, build.cuda, True, 512]
    assert [it for it in described["libraries"] if not it.startswith(str(tree)) and not GLIBC.search(it)] == []


def test_its_nccl_is_the_announced_one_and_built_for_cuda_12_1_or_newer(build, described):
    with open(library(described, "libnccl.so"), "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code:
        release, cuda = map(bytes.decode, re.search(rb"NCCL version ([\d.]+)\+cuda([\d.]+)", code).groups())
    print(f"\n{build.name}: NCCL {release} for CUDA {cuda}")
    assert release == described["nccl"] == build.nccl and version_key(cuda) >= (12, 1)


def test_pytorch_nccl_and_cublas_have_machine_code_for_the_announced_gpus(build, described):
    own = {int(name.removeprefix("sm_")) for name in described["architectures"] if re.fullmatch(r"sm_\d+", name)}
    assert own == set(build.capabilities)
    for name in ("libnccl.so", "libcublas.so"):
        has = machine_code_in(library(described, name))
        print(f"\n{build.name}: {name} has {sorted(has)}")
        assert [it for it in own if not any(it // 10 == one // 10 and one <= it for one in has)] == []


def test_no_file_needs_a_newer_glibc_than_announced(build, tree):
    files = (path for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    needs = {path: needed_glibc(path) for path in files if is_elf(path)}
    highest = max(needs.values())
    print(f"\n{build.name}: the highest symbol of {len(needs)} files is GLIBC_{'.'.join(map(str, highest))}")
    assert highest and [path for path, needed in needs.items() if needed > version_key(build.glibc)] == []


@pytest.mark.skipif(not shutil.which("micromamba"), reason="the old glibc comes from conda-forge, by micromamba")
def test_it_imports_with_nothing_but_the_oldest_glibc(build, tree, described, tmp_path):
    subdir = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[build.architecture]
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", tmp_path / "old", "--channel", "conda-forge"]
    subprocess.run([*create, f"sysroot_{subdir}={build.glibc}"], check=True)
    (loader,) = tmp_path.glob(f"old/*/sysroot/lib64/ld-{build.glibc}.so")
    usual = library(described, "ld-")

    # In a namespace it takes the place of the machine's loader. Started by its own name, 2.17's cannot load Python.
    script = 'mount --bind "$0" "$1" && shift && LD_LIBRARY_PATH=${0%/*} exec "$@"'
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, loader, usual]
    seen = json.loads(subprocess.check_output([*in_namespace, tree / "bin/python", "-I", "-c", DESCRIBE], env={}))

    others = [it for it in seen["libraries"] if not it.startswith((str(tree), str(tmp_path))) and "libcuda." not in it]
    assert (seen["glibc"], seen["product"], others) == (f"glibc {build.glibc}", 512, [usual])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_products_own_code_multiplies_and_reduces_with_it(tree, described, device):
    on_cpu, python = device == "cpu", str(tree / "bin/python")
    if not (on_cpu or described["gpus"]):
        pytest.skip("no GPU that this toolkit can use")
    kind = {"device_type": "cpu"} if on_cpu else {"device_count": described["gpus"]}
    (probed,) = run_module("framework_probe", python=python, frameworks=["pytorch"], **kind)["frameworks"]
    assert {it[name]["status"] for it in probed["devices"] for name in ("matmul", "eigh_float64")} == {"ok"}, probed

    with socket.create_server(("127.0.0.1", 0)) as free:
        head = free.getsockname()
    ranks = 2 if on_cpu else 1
    work = {
        **ALL_REDUCE,
        "head": head,
        "device": device,
        "backend": "gloo" if on_cpu else "nccl",
        "device_count": ranks,
    }
    command = ["timeout", "300", python, "-", json.dumps(work)]
    table = subprocess.check_output(command, input=inspect.getsource(torch_ranks), text=True)
    (run,) = nccl_tests.parse(table).runs
    assert (run.complete, run.wrong_values, run.ranks) == (True, 0, ranks)


def library(described, name):
    (path,) = (it for it in described["libraries"] if os.path.basename(it).startswith(name))
    return path


def is_elf(path):
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_glibc(path):
    listed = subprocess.run(["readelf", "--version-info", path], capture_output=True, text=True, check=True).stdout
    return max(map(version_key, re.findall(r"Name: GLIBC_([\d.]+)", listed)), default=())


def machine_code_in(path):
    """The capabilities in a library's fat binaries, as `cuobjdump --list-elf` would name them."""
    found = set()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code:
        for start in re.finditer(re.escape(_FAT_BINARY), code):
            at = start.start() + 16
            end = at + struct.unpack_from("<Q", code, at - 8)[0]
            while at < end:
                kind, header_bytes, payload_bytes, capability = struct.unpack_from("<H2xIQ12xI", code, at)
                found |= {capability} if kind == _MACHINE_CODE else set()
                at += header_bytes + payload_bytes
    return found
