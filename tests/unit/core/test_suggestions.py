"""What is suggested for a name that is not known."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from support.engine import validate


def refusal(**variables):
    with pytest.raises(UserError) as error:
        validate(variables)
    return str(error.value)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gpu_count npu_count dcu_count gpus num_gpus gpus_per_node gpuCount gpucount", "accelerator_count"),
        ("acelerator_count accelerator-count gpu_cuont", "accelerator_count"),
        ("gpu_model gpu_type model", "accelerator_model"),
        ("gpu_firmware vbios_version", "accelerator_firmware_version"),
        ("nic_count hca_count rails", "rail_count"),
        ("nic_firmware hca_fw_version", "rail_firmware_version"),
        ("ib_speed rail_gbps", "rail_gbits_s"),
        ("cpus cores cpu_cuont", "cpu_count"),
        ("ram_gb memory", "host_memory_gib"),
        ("driver gpu_driver_version nvidia_driver", "driver_version"),
        ("gpu_power_limit power_cap", "power_limit_w"),
        ("nvlinks", "nvlink_count"),
    ],
)
def test_a_key_is_found_by_its_meaning(typed, meant):
    for key in typed.split():
        assert f"Did you mean readiness_expect.{meant}?" in refusal(readiness_expect={key: 8}), key


@pytest.mark.parametrize("key", ["gpu_memory_gib", "cpu_model", "cuda_version", "disk_count"])
def test_a_key_for_something_else_is_not_suggested(key):
    assert "is not known. The keys are accelerator_count, " in refusal(readiness_expect={key: 8})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gpu_count", "expect.accelerator_count"),
        ("gpu_temperature", "thresholds.temperature_c"),
        ("soak", "soak_s"),
        ("soak_seconds", "soak_s"),
        ("probe_timeout_s", "probe_timeout"),
        ("waiver", "waivers"),
        ("expected", "expect"),
        ("reportdir", "report_dir"),
        ("npu_clocks", "gpu_clocks"),
    ],
)
def test_a_variable_is_found_also_inside_a_mapping(typed, meant):
    assert f"Did you mean readiness_{meant}?" in refusal(**{f"readiness_{typed}": 8})


def test_a_check_is_found_by_its_meaning():
    assert "Did you mean gpu.count?" in refusal(readiness_waivers=[{"check": "accelerator.count", "reason": "so"}])
