"""torchrun and Slurm."""

from __future__ import annotations

from ..signature import CLUE, FAULT, JOB, Signature

_SLURM = "Slurm's sacct and sbatch manuals"
_EXIT = r"\(exitcode: (?P<exit_code>-?\d+)\) local_rank: (?P<local_rank>\d+) \(pid: (?P<pid>\d+)\)"
_CANCELLED = (r"(?:JOB|STEP) (?P<job>\d+)",)

SIGNATURES = [
    Signature("torchrun.exit", CLUE, ["failed (exitcode: "], _EXIT),
    Signature(
        "torchrun.summary",
        CLUE,
        ["  host      : "],
        r"host +: (?P<host>[\w.-]+)",
        then=[
            r"rank +: (?P<rank>\d+) \(local_rank: (?P<local_rank>\d+)\)",
            r"exitcode +: (?P<exit_code>-?\d+) \(pid: (?P<pid>\d+)\)",
        ],
        within_lines=2,
    ),
    Signature(
        "torchrun.stopping",
        CLUE,
        [" closing signal SIG", "Unable to shutdown process"],
        r"process (?P<pid>\d+) ",
    ),
    Signature(
        "slurm.task_out_of_memory",
        CLUE,
        [": Out Of Memory"],
        r"srun: error: (?P<task_host>[\w.-]+): tasks? (?P<task>[\d,-]+): Out Of Memory",
    ),
    Signature(
        "slurm.out_of_memory",
        FAULT,
        ["oom-kill event(s) in", " oom_kill event"],
        fields=[r"(?:in step |StepId=)(?P<job>\d+)\.(?P<step>\w+)"],
        title="Host out of memory: the job's Slurm limit",
        meaning="The job step used more host memory than Slurm gave it, and the kernel killed a process, which itself "
        "reports nothing. This is not device memory.",
        remedy="Compare `sacct -j JOB -o ReqMem,MaxRSS,State`, then raise --mem or use less: fewer data loader "
        "workers, or no full checkpoint in every rank.",
        source=_SLURM,
    ),
    Signature(
        "slurm.time_limit",
        JOB,
        ["DUE TO TIME LIMIT"],
        fields=_CANCELLED,
        title="The job reached its Slurm time limit",
        meaning="Slurm ended the job. If it had stopped making progress earlier, it hung without a timeout.",
        remedy="Raise --time, or save checkpoints and resume.",
        source=_SLURM,
    ),
    Signature(
        "slurm.preempted",
        JOB,
        ["DUE TO PREEMPTION"],
        fields=_CANCELLED,
        title="The job was preempted",
        meaning="Slurm ended the job to make room for another.",
        remedy="Resume from a checkpoint, or use a partition or QOS that is not preempted.",
        source=_SLURM,
    ),
    Signature(
        "slurm.node_failure",
        JOB,
        ["DUE TO NODE FAILURE"],
        fields=_CANCELLED,
        title="Slurm lost a node of the job",
        meaning="A node stopped responding. The node in the quoted line is the one that wrote it, not the lost one.",
        remedy="`sinfo -R` and the slurmctld log name the node. Read its kernel and BMC logs.",
        source=_SLURM,
    ),
]
