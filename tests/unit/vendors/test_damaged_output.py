"""Cut or corrupted output is refused or read in part, and never turns into values that were not there."""

import random
from dataclasses import asdict, is_dataclass

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.ascend import (
    cann,
    hccn,
    npu_smi,
)
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.dcu import rocm_smi
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.registry import VENDORS
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.suite import Workload
from lab.simulator import build
from support.corpus import CORPUS, captures

HCCN_TOOL = "/usr/local/Ascend/driver/tools/hccn_tool -i 2"
HY_SMI = "/opt/hyhal/bin/hy-smi"
HCCL_TEST = """the minbytes is 1024, maxbytes is 4096, iters is 20, warmup_iters is 5
data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:
1024              | 20.00          | 0.05120              | success
2048              | 21.00          | 0.09752              | success
4096              | 22.00          | 0.18618              | success
"""
COMMANDS = {
    "npu-smi info": npu_smi.parse,
    "npu-smi info -m": npu_smi.parse_mapping,
    "npu-smi info -t topo": npu_smi.parse_topology,
    "npu-smi info -t board -i 2": npu_smi.parse_board,
    "npu-smi info -t health -i 2 -c 0": npu_smi.parse_health,
    "npu-smi info -t ecc -i 2": npu_smi.parse_ecc,
    "npu-smi info -t hccs -i 2 -c 0": npu_smi.parse_hccs,
    f"{HCCN_TOOL} -link -g": hccn.parse_link,
    f"{HCCN_TOOL} -ip -g": hccn.parse_address,
    f"{HCCN_TOOL} -net_health -g": hccn.parse_net_health,
    f"{HCCN_TOOL} -speed -g": hccn.parse_speed_gbits_s,
    f"{HCCN_TOOL} -tls -g": hccn.parse_tls,
    f"{HCCN_TOOL} -link_stat -g": hccn.parse_link_history,
    HY_SMI: rocm_smi.parse,
    f"{HY_SMI} --showid --showtemp --json": rocm_smi.parse,
    f"{HY_SMI} --showtopo": rocm_smi.parse_topology,
    f"{HY_SMI} --healthcheck": rocm_smi.parse_health,
}
CAPTURES = {
    "npu-smi/info-": npu_smi.parse,
    "npu-smi/topo-": npu_smi.parse_topology,
    "cann/toolkit-6": cann.parse_version_cfg,
    "hy-smi/table-": rocm_smi.parse,
    "hy-smi/k100ai": rocm_smi.parse,
    "hy-smi/showtopo": rocm_smi.parse_topology,
    "rocm-smi/": rocm_smi.parse,
}


@pytest.fixture(scope="module")
def output_of(tmp_path_factory):
    faults = ["1:npu_alarm:2", "1:npu_memory_errors:2"]
    ascend, dcu = build(tmp_path_factory.mktemp("damage"), 2, "ascend910b,dcu", faults=faults).roots.values()
    return lambda command: Host(str(dcu if HY_SMI in command else ascend)).run(command.split()).stdout


def parse_hccl_test(text):
    return VENDORS["ascend"].suite.parse(text, Workload(), 8)


def attempt(parse, text):
    try:
        return parse(text)
    except ParseError:
        return None


def is_part_of(part, whole):
    """Whether `part` says nothing that `whole` does not."""
    if is_dataclass(part):
        return is_part_of(asdict(part), asdict(whole))
    if isinstance(part, dict):
        return all(key in whole and is_part_of(value, whole[key]) for key, value in part.items())
    if isinstance(part, list):
        return len(part) <= len(whole) and all(map(is_part_of, part, whole))
    return part == whole or part is None or (part is False and whole is True)


def check_damage(parse, text):
    whole, generator = parse(text), random.Random(len(text))
    assert parse("\x1b[33mWARNING: the log folder is full\x1b[0m\r\n" + text.replace("\n", "\r\n")) == whole
    for end in generator.sample(range(len(text)), min(len(text), 150)):
        assert is_part_of(attempt(parse, text[:end]), whole), f"cut after {text[max(0, end - 60) : end]!r}"
    for _trial in range(100):
        damaged = bytearray(text.encode())
        for _change in range(generator.randint(1, 6)):
            at = generator.randrange(len(damaged) + 1)
            damaged[at : at + generator.choice([0, 1, 1, 40])] = generator.choice([generator.randbytes(2), b"\n", b"9"])
        attempt(parse, damaged.decode("utf-8", "replace"))


@pytest.mark.parametrize("command", COMMANDS)
def test_simulated_output(command, output_of):
    check_damage(COMMANDS[command], output_of(command))


@pytest.mark.parametrize(
    "path",
    [pytest.param(p.values[0], id=p.id, marks=p.marks) for prefix in CAPTURES for p in captures("other", prefix)],
)
def test_captured_output(path):
    name = str(path.relative_to(CORPUS / "other"))
    check_damage(next(parse for prefix, parse in CAPTURES.items() if name.startswith(prefix)), path.read_text())


def test_hccl_test_is_complete_only_with_its_last_row():
    check_damage(parse_hccl_test, HCCL_TEST)
    for end in range(len(HCCL_TEST.rstrip())):
        output = attempt(parse_hccl_test, HCCL_TEST[:end])
        assert output is None or not output.runs[0].complete


@pytest.mark.parametrize(("verdict", "wrong_values"), [("success", 0), ("failed", 1), ("NULL", None)])
def test_hccl_test_that_checked_nothing_is_not_correct(verdict, wrong_values):
    assert parse_hccl_test(HCCL_TEST.replace("success", verdict, 1)).runs[0].wrong_values == wrong_values


def test_processes_that_did_not_find_each_other_are_several_runs():
    assert len(parse_hccl_test(HCCL_TEST * 2).runs) == 2


def test_an_unknown_table_layout_is_refused(output_of):
    with pytest.raises(ParseError, match="unknown layout"):
        npu_smi.parse(output_of("npu-smi info").replace("| Bus-Id ", "| Slot | Bus-Id "))
    with pytest.raises(ParseError, match="unknown layout"):
        rocm_smi.parse(output_of(HY_SMI).replace("PwrCap", "Power Cap"))


@pytest.mark.parametrize(
    "table",
    [
        "GPU  Temp (DieEdge)  AvgPwr  SCLK    MCLK     Fan  Perf  PwrCap  VRAM%  GPU%\n"
        "0    44.0c           91.0W   800Mhz  1600Mhz  0%   auto  560.0W    0%   0%\n",
        "Device  Node  IDs              Temp        Power     Partitions          SCLK    MCLK    Fan  Perf  PwrCap\n"
        "              (DID,     GUID)  (Junction)  (Socket)  (Mem, Compute, ID)\n"
        "0       2     0x74a1,   1234   44.0\N{DEGREE SIGN}C  91.0W  NPS1, SPX, 0  132Mhz  900Mhz  0%   auto  560.0W\n",
    ],
)
def test_amds_own_tables(table):
    (card,) = rocm_smi.parse(f"{table}=== End of ROCm SMI Log ===\n").devices
    assert (card.temperature_c, card.power_draw_w, card.performance_level, card.power_limit_w) == (44, 91, "auto", 560)
