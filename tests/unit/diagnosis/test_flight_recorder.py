"""Dumps in the shape of FlightRecorderDetail.hpp, and pickles that are hostile. Real dumps are tested on the hosts."""

import os
import pickle
import time

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._logs import plain_pickle
from support.diagnosis import cause_ids, diagnose, root_of, write_files
from support.failed_jobs import dump, watchdog

DONE = [("all_reduce", "completed")] * 3
WAITING = [*DONE, ("all_reduce", "started"), ("all_reduce", "scheduled")]


def job(folder, calls_by_rank, log=""):
    files = {f"nccl_trace_rank_{rank}": dump(calls) for rank, calls in enumerate(calls_by_rank) if calls is not None}
    on = [{name: data for name, data in files.items() if int(name[-1]) // 2 == node} for node in (0, 1)]
    return diagnose(folder, {"a": {**on[0], "job.log": log}, "b": on[1]})


def test_the_rank_that_never_entered_is_named_with_its_stack(tmp_path):
    document = job(tmp_path, [WAITING, WAITING, WAITING, DONE], watchdog(0))
    assert (root_of(document), cause_ids(document)) == (("b", None, 3), ["recorder.never_entered"])
    own, missed = (quote["text"] for quote in document["causes"][0]["evidence"])
    assert own.endswith("called from train.py:3 in step < train.py:90 in main")
    assert "train.py:4 in step" in missed and "distributed_c10d" not in missed


@pytest.mark.parametrize("other", [("broadcast", "started"), ("all_reduce", "started", "0", [7])])
def test_the_rank_that_entered_another_is_named(tmp_path, other):
    document = job(tmp_path, [WAITING, [*DONE, other], WAITING, WAITING])
    assert (root_of(document), cause_ids(document)) == (("a", None, 1), ["recorder.mismatch"])


def test_an_even_split_names_no_side(tmp_path):
    other = [*DONE, ("broadcast", "started")]
    document = job(tmp_path, [WAITING, WAITING, other, other])
    assert (document["root"], cause_ids(document)) == (None, ["recorder.mismatch"])


def test_a_rank_that_waits_in_another_group_passes_the_blame_on(tmp_path):
    pair = [("all_gather", "completed", "5")]
    calls = [WAITING, WAITING, [*pair, *DONE, ("all_gather", "started", "5")], [*pair, *DONE]]
    assert root_of(job(tmp_path, calls)) == ("b", None, 3)


def test_inputs_of_different_sizes_are_no_mismatch_in_an_all_to_all(tmp_path):
    assert cause_ids(job(tmp_path, [[*DONE, ("all_to_all", "started", "0", [rank])] for rank in range(4)])) == []


def test_dumps_of_a_healthy_job_give_no_cause(tmp_path):
    assert job(tmp_path, [DONE, DONE, DONE[:2], DONE])["status"] == "no_known_failure"


def test_a_missing_dump_is_asked_for_and_proves_nothing(tmp_path):
    document = job(tmp_path, [WAITING, WAITING, None, WAITING], watchdog(0) + watchdog(1))
    assert document["root"] is None
    assert any("dumps of rank 2" in step for step in document["collect_next"])


def test_a_dump_of_an_earlier_run_is_left_out(tmp_path):
    old = write_files(tmp_path, {"b/logs/nccl_trace_rank_3": dump(DONE)}) / "b/logs/nccl_trace_rank_3"
    os.utime(old, (time.time() - 86400,) * 2)
    assert job(tmp_path, [WAITING, WAITING, WAITING])["root"] is None


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_hostile_pickle_runs_nothing_and_costs_only_itself(tmp_path, protocol):
    hostile = pickle.dumps({"entries": [Payload(str(tmp_path / "ran"))]}, protocol)
    document = diagnose(
        tmp_path, {"a": {"nccl_trace_rank_0": hostile, "job.log": watchdog(0) + watchdog(1)}, "b": watchdog(3)}
    )
    assert not (tmp_path / "ran").exists()
    assert "more than plain data" in document["logs"]["skipped"][0]["reason"]
    assert root_of(document) == ("b", None, 2)
    pickle.loads(hostile)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"]" * 99 + b"a" * 98, "nested deeper"),
        (b")" + b"\x85" * 99, "nested deeper"),
        (b"(" * 99, "nested deeper"),
        (b"}(]Nu", "not text"),
        (b"X\xff\xff\xff\x7f", "cut off"),
        (b"L" + b"9" * 9999, "more than plain data"),
        (b"N" * (plain_pickle.MAX_OBJECTS + 1), "too many values"),
        (bytes(plain_pickle.MAX_BYTES), "larger than 32 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits_are_kept(body, reason):
    with pytest.raises(plain_pickle.RefusedPickle, match=reason):
        plain_pickle.load(b"\x80\x02" + body + b".")


def test_a_huge_memo_index_allocates_nothing():
    assert plain_pickle.load(b"\x80\x02K\x07r\xff\xff\xff\x7f.") == 7


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_data_reads_as_python_reads_it(protocol):
    shared = ["é", 2**70, -1, 70000, 0.5, None, True]
    value = {"a": shared, "b": [shared, {}, [[]]], "c": list(range(3000))}
    assert plain_pickle.load(pickle.dumps(value, protocol)) == value


def test_one_size_in_another_shape_is_no_mismatch(tmp_path):
    reshaped = [*DONE, ("all_reduce", "started", "0", [64, 64])]
    assert root_of(job(tmp_path, [reshaped, WAITING, DONE, WAITING])) == ("b", None, 2)


def test_dumps_taken_during_a_job_that_finished_give_no_cause(tmp_path):
    assert cause_ids(job(tmp_path, [WAITING, WAITING, WAITING, DONE], "Training complete\n")) == []


def test_the_highest_ranks_missing_dump_is_asked_for_too(tmp_path):
    document = job(tmp_path, [WAITING, WAITING, WAITING, None], "".join(map(watchdog, range(4))))
    assert "Get the dumps of rank 3" in document["console"]
