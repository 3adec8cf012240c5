"""Which toolkit a machine gets, and where its packages come from."""

import re

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.tools import (
    building,
    choice,
    conda_settings,
)
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.tools.survey import MachineTraits

P100, V100, A800, L40S, H100, GB200, B300 = "15f8", "1db5", "20f3", "26b9", "2330", "2941", "3182"


def node(chip=H100, driver="580.65.06", glibc="2.35", architecture="x86_64", vendor="nvidia"):
    return MachineTraits(architecture, glibc, vendor, chip, driver)


@pytest.mark.parametrize(
    ("machine", "wanted", "variant"),
    [
        (node(A800, "535.104.12", "2.17"), "auto", "cuda12"),
        (node(L40S, "550.54.15"), "auto", "cuda12"),
        (node(H100, "570.124.06"), "auto", "cuda12.8"),
        (node(H100), "auto", "cuda13"),
        (node(H100), "cuda12", "cuda12.8"),
        (node(H100, glibc="2.17"), "auto", "cuda12"),
        (node(H100, glibc="2.9"), "auto", None),
        (node(V100), "auto", "cuda12.8"),
        (node(P100), "auto", "cuda12"),
        (node("2901", "570.133.20"), "auto", "cuda12.8"),
        (node("2901", "570.133.20"), "cuda12", "cuda12.8"),
        (node(B300), "auto", "cuda13"),
        (node(GB200, architecture="aarch64"), "auto", "cuda13"),
        (node(None, None, vendor=None), "cpu", "cpu"),
    ],
)
def test_the_newest_toolkit_that_fits(machine, wanted, variant):
    chosen = choice.for_pool(wanted, [machine])

    assert (chosen and chosen.variant) == variant
    assert chosen is None or chosen.architecture == machine.architecture


@pytest.mark.parametrize(
    ("machine", "wanted", "reason"),
    [
        (node(A800, "470.82.01"), "auto", "cuda12 needs driver 525, and the node has 470.82.01"),
        (node(A800, None), "auto", "none loaded"),
        (node(A800, "535.104.12"), "cuda13", "cuda13 needs driver 580"),
        (node(A800, glibc=None), "auto", "another C library"),
        (node("2901", glibc="2.17"), "auto", "cuda12.8 needs glibc 2.28, and the node has 2.17; cuda12 has no code"),
        (node(GB200, "570.124.06", architecture="aarch64"), "auto", "cuda13 needs driver 580"),
        (node(architecture="ppc64le"), "auto", "no toolkit is packaged"),
        (node("d802", vendor="ascend"), "auto", "no toolkit is packaged for Ascend"),
    ],
)
def test_where_none_fits_the_reason_is_named(machine, wanted, reason):
    assert choice.for_pool(wanted, [machine]) is None
    said = choice.why_none_fits(wanted, machine, None)
    assert reason in said and "readiness_tools_archive" in said


def test_a_pool_gets_one_toolkit_that_serves_its_oldest_driver():
    assert choice.for_pool("auto", [node(), node(), node(driver="535.104.12")]).variant == "cuda12"
    assert choice.for_pool("auto", [node(), node(driver=None)]).variant == "cuda13"


@pytest.mark.parametrize("build", choice.BUILDS, ids=lambda it: it.name)
def test_every_package_is_pinned_with_a_hash_and_the_versions_are_those_announced(build):
    lines = [line for lock in building._locks(build).values() for line in lock.read_text().splitlines()]

    assert all(re.search(r"[ :][0-9a-f]{64}$", line) and "://" not in line for line in lines)
    assert any(re.match(rf"(torch==|linux-64/pytorch-){re.escape(build.torch)}\b", line) for line in lines)
    nccl = [found[1] for line in lines if (found := re.match(r"nvidia-nccl-cu\d+==(\S+)", line))]
    assert nccl == ([build.nccl] if build.vendor else [])


MIRROR = "https://mirror.example/conda"


@pytest.fixture
def condarc(tmp_path, monkeypatch):
    monkeypatch.setattr(conda_settings, "_FILES", (str(tmp_path / "condarc"),))
    for name in ("CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "condarc"


@pytest.mark.parametrize(
    "text",
    [
        f"channel_alias: {MIRROR}/",
        f"\ufeffcustom_channels:\r\n  conda-forge: {MIRROR}\r\n",
        f"channels: [defaults, {MIRROR}/conda-forge]",
        f"channel_alias: https://other.example\nmirrored_channels: {{conda-forge: ['{MIRROR}/conda-forge']}}",
    ],
)
def test_condas_mirror_is_honoured(condarc, text):
    condarc.write_text(text, encoding="utf-8")

    assert conda_settings.read_settings().channel == f"{MIRROR}/conda-forge"


def test_the_environment_wins_and_unreadable_settings_are_not_ignored(condarc, monkeypatch):
    condarc.write_text("channel_alias: https://other.example\nproxy_servers: {https: 'http://proxy.example:3128'}")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", MIRROR)
    settings = conda_settings.read_settings()
    assert (settings.channel, settings.proxy) == (f"{MIRROR}/conda-forge", "http://proxy.example:3128")

    condarc.write_text("channel_alias: [")
    with pytest.raises(UserError, match="cannot be read as conda's settings"):
        conda_settings.read_settings()
