"""Situations in which the obvious answer is wrong."""

import os
import time

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._logs.collect import LogListing, LogRequest, collect
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.deserialize import load
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._diagnosis.reading_plan import plan_reading
from support.diagnosis import add_tool, cause_ids, diagnose, root_of, write_files
from support.failed_jobs import (
    FAILURE,
    KINDS,
    TIMEOUT_S,
    AscendJob,
    NcclJob,
    nccl_joined,
    out_of_memory,
    torchrun_report,
    traceback,
    watchdog,
)

XID = "2026-05-28T22:{}:00,1 NVRM: Xid (PCI:0000:28:00): {}, pid=9, something\n"


def waits(*ranks, **what):
    return "".join(watchdog(rank, **what) for rank in ranks)


def joined(host, *ranks, size=4):
    return "".join(nccl_joined(host, 100 + rank, rank, size, 2) for rank in ranks)


def retries(host, peer):
    return f"{host}:7:8 [0] x.cc:1 NCCL WARN NET/IB : Got completion from peer {peer}<1> with status=12 opcode=0\n"


def small(job_type, kind, seed=0):
    return job_type(kind, seed, nodes=4, per_node=4)


def test_no_logs_is_not_no_fault(tmp_path):
    document = diagnose(tmp_path, {"a": {}, "b": {}}, unreachable=["b"])
    assert (document["status"], document["root"], document["causes"]) == ("no_logs", None, [])
    assert document["console"].startswith("NO LOGS FOUND")
    assert "No route to host" in document["console"]


def test_a_silent_rank_is_known_by_its_neighbours(tmp_path):
    assert root_of(diagnose(tmp_path, {"a": waits(0, 1), "b": waits(3)})) == ("b", None, 2)


@pytest.mark.parametrize("lost", [{"unreachable": ["c"]}, {}])
def test_a_node_without_logs_is_not_a_silent_rank(tmp_path, lost):
    logs = {"a": joined("a", 0, 1, size=6) + waits(0, 1), "b": joined("b", 2, 3, size=6) + waits(3), "c": {}}
    document = diagnose(tmp_path, logs, **lost)
    assert document["root"] is None
    assert [suspect["rank"] for suspect in document["suspects"]] == [2]
    assert "Get the logs of c" in document["collect_next"][0]
    assert any("ranks 4-5" in step for step in document["collect_next"])


def test_a_node_outside_the_job_does_not_matter_once_its_size_is_known(tmp_path):
    logs = {"a": joined("a", 0, 1) + waits(0, 1), "b": joined("b", 2, 3) + waits(3), "c": {}}
    assert root_of(diagnose(tmp_path, logs)) == ("b", 0, 2)


def test_an_unreadable_file_is_not_silence(tmp_path):
    logs = {"a": joined("a", 0, 1) + waits(0, 1), "b": {"1.log": joined("b", 2, 3) + waits(3), "2.gz": b"\x1f\x8b?"}}
    assert diagnose(tmp_path, logs)["root"] is None


def test_events_over_the_cap_are_not_silence(tmp_path):
    text = joined("a", *range(51), size=51) + waits(*range(51))
    document = diagnose(tmp_path, {"a": text}, readiness_log_max_events=100)
    assert document["root"] is None
    assert document["logs"]["dropped_events"] > 0


def test_two_silent_ranks_on_one_node_name_only_the_node(tmp_path):
    job = small(NcclJob, "stalled")
    logs = job.files[job.root[0]]
    innocent = next(rank for rank in job.siblings if rank != job.others[0])
    logs["train.log"] = "".join(at for at in logs["train.log"].splitlines(True) if f"[rank{innocent}]" not in at)
    document = diagnose(tmp_path, job.files)
    assert root_of(document) == (job.root[0], None, None)
    assert {suspect["rank"] for suspect in document["suspects"]} == {job.culprit, innocent}


def test_when_all_ranks_agree_the_flight_recorder_is_advised(tmp_path):
    document = diagnose(tmp_path, {"a": waits(0, 1), "b": waits(2, 3)})
    assert (document["status"], document["root"]) == ("inconclusive", None)
    assert "TORCH_NCCL_DUMP_ON_TIMEOUT" in document["collect_next"][-1]


def test_out_of_memory_after_a_timeout_is_no_root(tmp_path):
    document = diagnose(tmp_path, {"a": waits(0, 1) + out_of_memory(1, 1), "b": waits(2, 3)})
    assert document["root"] is None
    assert {cause["confidence"] for cause in document["causes"]} == {"low"}


def test_the_same_error_on_every_rank_blames_none(tmp_path):
    document = diagnose(tmp_path, {"a": "".join(traceback(rank, "ImportError: flash_attn") for rank in range(4))})
    assert (document["status"], document["root"], cause_ids(document)) == ("cause_found", None, ["python.exception"])


def test_faults_on_two_nodes_without_a_common_clock_name_no_root(tmp_path):
    files = {"a/x.log": "2026-05-28 10:00:00 " + out_of_memory(0, 0).splitlines()[-1]}
    files["b/x.log"] = "2026-05-28 10:01:00 [rank1]: RuntimeError: CUDA error: an illegal memory access was encountered"
    assert diagnose(tmp_path / "copied", {"desk": files})["root"] is None
    live = diagnose(tmp_path / "live", {name[0]: text for name, text in files.items()})
    assert root_of(live) == ("a", 0, 0)


def test_a_handled_exception_is_no_failure(tmp_path):
    text = traceback(None, "OSError: metrics server is away") + "step\n" * 100
    assert diagnose(tmp_path, {"a": text})["status"] == "no_known_failure"


def test_an_unlabelled_exception_belongs_to_the_process_that_died(tmp_path):
    text = traceback(None, "KeyError: 'x'") + torchrun_report("b", [(3, 1, 103, 1), (2, 0, 102, -15)])
    document = diagnose(tmp_path, {"a": waits(0, 1), "b": text})
    assert (root_of(document), cause_ids(document)) == (("b", None, 3), ["python.exception"])


def test_a_kill_by_the_launcher_is_no_fault(tmp_path):
    text = waits(2) + torchrun_report("b", [(2, 0, 102, -6), (3, 1, 103, -9)])
    assert cause_ids(diagnose(tmp_path, {"a": waits(0, 1), "b": text})) == ["job.silent_rank"]


def test_the_kernel_explains_a_kill(tmp_path):
    kill = "2026-05-28T22:36:40,1 Memory cgroup out of memory: Killed process 103 (python) total-vm:9kB\n"
    logs = {"job.log": torchrun_report("b", [(3, 1, 103, -9), (2, 0, 102, -15)]), "kern.log": kill}
    document = diagnose(tmp_path, {"a": waits(0, 1), "b": logs})
    assert (root_of(document), cause_ids(document)) == (("b", None, 3), ["kernel.out_of_memory", "process.killed"])


@pytest.mark.parametrize(
    ("xid", "root"),
    [(XID.format(26, 79), ("b", 1, 3)), (XID.format(26, 31), None), (XID.format("01", 79), None)],
    ids=["fatal", "the application's own", "too early"],
)
def test_an_xid_counts_if_it_is_fatal_and_timely(tmp_path, xid, root):
    stamped = torchrun_report("a", [(0, 0, 100, -6)])
    logs = {"a": waits(0, 1) + stamped, "b": {"job.log": joined("b", 2, 3) + waits(2, 3), "kern.log": xid}}
    logs["b"]["job.log"] += torchrun_report("b", [(2, 0, 102, -6)])
    assert root_of(diagnose(tmp_path, logs)) == root


def test_a_link_flap_tells_which_end_of_a_path_failed(tmp_path):
    logs = {"a": retries("a", "192.0.2.2"), "b": "b:7:7 [0] NCCL INFO Bootstrap : Using bond0:192.0.2.2<0>\n"}
    document = diagnose(tmp_path / "without", logs)
    assert (document["root"], [suspect["node"] for suspect in document["suspects"]]) == (None, ["a", "b"])
    logs["b"] += "b:7:9 [0] x.cc:1 NCCL WARN NET/IB : mlx5_2:1 Got async event : port error\n"
    document = diagnose(tmp_path / "with", logs)
    assert (root_of(document)[0], cause_ids(document)) == ("b", ["nccl.port_error", "nccl.retries_exhausted"])


def test_a_peer_that_died_first_outranks_the_link(tmp_path):
    logs = {"a": retries("a", "192.0.2.3"), "b": retries("b", "192.0.2.3"), "c": out_of_memory(4, 0)}
    assert cause_ids(diagnose(tmp_path, logs))[0] == "device.out_of_memory"


def test_a_pure_cycle_of_waits_names_no_root(tmp_path):
    job = small(AscendJob, "stalled")
    job.time_out([job.culprit])
    document = diagnose(tmp_path, job.files)
    assert (document["root"], len(document["wait_chain"])) == (None, 16)


def test_ranks_count_within_their_group(tmp_path):
    """Ranks 5 and 9 form a group, in which 9 is rank 1."""
    job = small(AscendJob, "start")
    for group_rank, rank in enumerate((5, 9)):
        job.log(rank, 1_780_000_009, "[Communicator Key Info]identifier[group_name_7] rankSize[2]", "INFO")
        job.log(rank, 1_780_000_009, f"[LocalRank Key Info]userRank[{group_rank}] devicePhyId[1]", "INFO")
    job.GROUP = "group_name_7"
    job.time_out([5], peer=1)
    document = diagnose(tmp_path, job.files)
    assert root_of(document) == ("gpu02", 1, 9)
    assert [step["rank"] for step in document["wait_chain"]] == [5, 9]


def test_an_earlier_run_on_the_same_devices_is_left_out(tmp_path):
    earlier, job = small(AscendJob, "ai_core", seed=1), small(AscendJob, "stalled")
    for node, logs in earlier.files.items():
        for name, text in logs.items():
            text = text.replace("2026-05-28", "2026-05-27").replace("2026-05-29", "2026-05-28")
            job.files[node][name.replace("_2026", "_old")] = text.replace("HCCL(1", "HCCL(2").replace("ME(1", "ME(2")
    document = diagnose(tmp_path, job.files)
    assert (root_of(document), cause_ids(document)) == (job.root, ["job.silent_rank"])
    assert document["logs"]["events_of_earlier_runs"] > 0


def test_yesterdays_fault_is_not_todays_root(tmp_path):
    old = write_files(tmp_path, {"a/logs/old.log": out_of_memory(0, 0)}) / "a/logs/old.log"
    os.utime(old, (time.time() - 86400,) * 2)
    assert root_of(diagnose(tmp_path, {"a": waits(0, 1), "b": waits(3)})) == ("b", None, 2)


def test_two_runs_at_once_name_no_root(tmp_path):
    document = diagnose(tmp_path, {"a": waits(0, 1), "b": out_of_memory(2, 0) + waits(0)})
    assert document["root"] is None
    assert "several runs" in document["collect_next"][0]


def test_a_slurm_job_leaves_out_other_nodes_and_later_jobs(tmp_path):
    logs = {"n1": waits(0, 1), "n2": waits(3), "n3": out_of_memory(0, 0), "n4": ""}
    ended = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() - 1800))
    for node, text in logs.items():
        add_tool(tmp_path / node, "sacct", f"echo '2025-06-19T12:00:00|{ended}|n[1-2]|/work'")
        write_files(tmp_path / node, {"/tmp/torchelastic_a/log": text, "/tmp/torchelastic_b/log": out_of_memory(1, 1)})
        os.utime(tmp_path / node / "tmp/torchelastic_a/log", (time.time() - 1800,) * 2)
    options = {"readiness_log_slurm_job_id": 42, "readiness_log_paths": [], "unreachable": ["n4"]}
    document = diagnose(tmp_path, {node: {} for node in logs}, **options)
    assert (root_of(document), document["logs"]["nodes_without_logs"]) == (("n2", None, 2), {})


def test_a_slurm_jobs_output_is_read_on_a_host_outside_the_job(tmp_path):
    add_tool(tmp_path / "login", "scontrol", "echo ' NodeList=n1'")
    logs = {"n1": waits(0), "login": {"train-7.out": out_of_memory(1, 1), "other.out": out_of_memory(2, 0)}}
    document = diagnose(tmp_path, logs, readiness_log_slurm_job_id=7)
    assert (document["root"]["rank"], document["logs"]["files"]) == (1, 2)


def test_an_answer_of_another_shape_costs_only_its_node(tmp_path, monkeypatch):
    def garbled_on_b(host, *arguments):
        return {"files": 7} if host.exists("/logs/b.log") else collect(host, *arguments)

    monkeypatch.setattr("support.diagnosis.collect", garbled_on_b)
    document = diagnose(tmp_path, {"a": out_of_memory(0, 0), "b": {"b.log": ""}})
    assert root_of(document) == ("a", 0, 0)
    assert "not a result of job_logs" in document["logs"]["nodes_without_logs"]["b"]


def test_a_job_that_slurm_does_not_know_is_pointed_out(tmp_path):
    assert "told of job 42" in diagnose(tmp_path, {"a": "fine\n"}, readiness_log_slurm_job_id=42)["collect_next"][0]


def test_a_file_that_all_nodes_see_counts_once(tmp_path):
    text = joined("a", 0, 1) + joined("b", 2, 3) + waits(0, 1, 2)
    document = diagnose(tmp_path, {node: {"train.log": text} for node in "abc"})
    assert (document["logs"]["files"], document["logs"]["shared_files"]) == (1, 1)
    assert document["logs"]["nodes_without_logs"] == {}
    assert root_of(document) == ("b", 1, 3)


def test_a_shared_file_counts_once_while_it_grows(tmp_path):
    first = write_files(tmp_path, {"a/logs/x.log": "start\n" * 99, "a/proc/mounts": "nas:/x /logs nfs4 rw 0 0\n"})

    listings = {}
    for node in "ab":
        listings[node] = load(LogListing, collect(Host(str(first / "a")), LogRequest(["/logs"], list_only=True), []))
        with (first / "a/logs/x.log").open("a") as log:
            log.write("more\n")
    assert plan_reading(listings, "auto", only_host=False).files == {"a": {"/logs/x.log": None}, "b": {}}


def test_shared_files_named_after_nodes_belong_to_them(tmp_path):
    files = {"train-gpu-1.log": waits(0, 1), "gpu-2/stderr": waits(3)}
    assert root_of(diagnose(tmp_path, {"gpu-1": files, "gpu-2": files})) == ("gpu-2", None, 2)


def test_the_node_that_holds_slurms_output_is_not_blamed_for_it(tmp_path):
    logs = {"a": {"slurm-7.out": out_of_memory(3, 1) + waits(0, 1)}, "b": {}}
    assert root_of(diagnose(tmp_path, logs)) == (None, 1, 3)


def test_slurms_output_is_known_by_any_name(tmp_path):
    add_tool(tmp_path / "a", "scontrol", "echo ' NodeList=a,b\n StdOut=/logs/job.log'")
    assert root_of(diagnose(tmp_path, {"a": out_of_memory(3, 1), "b": {}}, readiness_log_slurm_job_id=7)) == (
        None,
        1,
        3,
    )


def test_srun_labels_tie_a_rank_to_its_node(tmp_path):
    parts = {1: out_of_memory(3, 1) + torchrun_report("b", [(3, 1, 103, 1)]), 0: waits(0, 1)}
    text = "".join(f"{label}: {line}" for label, part in parts.items() for line in part.splitlines(True))
    assert root_of(diagnose(tmp_path, {"a": {"slurm-7.out": text}, "b": {}})) == ("b", 1, 3)


@pytest.mark.parametrize(
    ("layout", "names", "node"),
    [
        ("auto", ("n1/x.log", "n2/x.log"), "n1"),
        ("auto", ("debug/x.log", "run/x.log"), "desk"),
        ("per_host", ("n1/x.log", "n2/x.log"), "desk"),
        ("folder_per_node", ("n1/debug/x.log", "n1/run/x.log"), "n1"),
    ],
)
def test_folders_are_nodes_where_they_look_like_it(tmp_path, layout, names, node):
    files = dict(zip(names, (out_of_memory(0, 0), "fine\n"), strict=True))
    assert root_of(diagnose(tmp_path, {"desk": files}, readiness_log_layout=layout)) == (node, 0, 0)


def test_what_a_log_says_stays_text(tmp_path):
    text = traceback(0, "ValueError: <script>alert(1)</script> {{ 7 * 7 }} \x1b]0;title\x07")
    document = diagnose(tmp_path, {"a": {"<img src=x>.log": text}})
    assert "<script>" not in document["html"]
    assert "<img" not in document["html"]
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7 * 7 }}" in document["html"]
    assert "\x1b" not in document["console"]


def test_the_page_may_run_and_fetch_nothing(tmp_path):
    page = diagnose(tmp_path, {"a": waits(0, 1)})["html"]
    assert """Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""" in page
    assert "<script" not in page


def test_the_page_shows_the_chain_and_the_timeline_and_the_summary_fits_a_screen(tmp_path):
    job = small(AscendJob, "no_link")
    document = diagnose(tmp_path, job.files)
    assert f'<span class="step bad">{document["root"]["name"]}</span>' in document["html"]
    assert '<div class="bar info"' in document["html"]
    assert len(document["console"].splitlines()) <= 40


@pytest.mark.parametrize(("job_type", "kind"), KINDS)
def test_cut_and_interleaved_lines_never_move_the_root(tmp_path, job_type, kind):
    """A tenth of the lines lose their end, and run into the next."""
    job = small(job_type, kind)
    for logs in job.files.values():
        for name, text in logs.items():
            lines = text.splitlines(True)
            logs[name] = "".join(at[: -job.rng.randint(1, 12)] if job.rng.random() < 0.1 else at for at in lines)
    named = root_of(diagnose(tmp_path, job.files)) or (None, None, None)
    assert all(part in (None, planted) for part, planted in zip(named, job.root, strict=True))


def test_gbk_text_on_every_line_does_not_move_the_root(tmp_path):
    job = small(NcclJob, "exception")
    logs = {node: files["train.log"].replace("\n", " 训练出错\n").encode("gbk") for node, files in job.files.items()}
    assert root_of(diagnose(tmp_path, logs)) == job.root


def test_an_absurd_size_is_ignored(tmp_path):
    logs = {"a": joined("a", 0, size=10**12) + waits(0, 1), "b": waits(3)}
    assert root_of(diagnose(tmp_path, logs)) == ("b", None, 2)


def test_an_early_ascend_error_names_its_rank_and_one_among_the_timeouts_does_not(tmp_path):
    for name, at, is_root in (("early", FAILURE, True), ("among", FAILURE + TIMEOUT_S, False)):
        job = small(AscendJob, "start")
        job.time_out(job.others)
        job.log(job.culprit, at, "something that no signature knows", module="GE")
        assert root_of(diagnose(tmp_path / name, job.files)) == (job.root if is_root else None)
