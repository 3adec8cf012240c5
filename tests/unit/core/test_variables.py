import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.node_ranges import compress, expand
from support.engine import validate, validate_all

WAIVER = {"check": "gpu.xid", "reason": "known"}


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("probe_timeout", " 8 ", 8),
        ("probe_timeout", "8.0", 8),
        ("probe_timeout", "", 60),
        ("firewall", " Trust-Peers ", "trust_peers"),
        ("rails", "mlx5_2, mlx5_3,", ["mlx5_2", "mlx5_3"]),
        ("rails", "mlx5_2 mlx5_3", ["mlx5_2", "mlx5_3"]),
        ("rails", "mlx5_[2-3,5]", ["mlx5_2", "mlx5_3", "mlx5_5"]),
        ("rails", '["mlx5_2"]', ["mlx5_2"]),
        ("tool_paths", "/opt/my tools,/opt/b", ["/opt/my tools", "/opt/b"]),
        ("storage_subnets", "192.0.2.77/24", ["192.0.2.0/24"]),
        ("management_subnet", "192.0.2.7 / 255.255.255.0", "192.0.2.0/24"),
        ("expect", '{"Accelerator_Count": "8"}', {"accelerator_count": 8}),
        ("expect", "accelerator_count: 8\r\nrail_count: 4", {"accelerator_count": 8, "rail_count": 4}),
        ("expect", "accelerator_count=8, driver_version=580.10", {"accelerator_count": 8, "driver_version": "580.10"}),
        ("expect", {"driver_version": 580}, {"driver_version": "580"}),
        ("waivers", WAIVER, [WAIVER]),
        ("waivers", "- {check: GPU.Xid, reason: known, expires: 2030-01-02}", [{**WAIVER, "expires": "2030-01-02"}]),
    ],
)
def test_typed_value_equals_the_clean_one(name, typed, clean):
    assert validate({f"readiness_{name}": typed}) == validate({f"readiness_{name}": clean})


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("firewal", "leave", "Did you mean readiness_firewall?"),
        ("firewall", "disabled", "Did you mean disable?"),
        ("expect", {"gpu_count": 8}, "readiness_expect.gpu_count is not known"),
        ("expect", {"accelerator_count": "eight"}, 'readiness_expect.accelerator_count is "eight"'),
        ("expect", {"accelerator_count": 7.5}, "whole number"),
        ("expect", {"host_memory_gib": "2,048"}, "plain number"),
        ("expect", {"driver_version": 580.10}, "Put it in quotes"),
        ("expect", "8", "mapping"),
        ("probe_timeout", 0, "at least 1"),
        ("probe_timeout", True, "plain number"),
        ("storage_subnets", "100.9", "'100.9'; a subnet is"),
        ("storage_subnets", "192.0.2.7", "prefix length"),
        ("pool", "../up", "names a folder"),
        ("waivers", [{"check": "gpu.xid"}], "readiness_waivers[0].reason is required"),
        ("waivers", [{**WAIVER, "check": "gpu.xids"}], "Did you mean gpu.xid?"),
        ("waivers", [{**WAIVER, "check": "node.reachable"}], "cannot be waived"),
        ("waivers", [{**WAIVER, "expires": "01/02/2030"}], "year-month-day"),
        ("custom_checks", [{"name": "mine", "query": "gpu.devices[?"}], "the query of mine"),
        ("custom_checks", [{"name": "mine", "query": "lenght(gpu)"}], "Unknown function"),
        ("custom_checks", [{"name": "a", "query": "a"}] * 2, "name of its own"),
    ],
)
def test_mistake_is_named(name, value, message):
    with pytest.raises(UserError) as error:
        validate({f"readiness_{name}": value})

    assert message in str(error.value)


def test_a_shared_mistake_is_told_once_with_its_nodes():
    given = {f"gpu{number}": {"readiness_root": f"/{number}", "readiness_acs": "off"} for number in (1, 2, 3)}

    with pytest.raises(UserError) as error:
        validate_all({**given, "gpu4": {}})

    assert str(error.value).count("readiness_acs") == 1
    assert "(for gpu[1-3])" in str(error.value)


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ([f"gpu{number:02}" for number in (*range(1, 13), 15)], "gpu[01-12,15]"),
        (["n1.pod2.example", "n2.pod2.example"], "n[1-2].pod2.example"),
        (["192.0.2.1", "192.0.2.2"], "192.0.2.[1-2]"),
        (["n9", "n10", "n11"], "n[9-11]"),
        (["n08", "n9"], "n[08,9]"),
        (["head"], "head"),
    ],
)
def test_node_ranges_go_both_ways(names, text):
    assert compress(reversed(names)) == text
    assert list(expand(text)) == names
