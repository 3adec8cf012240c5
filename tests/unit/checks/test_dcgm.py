import json

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks import dcgm
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks import dcgm as stage
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from lab.simulator import build
from support.fleets import facts, fleet
from support.launch import plant_tool, processes_under
from support.modules import run_module
from support.runs import inspected, problems


def report(key, **test):
    return json.dumps({key: {"test_categories": [{"category": "Hardware", "tests": [{"name": "memory", **test}]}]}})


def diagnose_all(run):
    stage.plan(run)
    for node in run.nodes.values():
        for step, order in node.outbox.items():
            node.replies[step] = Reply(run_module(step, **order["args"]))
    stage.judge(run)


def test_failed_gpu_is_named_and_an_absent_dcgm_is_not_tested(tmp_path):
    cluster = build(tmp_path / "cluster", 3, "h100,h100,l40s", True, ["2:dcgm_fail:5"])
    run = inspected(cluster, readiness_dcgm_level="2")
    diagnose_all(run)

    assert problems(run) == {("node002", "gpu.dcgm", "fail", "GPU5")}
    assert [it.observed for it in run.nodes["node001"].stage_findings] == [["memory", "pcie", "software"]]
    assert "DCGM diagnostics" in run.nodes["node003"].not_tested


@pytest.fixture(scope="module")
def diagnosed(tmp_path_factory):
    """The node after level 3, with the stand-in's quirks and some of its GPUs broken."""
    simulated = build(tmp_path_factory.mktemp("dcgm") / "cluster", 1, "h100", True).node("node001")

    def diagnose(broken=(), persistence=True, **quirks):
        with simulated.changing() as machine:
            machine.quirks = quirks
            for gpu in machine.accelerators:
                gpu.fails_diagnostic, gpu.persistence = gpu.index in broken, persistence
        run = fleet(facts(), readiness_dcgm_level=3, readiness_root=simulated.root)
        run.check_mode, run.id = False, "holder of the lease"
        diagnose_all(run)
        return run.nodes["node1"]

    return diagnose


def verdicts(node):
    return [(it.status, it.component) for it in node.stage_findings]


@pytest.mark.parametrize("version", ["2.4.7", "3.3.1", "3.3.9", "4.6.0"])
def test_each_version_names_the_gpus_that_fail_its_deployment_test(diagnosed, version):
    node = diagnosed(broken=(2, 5), dcgm_version=version)

    # Before 3.3, a test has room for one error.
    assert verdicts(node) == [("fail", "GPU2"), ("fail", "GPU5")][: 1 if version == "2.4.7" else 2]
    assert node.stage_findings[0].observed.endswith(": A corrupt InfoROM has been detected in GPU 2.")


def test_an_error_of_no_gpu_is_laid_on_none(diagnosed):
    old = diagnosed(dcgm_version="3.3.9", dcgm_misses="libcuda.so.1")
    new = diagnosed(broken=(5,), dcgm_misses="libcuda.so.1")

    assert (verdicts(old), verdicts(new)) == ([("fail", None)], [("fail", "GPU5"), ("fail", None)])
    assert all("libcuda.so.1" in node.stage_findings[-1].observed for node in (old, new))


@pytest.mark.parametrize("version", ["3.3.9", "4.6.0"])
def test_a_warning_that_is_written_as_a_failure_sends_no_gpu_back(diagnosed, version):
    (found,) = diagnosed(persistence=False, dcgm_version=version).stage_findings

    assert (found.status, found.component, found.remedy.kind) == ("warn", "GPU0", "configure")


def test_a_level_whose_tests_were_all_skipped_counts_as_level_1(diagnosed):
    skipped, whole = diagnosed(dcgm_skips=True), diagnosed()

    assert [(it.status, it.test.effort) for node in (skipped, whole) for it in node.stage_findings] == [
        ("pass", 1),
        ("pass", 3),
    ]
    assert skipped.not_tested["DCGM's memory, pcie, targeted_stress"] == "DCGM skipped it"


def test_gaps_and_tests_that_did_not_run():
    """jsoncpp writes null for a place in a list that dcgmi passed over."""
    failed = {"gpu_id": "1", "status": "Fail", "warnings": [None, {"warning": "too hot"}]}
    text = report("DCGM GPU Diagnostic", results=[None, failed, {"gpu_id": "2", "status": "Not Run"}])

    assert [(it.gpu, it.status, it.message) for it in dcgm.parse(text)] == [
        ("GPU1", "fail", "too hot"),
        ("GPU2", "skip", ""),
    ]


def test_layout_of_dcgm_3():
    text = report("DCGM GPU Diagnostic", results=[{"gpu_ids": "0,2", "status": "Fail", "warnings": "too hot"}])

    assert [(it.gpu, it.status, it.message) for it in dcgm.parse(text)] == [
        ("GPU0", "fail", "too hot"),
        ("GPU2", "fail", "too hot"),
    ]


def test_failure_that_only_the_summary_has():
    text = report("DCGM Diagnostic", results=[{"entity_id": 0, "status": "Pass"}], test_summary={"status": "Fail"})

    assert [(it.gpu, it.status) for it in dcgm.parse(text)] == [("GPU0", "pass"), (None, "fail")]


def test_cut_or_empty_report_is_refused():
    whole = report("DCGM Diagnostic", results=[{"entity_id": 0, "status": "Pass"}])
    for text in [*(whole[:cut] for cut in range(len(whole))), whole.replace("Pass", "Skip")]:
        with pytest.raises(ParseError):
            dcgm.parse(text)


@pytest.mark.parametrize("cpu", [{"entity_group": "CPU", "entity_id": 1}, {"cpu_id": "1"}])
def test_a_cpu_is_not_taken_for_the_gpu_with_its_number(cpu):
    entry = {**cpu, "status": "Fail", "warnings": [{"warning": "bad core"}]}
    (result,) = dcgm.parse(report("DCGM Diagnostic", results=[entry]))

    assert (result.gpu, result.message) == (None, "CPU1 bad core")


@pytest.fixture
def diagnose_with(tmp_path):
    """Runs a dcgmi that puts `process` on a GPU, and then does `then`."""
    root = build(tmp_path / "cluster", 1, "h100", True).roots["node001"]
    plant_tool(root, "nvidia-smi", f'read -r line <{tmp_path}/running; echo "$line"')
    (tmp_path / "running").touch()

    def diagnose(process, then, parents=()):
        for pid, name in enumerate([process, *parents], 4121):
            (root / f"proc/{pid}").mkdir()
            (root / f"proc/{pid}/stat").write_text(f"{pid} ({name.rpartition('/')[2][:15]}) S {pid + 1} {pid} {pid}\n")
        plant_tool(root, "dcgmi", f"echo '{process and '4121, ' + process}' >{tmp_path}/running\n{then}")
        result = run_module("dcgm_diagnostics", root=str(root), level=2)
        assert not processes_under(root)
        return result

    return diagnose


@pytest.mark.parametrize(
    ("worker", "parents"),
    [
        ("nvvs", ["nv-hostengine"]),
        ("plugins/cuda12/BwChecker_12", ["nvvs", "nv-hostengine"]),
        ("plugins/cuda12/nvbandwidth", ["nvvs", "dcgmi"]),
        ("/opt/nccl-tests/all_reduce_perf", ["nvvs", "nv-hostengine"]),
        ("/usr/share/nvidia/diagnostic/mods", ["odd) S 1 (name", "nvvs", "nv-hostengine"]),
    ],
)
def test_dcgms_own_workers_do_not_make_the_node_busy(diagnose_with, worker, parents):
    passed = report("DCGM Diagnostic", results=[{"entity_id": 0, "status": "Pass"}])
    result = diagnose_with(worker, f"echo '{passed}'", parents)

    assert (result["busy"], [test["status"] for test in result["tests"]]) == (None, ["pass"])


def test_a_job_that_arrives_stops_the_diagnostics_even_if_dcgm_has_a_worker_of_its_name(diagnose_with):
    result = diagnose_with("nvbandwidth", "exec /bin/sleep 60", ["bash", "sshd"])

    assert "nvbandwidth (pid 4121)" in result["busy"]


def test_a_dcgmi_that_cannot_start_says_why(diagnose_with):
    result = diagnose_with("", "echo 'libdcgm.so.4: cannot open shared object file' >&2; exit 127")

    assert "libdcgm.so.4" in result["reason"]
