"""Seeded damage to what the tools print: harmless kinds change nothing, and the rest never crash or pass."""

import random
import tempfile
from functools import cache

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.filter.parse_output import AnsibleFilterError, parse_output
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers import iproute
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.pci_config import parse_acs
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes import file_systems, pci, software
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._vendors.saved_output import KINDS
from lab.simulator import build
from support.fleets import facts, fleet

FILTER_KINDS = {
    "nvidia_smi_xml": "nvidia-smi -q -x",
    "nvidia_smi_topo": "nvidia-smi topo -m",
    "nvidia_smi_p2p": "nvidia-smi topo -p2p r",
    "nvidia_smi_nvlink": "nvidia-smi nvlink -s",
    "nvidia_kernel_log": "dmesg",
    "mlxlink": "mlxlink -d mlx5_0 -c --json",
}
PARSERS = {
    **{command: KINDS[kind] for kind, command in FILTER_KINDS.items()},
    "ip -o addr show": iproute.parse_addresses,
    "ip -o route show table all": iproute.parse_routes,
    "ip rule show": iproute.parse_rule_selectors,
    "df -P -k -l": file_systems._parse_df,
    "df -P -i -l": file_systems._parse_inodes,
    "ofed_info -s": software.parse_ofed_info,
    "docker info --format {{json\0.}}": software._parse_info,
}
WARNING = "WARNING: infoROM is corrupted at gpu 0000:07:00.0\n"
JUNK = ["", "\0", "\ufffd", "<", "&", "\n", "\t", "9" * 5000, "-", "N/A", "{{ x }}", "\x1b[", "[", '"', ":", "²"]


@cache
def printed():
    with tempfile.TemporaryDirectory() as folder:
        host = Host(str(build(f"{folder}/c", 1, "h100", True, ["1:hbm_failing", "1:sxid"]).roots["node001"]))
        results = host.run_all([[word.replace("\0", " ") for word in command.split(" ")] for command in PARSERS])
        assert all(result.ok for result in results), results
        bridge = next(device for device in pci.probe(host).devices if device.acs)
        outputs = {command: result.stdout for command, result in zip(PARSERS, results, strict=True)}
        return {**outputs, "config": host.read_bytes(f"{pci.DEVICES}/{bridge.address}/config")}


def with_warning_inside(text):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:4], WARNING, *lines[4:]])


HARMLESS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "colour": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()),
    "warning before": lambda text: WARNING + text,
    "warning inside": with_warning_inside,
    "invalid bytes": lambda text: b"\xff\xfe\n" + text.encode(),
    "new field": lambda text: text.replace("<serial>", "<new_block><new>1</new></new_block><serial>"),
}


@pytest.mark.parametrize("kind", FILTER_KINDS)
@pytest.mark.parametrize("change", HARMLESS)
def test_harmless_change_gives_the_same_result(kind, change):
    text = printed()[FILTER_KINDS[kind]]

    assert parse_output(HARMLESS[change](text), kind) == parse_output(text, kind)


def corrupted(text, chance):
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(JUNK) + text[at + chance.choice([0, 1, 7, 200]) :] or " "
    return text


@pytest.mark.parametrize("command", PARSERS, ids=repr)
def test_corrupt_output_is_parsed_or_refused(command):
    chance, text, changed = random.Random(command), printed()[command], 0
    whole = PARSERS[command](text)
    for trial in range(80):
        try:
            changed += (
                PARSERS[command](corrupted(text, chance) if trial % 2 else text[: chance.randrange(len(text))]) != whole
            )
        except ParseError:
            changed += 1

    assert changed or not whole


@pytest.mark.parametrize("kind", ["nvidia_smi_xml", "nvidia_smi_p2p", "mlxlink"])
def test_cut_output_is_refused_unless_nothing_was_lost(kind):
    chance, text = random.Random(kind), printed()[FILTER_KINDS[kind]]
    whole, refused = KINDS[kind](text), 0
    for _ in range(60):
        try:
            assert KINDS[kind](text[: chance.randrange(len(text))]) == whole
        except ParseError:
            refused += 1

    assert refused


def test_cut_nvlink_status_never_leaves_a_node_that_passes():
    chance, text = random.Random(1), printed()["nvidia-smi nvlink -s"]
    line_ends = [at for at, character in enumerate(text.rstrip()) if character == "\n"]
    for cut in [0, *chance.sample(line_ends, 30)]:
        node = facts()
        node["gpu"]["nvlinks"] = KINDS["nvidia_smi_nvlink"](text[:cut])["devices"]
        run = fleet(node)

        assert run.status(run.nodes["node1"]) == "unproven"


def test_cut_configuration_space_is_never_read_as_no_acs():
    config = printed()["config"]
    whole = parse_acs(config)
    for length in range(whole.control_offset + 2):
        with pytest.raises(ParseError):
            parse_acs(config[:length])


def test_corrupt_configuration_space_ends():
    chance, outcomes = random.Random(2), set()
    for _ in range(500):
        try:
            outcomes.add(type(parse_acs(chance.randbytes(chance.choice([256, 300, 4096])))))
        except ParseError:
            outcomes.add(ParseError)

    assert {type(None), ParseError} <= outcomes


@pytest.mark.parametrize("kind", KINDS)
def test_oversized_output_is_refused(kind):
    with pytest.raises(AnsibleFilterError, match="larger than 32 MiB"):
        parse_output("x" * (33 << 20), kind)


@pytest.mark.parametrize(
    ("text", "kind", "message"), [("", "nvidia-smi", "nvidia_smi_xml"), (None, "perftest", "text")]
)
def test_wrong_use_is_explained(text, kind, message):
    with pytest.raises(AnsibleFilterError, match=message):
        parse_output(text, kind)
