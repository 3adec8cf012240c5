"""What a benchmark would load, on real ELF files and against the real loader."""

import re
import shutil
import subprocess

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks import benchmark_tools
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes.loader import Loader, build_of

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")

BENCHMARK = "opt/nccl_tests/build/all_reduce_perf"
MAIN = 'const char *usage = "[-c,--check <0/1>]"; int main(void) { return 0; }'


def compiled(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-g", "-xc", "-", "-xnone", "-o", path, "-Wl,--no-as-needed", *flags]
    subprocess.run(command, input=source, text=True, check=True, cwd=path.parent)
    return path


def library(path, *flags, source="int one(void) { return 1; }"):
    """With the link that ldconfig makes."""
    soname = re.match(r".*?\.so(\.\d+)?", path.name).group()
    compiled(path, source, "-shared", "-fPIC", f"-Wl,-soname,{soname}", *flags)
    if soname != path.name:
        path.with_name(soname).symlink_to(path.name)
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    system = root / "usr/lib/x86_64-linux-gnu"
    nccl = library(system / "libnccl.so.2.18.5")
    shutil.copy(nccl, system / "libnccl.so.2.28.7")  # left over, and not behind the link
    library(root / "wheel/libnccl.so.2", source='const char *banner = "NCCL version 2.20.5+cuda12.4";')
    ucx = library(root / "opt/ucx/lib/libucp.so.0.0.0")
    (ucx.parent / "ucx").mkdir()
    mpi = library(root / "opt/site/lib/libmpi.so.40.30.5", ucx, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../ucx/lib")
    shutil.copy(nccl, system / "libmpi.so.40")  # another MPI, which is installed and not loaded
    library(system / "libnccl-net.so", mpi, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../../opt/site/lib")
    compiled(root / BENCHMARK, MAIN, nccl, mpi, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../site/lib")
    (root / "usr/lib/i386-linux-gnu").mkdir()
    (root / "usr/lib/i386-linux-gnu/libnccl.so.2").write_bytes(b"\x7fELF\x01\x01" + bytes(58))
    return root


def test_the_loaded_libraries_are_those_that_the_real_loader_takes(root):
    folder, program = str(root / "usr/lib/x86_64-linux-gnu"), str(root / BENCHMARK)
    said = subprocess.run(["ldd", program], env={"LD_LIBRARY_PATH": folder}, capture_output=True, text=True, check=True)
    host = Host()
    real = {name: host.resolve(path) for name, path in re.findall(r"(\S+) => (/\S+)", said.stdout)}
    ours = Loader(host, [folder]).linked(program)
    assert {"libnccl.so.2", "libmpi.so.40", "libucp.so.0"} <= real.keys()
    assert {name: host.resolve(ours[name]) for name in real} == real


def test_only_what_is_loaded_is_reported(root):
    tools = benchmark_tools.probe(Host(str(root)))
    software = tools.collective_software
    assert (tools.nccl_version, software.versions["MPI library"]) == ("2.18.5", "40.30.5")
    assert software.versions["UCX"] == software.plugins["libnccl-net.so"]["UCX"]
    assert software.ucx_lacks_verbs and software.validates_once


def test_a_wheels_nccl_on_the_library_path_is_known_by_its_banner(root):
    tools = benchmark_tools.probe(Host(str(root), library_paths=["/wheel"]))
    assert (tools.nccl_version, tools.collective_software.versions["CUDA of NCCL"]) == ("2.20.5", "12.4")


def test_one_source_built_in_two_places_is_one_build_and_another_source_is_not(tmp_path):
    sources = {"here": MAIN, "there": MAIN, "other": MAIN.replace("return 0", "return 7")}
    files = [compiled(tmp_path / name / "program", source) for name, source in sources.items()]
    here, there, other = (build_of(Host(), str(file)) for file in files)
    assert files[0].read_bytes() != files[1].read_bytes()
    assert here == there != other


def test_a_damaged_program_is_one_that_does_not_say_what_it_needs(root, tmp_path):
    whole = (root / BENCHMARK).read_bytes()
    for damaged in (whole[:30], whole[: len(whole) // 2], whole[:40] + b"\xff" * 24 + whole[64:]):
        (tmp_path / "program").write_bytes(damaged)
        assert Loader(Host(str(tmp_path)), []).linked("/program") is None


def test_the_first_line_for_a_name_in_nccl_conf_wins(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nccl.conf").write_text("NCCL_IB_TC=106\n#NCCL_IB_SL=1\nUCX_TLS=rc\nNCCL_IB_TC=0\n")
    assert benchmark_tools.probe(Host(str(tmp_path))).nccl_conf == {"NCCL_IB_TC": "106", "UCX_TLS": "rc"}
