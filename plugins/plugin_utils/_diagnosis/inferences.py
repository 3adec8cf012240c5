"""Causes that no single line states: they follow from comparing ranks."""

from __future__ import annotations

from ...module_utils._logs.signature import FAULT, Signature

_FAULTDIAG = "ascend-faultdiag's order of evidence (github.com/Ascend/mind-cluster)"
_TORCHRUN = "PyTorch manual, torchrun: error propagation"


def _inference(id: str, title: str, meaning: str, remedy: str, source: str) -> Signature:
    return Signature(id, FAULT, (), title=title, meaning=meaning, remedy=remedy, source=source)


KILLED = _inference(
    "process.killed",
    "The process was killed",
    "It got SIGKILL from outside the job, so it logged nothing. Most often that is the kernel, out of host memory.",
    "Look for `Killed process` in the node's kernel log; otherwise find out who or what sent the signal.",
    _TORCHRUN,
)
SIGNALLED = _inference(
    "process.signalled",
    "The process crashed",
    "A signal ended it before it had any trouble with its peers.",
    "Get a backtrace from the core file, or run again with PYTHONFAULTHANDLER=1.",
    _TORCHRUN,
)
EXITED = _inference(
    "process.exited",
    "The process exited with an error",
    "It ended by itself with no message that a signature knows.",
    "Read the last lines of its output.",
    _TORCHRUN,
)
ASCEND_ERROR = _inference(
    "ascend.own_error",
    "A rank logged an error that is no timeout",
    "Its plog has errors, and none of them is about waiting for a peer.",
    "Start from the first quoted line; the later ones usually pass the same error upwards.",
    _FAULTDIAG,
)
SILENT_RANK = _inference(
    "job.silent_rank",
    "A rank never reached the collective",
    "The others waited, while this one logged no wait. It was stuck elsewhere, or had gone without a word.",
    "Read its last lines. Next time, take its stack while the job hangs, with `py-spy dump --pid PID`: data loading, "
    "storage and rank-dependent branches are the usual places.",
    _FAULTDIAG,
)
LATE_RANK = _inference(
    "job.late_rank",
    "A rank reached the collective too late",
    "It timed out more than a whole timeout after the others, so it began to wait when they had given up.",
    "Find what it was doing: compiling, loading data, saving a checkpoint. Raise HCCL_EXEC_TIMEOUT only if that delay "
    "is expected.",
    _FAULTDIAG,
)
LAGGING_RANK = _inference(
    "job.lagging_rank",
    "A rank is behind the others",
    "Its count of collectives is lower than that of the ranks that waited for it.",
    "Look for a branch that makes it skip a collective, and for errors of its device or adapter.",
    f"{_FAULTDIAG}; PyTorch's ProcessGroupNCCL counters",
)
MISMATCH = _inference(
    "job.collective_mismatch",
    "Ranks ran different collectives",
    "At the same position in one group, ranks called different operations, so none of them could finish.",
    "Make every rank of a group call the same collectives in the same order. Look for branches that depend on the "
    "rank or on the data.",
    _FAULTDIAG,
)
WAITS_ON_ITSELF = _inference(
    "ascend.waits_on_itself",
    "The wait chain ends at a rank that waits on itself",
    "The others wait for this rank, which waits for another of its own streams: work on its device did not finish.",
    "Read that device's logs in debug/device-N for a stuck or failed operator, and check `npu-smi info -t health`.",
    _FAULTDIAG,
)
