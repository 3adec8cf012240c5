"""What npu-smi and hccn_tool say about unusual and broken nodes. The texts are those of hicann/driver's source."""

import copy

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.process import CommandResult
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.ascend import npu_smi, ports
from lab.simulator import build
from support.runs import facts_of, judged, problems

NO_ADDRESS = {"problem": "failed", "stderr": "Get ipconf failed, because no ip was preset there!\n"}


def facts_with(folder, *faults, change=lambda machine: None, device_id=0xD802):
    def customize(machine):
        for npu in machine.accelerators:
            machine.device(npu.address).device = device_id
        change(machine)

    cluster = build(folder, 1, "ascend910b", True, [f"1:{fault}" for fault in faults], customize)
    return facts_of(cluster.roots["node001"])


def verdicts(facts, check):
    findings = judged({"node": facts}).nodes["node"].findings
    return {(it.status, it.component) for it in findings if it.check == check and it.status != "pass"}


@pytest.fixture(scope="module")
def odd_but_healthy(tmp_path_factory):
    def change(machine):
        machine.accelerators[1].compatibility = "NOT SUPPORT"
        machine.accelerators[2].port.has_certificate = False

    return facts_with(tmp_path_factory.mktemp("odd"), "npu_ipv6", change=change)


@pytest.fixture
def facts(odd_but_healthy):
    return copy.deepcopy(odd_but_healthy)


def test_ipv6_no_certificate_and_unjudged_firmware_raise_no_alarm(facts):
    assert problems(judged({"node": facts})) == set()
    assert verdicts(facts, "npu.firmware") == {("not_applicable", "NPU1")}
    port = facts["gpu"]["ports"][2]
    assert (port["address"], port["boot_address"], port["tls_enabled"]) == ("2001:db8:3::1/64", "2001:db8:3::1", False)


def test_an_ipv6_address_that_changes_at_boot_warns(facts):
    facts["gpu"]["ports"][2]["boot_address"] = "2001:db8:3::99"
    assert verdicts(facts, "npu.port_address") == {("warn", "NPU2")}


def test_firmware_that_is_unjudged_for_want_of_root_is_unknown(facts):
    facts["is_privileged"] = False
    assert verdicts(facts, "npu.firmware") == {("unknown", "NPU1")}


def test_a_network_health_of_unknown_is_no_failure(facts):
    facts["gpu"]["ports"][0]["net_health"] = "Unknown"
    assert verdicts(facts, "npu.port_health") == {("unknown", "NPU0")}


def test_an_a3_shows_bad_links_that_its_topology_hides(tmp_path):
    def change(machine):
        machine.accelerators[0].compatibility = "UNKNOWN"

    facts = facts_with(tmp_path, "npu_hccs_down:4", "npu_hccs_narrow:6", change=change, device_id=0xD803)
    assert set(facts["gpu"]["topology"]["links"]["NPU4"].values()) == {"X", "HCCS_SW"}
    assert verdicts(facts, "npu.hccs") == {("fail", "NPU4"), ("fail", "NPU6")}
    assert verdicts(facts, "npu.firmware") == {("unknown", "NPU0")}


def test_a_910a_gets_no_pass_for_links_that_cannot_be_read(tmp_path):
    def unwire(machine):
        machine.driver.knows_ipv6 = False
        for npu in machine.accelerators:
            npu.port.address, npu.port.up = None, False

    run = judged({"node": facts_with(tmp_path, "npu_hccs_down:4", change=unwire, device_id=0xD801)})
    node = run.nodes["node"]
    assert {it.status for it in node.findings if it.check == "npu.hccs"} == {"not_applicable"}
    assert "HCCS link health" in node.not_tested
    assert {it.status for it in node.findings if it.check == "npu.port_address"} == {"not_applicable"}


WHOLE, DEAD = [4] * 7, [0] * 7
ALL = [f"NPU{index}" for index in range(8)]


@pytest.mark.parametrize(
    ("usual", "of_npu3", "topology", "expected"),
    [
        ((True, WHOLE), (False, WHOLE), "HCCS", {("fail", "NPU3")}),
        ((True, WHOLE), (True, [4, 4, 1, 4, 4, 4, 4]), "HCCS", {("fail", "NPU3")}),
        ((True, WHOLE), (True, [0, *WHOLE[1:]]), "HCCS", {("fail", "NPU3")}),
        ((True, WHOLE), None, "HCCS", {("unknown", "NPU3")}),
        (None, None, "HCCS", {("unknown", name) for name in ALL}),
        ((False, [0, *WHOLE[1:]]), (False, DEAD), "HCCS", {("fail", "NPU3")}),
        ((False, [0, 2, *WHOLE[2:]]), (False, DEAD), "HCCS", {("fail", name) for name in ALL}),
        ((True, DEAD), (True, DEAD), "HCCS", {("fail", name) for name in ALL}),
        ((True, [4, 4, 4, 0, 0, 0, 0]), (True, [0, 0, 0, 0, 4, 4, 4]), "HCCS", set()),
        ((False, DEAD), (False, DEAD), "PHB", {("fail", None)}),
        ((True, DEAD), (True, DEAD), "PHB", {("not_applicable", None)}),
        (None, None, "PHB", {("not_applicable", None)}),
        (None, None, "NA", {("unknown", name) for name in ALL}),
        ((True, WHOLE), (True, WHOLE), None, set()),
        ((False, DEAD), (False, DEAD), None, {("fail", None)}),
        ((True, DEAD), (True, DEAD), None, {("unknown", None)}),
    ],
)
def test_hccs_of_a_910b(facts, usual, of_npu3, topology, expected):
    gpu = facts["gpu"]
    for chip in gpu["devices"]:
        reading = of_npu3 if chip["name"] == "NPU3" else usual
        chip["hccs"] = reading and {"is_healthy": reading[0], "lanes": reading[1]}
    links = {name: {peer: "X" if peer == name else topology for peer in ALL} for name in ALL}
    gpu["topology"] = topology and {"links": links}
    assert verdicts(facts, "npu.hccs") == expected


def read_port(monkeypatch, answers):
    """Each query's answers in turn, of which the last is repeated."""

    def run(_host, argv, *_arguments):
        replies = answers.get(" ".join(argv[3:-1]), [{}])
        return CommandResult(argv, **(replies.pop(0) if replies[1:] else replies[0]))

    monkeypatch.setattr(Host, "run", run)
    monkeypatch.setattr(ports.time, "sleep", lambda _seconds: None)
    return lambda root: ports.probe(Host(str(root)), [0])[0]


@pytest.mark.parametrize(
    ("ipv6", "address"),
    [
        (NO_ADDRESS, ""),
        ({"problem": "failed", "stderr": "Get unknown option!\n"}, ""),
        ({"stdout": "ipv6_address:fe80::1\nprefix_length:64\n"}, ""),
        ({"problem": "failed", "stderr": "Command execute failed!\n"}, None),
        ({"problem": "timed_out"}, None),
    ],
)
def test_a_port_has_no_address_only_if_both_families_say_so(tmp_path, monkeypatch, ipv6, address):
    port = read_port(monkeypatch, {"-ip": [NO_ADDRESS], "-ip -inet6": [ipv6]})(tmp_path)
    assert port.address == address
    assert any(problem.subject == "address" for problem in port.problems) == (address is None)


def test_a_query_is_repeated_when_the_tool_asks_for_that(tmp_path, monkeypatch):
    refusals = ["hccn_tool is busy, please try again.", "Get lock failed. Please try again."]
    replies = [*({"problem": "failed", "stderr": text} for text in refusals), {"stdout": "link status: UP\n"}]
    assert read_port(monkeypatch, {"-link": replies})(tmp_path).link == "UP"


def test_columns_for_host_adapters_are_not_the_cpu_affinity():
    topology = npu_smi.parse_topology(
        "\t   NPU0       NPU1       NIC0        NIC1        CPU Affinity\n"
        "NPU0       X          HCCS       NA         NA         0-23\n"
        "NPU1       HCCS       X          NA         NA         24-47\n\nLegend:\n"
    )
    assert topology.cpu_affinity == {"NPU0": "0-23", "NPU1": "24-47"}
    assert topology.links["NPU0"] == {"NPU0": "X", "NPU1": "HCCS"}


def test_a_310_names_each_chip_before_its_two_counts():
    chip = "\tChip ID : {}\n\tSingle-bit Error Count : 1\n\tDouble-bit Error Count : {}\n\n"
    errors = npu_smi.parse_ecc("\tNPU ID : 1\n\tChip Count : 2\n\n" + chip.format(0, 0) + chip.format(1, 3))
    assert {chip_id: (it.corrected, it.uncorrected) for chip_id, it in errors.items()} == {0: (1, 0), 1: (1, 3)}


def test_a_chip_whose_counts_could_not_be_read_is_not_one_without_counts():
    names = ("Single Bit Error", "Double Bit Error", "Double Bit Isolated Pages")
    first = "".join(f"\tDDR {name} Count : 0\n" for name in names) + "\tChip ID : 0\n\n"
    with pytest.raises(ParseError, match="could not read"):
        npu_smi.parse_ecc(f"\tChip Count : 2\n\n{first}\tChip ID : 1\nFailed to query npu chip: 1 info.\n\n")
