import threading
from dataclasses import replace

from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._guard import load_watch
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._guard.guard import Guard
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.base import DeviceError, DeviceSample
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.registry import VENDORS


def watched(tmp_path, monkeypatch, readings):
    """Watch until the sampler has given all of `readings`, of which the last is then repeated."""
    calls, exhausted = [], threading.Event()

    def sampler(_host):
        calls.append(readings[min(len(calls), len(readings) - 1)])
        if len(calls) >= len(readings):
            exhausted.set()
        if isinstance(calls[-1], Exception):
            raise calls[-1]
        return [calls[-1]]

    monkeypatch.setitem(VENDORS, "test", replace(VENDORS["dcu"], sample=sampler))
    monkeypatch.setattr(load_watch, "_SHORTEST_PAUSE_S", 0)
    monkeypatch.setattr(load_watch, "_INTERVAL_S", 0)
    with load_watch.LoadWatch(Guard(Host(str(tmp_path)), ignore_busy=True), load_watch.Load("test", 1)) as watch:
        assert exhausted.wait(60)
    return watch, len(calls)


def test_idle_readings_and_the_ramp_up_do_not_count_but_a_passing_slowdown_does(tmp_path, monkeypatch):
    readings = [
        DeviceSample("GPU0", counters={"errors": 5}),
        DeviceSample("GPU0", True, 600, pcie_generation=1),
        DeviceSample("GPU0", True, 1980, pcie_generation=5, slowdown_reasons=["hw_slowdown"]),
        DeviceSample("GPU0", True, 1900, pcie_generation=5),
        DeviceSample("GPU0", False, 2100, counters={"errors": 12, "unseen before": 3}),
    ]
    watch, _ = watched(tmp_path, monkeypatch, readings)
    assert watch.samples == [DeviceSample("GPU0", True, 1980, pcie_generation=5, slowdown_reasons=["hw_slowdown"])]
    assert (watch.device_errors, watch.has_device_counters) == ({"GPU0": {"errors": 7}}, True)


def test_a_tool_that_hangs_is_not_called_again(tmp_path, monkeypatch):
    watch, calls = watched(tmp_path, monkeypatch, [DeviceSample("GPU0", counters={"errors": 0}), DeviceError("hung")])
    assert (calls, watch.sampling_problem, watch.has_device_counters) == (2, "hung", False)


def test_a_device_whose_counters_are_gone_after_the_load_is_named(tmp_path, monkeypatch):
    watch, _ = watched(tmp_path, monkeypatch, [DeviceSample("GPU0", counters={"errors": 0}), DeviceSample("GPU0")])
    assert watch.sampling_problem == "the error counters of GPU0 could not be read after the load"
