"""The innermost reason, messengers, ends from outside, silent ranks and the kernel's evidence."""

import os
import re

import pytest
from support.diagnosis import cause_ids, diagnose, root_of, write_files
from support.failed_jobs import FAILURE, out_of_memory, torchrun_report, traceback, watchdog

CANCELLED = "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-05-28T22:40:00 {}***\n"
CLOSED = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [{}]:8608."
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
STEPS = "2026-05-28 22:25:50 step 1 loss 2.5\n2026-05-28 22:26:00 step 2 loss 2.4\n"
XID = "NVRM: Xid (PCI:0000:28:00): 79, pid=9, GPU has fallen off the bus.\n"


def joined(host, address):
    return f"{host}:7:7 [0] NCCL INFO Bootstrap : Using bond0:{address}<0>\n"


def first(document):
    cause = document["causes"][0]
    return cause["id"], cause["confidence"], cause["owner"]


def test_a_failed_call_with_no_reason_blames_nobody_and_sends_nobody_after_another_rank(tmp_path):
    error = traceback(0, "torch.distributed.DistBackendError: NCCL error in: x.hpp:317, unhandled system error")
    document = diagnose(tmp_path, {"a": error + torchrun_report("a", [(0, 0, 100, 1), (1, 1, 101, -15)]), "b": STEPS})
    assert (document["root"], first(document)) == (None, ("nccl.call_failed", "low", "software"))
    assert "failed first" not in document["console"]


def test_the_innermost_of_chained_exceptions_is_the_cause(tmp_path):
    text = traceback(1, "OSError: [Errno 28] No space left on device") + traceback(1, "RuntimeError: save failed")
    assert cause_ids(diagnose(tmp_path, {"a": watchdog(0), "b": text})) == ["storage.full"]


def test_an_unknown_exception_is_quoted_and_no_code_is_blamed(tmp_path):
    document = diagnose(tmp_path, {"a": traceback(1, "RuntimeError: the flux is low")})
    assert first(document)[:2] == ("python.exception", "medium")
    assert document["causes"][0]["observed"] == "It raised `RuntimeError: the flux is low`."
    assert "does not show what is at fault" in document["causes"][0]["meaning"]


@pytest.mark.parametrize(
    "relayed",
    [
        f"(Worker pid=77, ip=192.0.2.9) {ECC}\n",
        f"(RayWorkerWrapper pid=77, ip=192.0.2.9) ERROR 05-14 08:50:13 [worker_base.py:382] {ECC}\n",
        traceback(None, f"ray.exceptions.RayTaskError(RuntimeError): ray::W.step() (pid=77, ip=192.0.2.9)\n{ECC}"),
    ],
)
def test_rays_head_is_only_the_messenger(tmp_path, relayed):
    unknown = diagnose(tmp_path / "unknown", {"head": relayed, "b": "fine\n"})
    assert (unknown["root"]["node"], unknown["test_command"]) == ("192.0.2.9", None)
    known = diagnose(tmp_path / "known", {"head": relayed, "b": "INFO scripts.py:9 -- Local node IP: 192.0.2.9\n"})
    assert (known["root"]["name"], first(known)) == ("pid 77 on b", ("device.memory_error", "high", "hardware"))
    assert known["test_command"] == "ansible-playbook cluster_ready.yml --limit b"
    assert known["test_command"] in known["console"] and known["test_command"] in known["html"]


def test_a_refused_connection_accuses_the_far_end_unless_that_had_given_up(tmp_path):
    refused = (
        "a:7:9 [0] socket.cc:9 NCCL WARN socketStartConnect: Connect to 192.0.2.9<41> failed : Connection refused\n"
    )
    assert root_of(diagnose(tmp_path / "up", {"a": refused, "b": joined("b", "192.0.2.9")})) == ("b", None, None)
    assert diagnose(tmp_path / "gone", {"a": refused, "b": joined("b", "192.0.2.9") + watchdog(1)})["root"] is None


def test_a_rendezvous_that_was_up_is_not_said_to_be_absent(tmp_path):
    waited = traceback(None, "DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.")
    tried = "[c10d] The client socket has timed out after 60s while trying to connect to (a, 29500).\n"
    document = diagnose(tmp_path, {"a": waited, "b": tried})
    assert (document["root"], first(document)) == (None, ("rendezvous.blocked", "medium", "network"))


def test_a_node_whose_log_just_stops_is_named_only_if_that_log_was_read(tmp_path):
    lost = {"a": traceback(0, CLOSED.format("b")), "c": traceback(2, CLOSED.format("a"))}
    assert root_of(diagnose(tmp_path / "read", {**lost, "b": STEPS})) == ("b", None, None)
    assert diagnose(tmp_path / "absent", {**lost, "b": {}})["root"] is None


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (CANCELLED.format("DUE TO TIME LIMIT "), "slurm.time_limit"),
        (CANCELLED.format("DUE TO JOB REQUEUE "), "slurm.requeued"),
        (CANCELLED.format(""), "slurm.cancelled"),
        (
            "W0528 22:40:00.1 7 api.py:704] Received Signals.SIGTERM death signal, shutting down\n",
            "launcher.terminated",
        ),
    ],
)
def test_an_end_from_outside_outranks_what_follows_it_and_not_what_precedes_it(tmp_path, ending, cause):
    after = traceback(1, "RuntimeError: DataLoader worker (pid 9) exited") + torchrun_report("a", [(1, 1, 101, -9)])
    ended = diagnose(tmp_path / "ended", {"a": STEPS + ending + after + traceback(0, CLOSED.format("a"))})
    assert (ended["root"], cause_ids(ended)) == (None, [cause])
    failed = diagnose(tmp_path / "failed", {"a": STEPS + out_of_memory(1, 1) + ending})
    assert (failed["root"]["rank"], cause_ids(failed)[0]) == (1, "device.out_of_memory")
    hung = diagnose(tmp_path / "hung", {"a": watchdog(0) + watchdog(1) + ending})
    assert cause_ids(hung)[0] == "nccl.watchdog_timeout"


def test_a_lost_node_outranks_the_timeouts_that_came_before_slurm_noticed(tmp_path):
    text = watchdog(0) + "srun: error: Node failure on b\n" + CANCELLED.format("DUE TO NODE FAILURE, SEE LOG ")
    document = diagnose(tmp_path, {"a": {"train.log": text}, "b": {}}, unreachable=["b"])
    assert (root_of(document), first(document)) == (("b", None, None), ("slurm.node_failure", "high", "hardware"))


def test_the_run_after_a_requeue_is_the_one_diagnosed(tmp_path):
    again = "Setting OMP_NUM_THREADS environment variable for each process\n" + out_of_memory(1, 1)
    document = diagnose(tmp_path, {"a": CANCELLED.format("DUE TO JOB REQUEUE ") + again})
    assert cause_ids(document) == ["device.out_of_memory"]


@pytest.mark.parametrize("silent", [0, 19, 31])
@pytest.mark.parametrize("nodes", ["abcd", "a"])
def test_a_silent_rank_is_named_from_one_shared_file(tmp_path, silent, nodes):
    text = "".join(watchdog(rank) for rank in range(32) if rank != silent)
    document = diagnose(tmp_path, {node: {"slurm-7.out": text} if node in nodes else {} for node in "abcd"})
    assert (root_of(document), cause_ids(document)) == ((None, None, silent), ["job.silent_rank"])


def test_a_silent_ranks_node_follows_from_the_launchers_summary(tmp_path):
    text = "".join(watchdog(rank) for rank in range(32) if rank != 19)
    text += torchrun_report("c", [(21, 5, 100, -6)]) + torchrun_report("a", [(2, 2, 100, -6)])
    assert root_of(diagnose(tmp_path, {node: {"slurm-7.out": text} for node in "abcd"})) == ("c", None, 19)


@pytest.mark.parametrize("ranks", [range(32), range(7), (1, 4, 30)], ids=["all", "a job of seven", "an excerpt"])
def test_no_rank_is_invented(tmp_path, ranks):
    assert diagnose(tmp_path, {"a": {"slurm-7.out": "".join(map(watchdog, ranks))}})["root"] is None


@pytest.mark.parametrize(
    "head",
    [
        "May 28 22:26:10 b kernel: [91.1] ",
        "May 28 22:26:10 b kernel: ",
        "2026-05-28T22:26:10+00:00 b kernel: ",
        "[91.1] ",
    ],
)
@pytest.mark.parametrize("waits", ["", watchdog(0) + watchdog(1)], ids=["no job line", "timeouts"])
def test_the_kernels_evidence_counts_in_every_format(tmp_path, head, waits):
    other = (
        waits.replace("rank0", "rank2")
        .replace("rank1", "rank3")
        .replace("Rank 0", "Rank 2")
        .replace("Rank 1", "Rank 3")
    )
    document = diagnose(tmp_path, {"a": STEPS + waits, "b": {"job.log": STEPS + other, "messages": head + XID}})
    assert (document["root"]["node"], first(document)[::2]) == ("b", ("kernel.xid", "hardware"))


def test_a_central_syslog_names_the_host_that_wrote_the_line(tmp_path):
    files = {"job.log": STEPS, "syslog": f"May 28 22:26:10 b kernel: {XID}"}
    assert diagnose(tmp_path, {"a": files, "b": STEPS + "b\n"})["root"]["node"] == "b"


def test_an_xid_of_another_day_is_no_cause(tmp_path):
    assert cause_ids(diagnose(tmp_path, {"b": {"job.log": STEPS, "syslog": f"May 21 09:00:00 b kernel: {XID}"}})) == []


def test_no_break_spaces_change_nothing(tmp_path):
    logs = {"a": watchdog(0) + watchdog(1), "b": out_of_memory(3, 1) + watchdog(2)}
    document = diagnose(tmp_path, {node: text.replace(" ", "\xa0") for node, text in logs.items()})
    assert (root_of(document), cause_ids(document)) == (("b", 1, 3), ["device.out_of_memory"])


def test_a_function_before_nccl_warn_does_not_lose_the_host(tmp_path):
    text = "b:7:9 [3] enqueue.cc:9 (ncclLaunchKernel) NCCL WARN Cuda failure 'uncorrectable ECC error encountered'\n"
    assert root_of(diagnose(tmp_path, {"a": {"slurm-7.out": text}, "b": {}})) == ("b", 3, None)


def test_steps_flushed_after_a_traceback_do_not_make_it_handled(tmp_path):
    text = out_of_memory(None, 1) + STEPS + torchrun_report("a", [(1, 1, 101, 1)])
    assert cause_ids(diagnose(tmp_path, {"a": text})) == ["device.out_of_memory"]


@pytest.mark.parametrize(
    "text", [out_of_memory(12, 4), f"[1,5]<stderr>:{ECC}\n"], ids=["a high rank", "a launcher's tag"]
)
def test_the_node_that_gathers_all_output_is_not_blamed_for_it(tmp_path, text):
    document = diagnose(tmp_path, {"a": text, "b": {}})
    assert document["causes"] and not (document["root"] or {}).get("node")


def test_the_only_host_that_a_shared_file_names_does_not_get_every_rank(tmp_path):
    text = traceback(13, ECC) + "".join(map(watchdog, range(8))) + torchrun_report("a", [(0, 0, 100, -6)])
    assert root_of(diagnose(tmp_path, {"desk": text})) == (None, None, 13)


@pytest.mark.parametrize(
    ("quiet", "root"),
    [(STEPS, ("c", None, None)), ("waiting for workers\n", None), (STEPS + "Training complete\n", None)],
    ids=["a worker", "a launcher", "another job"],
)
def test_the_only_node_without_a_timeout_is_named_if_it_was_a_worker(tmp_path, quiet, root):
    logs = {"a": watchdog(0) + watchdog(1), "b": watchdog(2) + watchdog(3), "c": quiet}
    assert root_of(diagnose(tmp_path, logs)) == root


def test_a_head_that_relays_timeouts_is_not_silent(tmp_path):
    text = STEPS + "".join(f"(Worker pid=1, ip=192.0.2.{rank}) {watchdog(rank).splitlines()[0]}\n" for rank in (2, 9))
    assert diagnose(tmp_path, {"head": text})["root"] is None


def test_pdshs_label_counts_for_a_name_without_a_digit(tmp_path):
    assert diagnose(tmp_path, {"head": f"worker-b: {ECC}\n", "worker-b": {}})["root"]["node"] == "worker-b"


def test_a_failed_access_to_a_peer_that_had_died_is_not_the_root(tmp_path):
    peer = traceback(2, "RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error")
    assert root_of(diagnose(tmp_path, {"a": out_of_memory(1, 1), "b": peer})) == ("a", 1, 1)


def test_copies_from_last_year_stay_one_run(tmp_path):
    failed = (out_of_memory(1, 1) + torchrun_report("a", [(1, 1, 101, 1)])).replace("2026-", "2025-")
    stopped = "W0528 22:36:50.1 9 api.py:719] Received Signals.SIGTERM death signal, shutting down workers\n"
    for name, text in (("a", failed), ("b", stopped)):
        os.utime(write_files(tmp_path, {f"{name}/logs/job.log": text}) / name / "logs/job.log", (FAILURE + 86400,) * 2)
    assert root_of(diagnose(tmp_path, {"a": {}, "b": {}})) == ("a", 1, 1)


def test_an_earlier_job_that_finished_does_not_hide_the_kernels_error(tmp_path):
    files = {"job.log": STEPS, "syslog": f"May 28 22:26:10 b kernel: {XID}"}
    finished = "2026-05-28 {} step 9 loss 0.5\nTraining complete\n"

    assert cause_ids(diagnose(tmp_path / "1", {"b": {**files, "old.log": finished.format("08:00:00")}})) == [
        "kernel.xid"
    ]
    assert cause_ids(diagnose(tmp_path / "2", {"b": {**files, "rank0.log": finished.format("22:26:00")}})) == []


def test_a_dated_xid_is_not_certain_where_the_jobs_log_has_no_stamps(tmp_path):
    killed = torchrun_report("b", [(3, 1, 103, -9), (2, 0, 102, -15)])
    files = {
        "job.log": re.sub(r".*\d\d:\d\d:\d\d.*", "", killed),
        "syslog": f"2021-01-02T03:04:05+00:00 b kernel: {XID}",
    }

    assert first(diagnose(tmp_path, {"b": files}))[:2] == ("kernel.xid", "medium")
