"""The script with which a node starts its ranks. Each node writes its own, so paths and HCA names may differ."""

from __future__ import annotations

import shlex

from ..._guard.guard import OWN_LOAD_VARIABLE
from .executor import ContainerExecutor, Executor
from .session import exports, shell_words

SCRIPT = "rank"
LOG_PREFIX = "log."
# A file that exists while the node's watch still needs a sample, and the line with which a rank tells the head so.
WANTS_SAMPLE = "wants_sample"
UNSAMPLED = "gpu_cluster_readiness: no sample under load yet"

_OPEN_FILES = 65536
# Left in root's profile or in an image, these would split the run, put all ranks on one GPU or change the exit status.
_UNSET = ("NCCL_TESTS_SPLIT_MASK", "NCCL_TESTS_SPLIT", "NCCL_TESTS_DEVICE", "NCCL_TESTS_MIN_BW")
_LOCAL_RANK = "${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-${SLURM_LOCALID:-0}}}"


def preamble(executor: Executor, libraries: list[str], open_files: int = _OPEN_FILES) -> list[str]:
    """Lines that set limits and folders, so that nothing depends on a home folder or on /tmp."""
    home, user = executor.session.path(executor.home), executor.account.name
    in_image = isinstance(executor, ContainerExecutor)
    named = [path if in_image else executor.host.path(path) for path in executor.host.library_paths]
    first, last = (shlex.quote(":".join(folders)) for folders in (named, libraries))
    return [
        "ulimit -l unlimited 2>/dev/null",
        f'ulimit -S -n {max(open_files, _OPEN_FILES)} 2>/dev/null || ulimit -S -n "$(ulimit -H -n)"',
        *exports(
            {"HOME": home, "TMPDIR": home, "USER": user, "LOGNAME": user, OWN_LOAD_VARIABLE: executor.session.name}
        ),
        # An empty entry would stand for the working folder.
        f'path=; for part in {first} "$LD_LIBRARY_PATH" {last}; do path=$path${{part:+:$part}}; done',
        'export LD_LIBRARY_PATH="${path#:}"',
    ]


def write_script(executor: Executor, libraries: list[str], env: dict[str, str], lines: list[str]) -> None:
    # Private, since the site's settings may hold secrets.
    executor.write_private(
        SCRIPT, [*preamble(executor, libraries), shell_words(["unset", *_UNSET]), *exports(env), *lines]
    )


def log_line(executor: Executor, variable: str | None) -> str:
    """The line that makes a rank log to a file, or else makes an empty one: the first tells the watch of the load.

    The log stays on its node, since from thousands of ranks it would drown the table.
    """
    start = executor.session.path(f"{executor.home}/{LOG_PREFIX}")
    return (
        f"export {variable}={shlex.quote(start)}{_LOCAL_RANK}" if variable else f"echo >{shlex.quote(start + 'begun')}"
    )


def benchmark_lines(executor: Executor, command: list[str], is_led: bool) -> list[str]:
    """Lines that run `command`, with the script's arguments in place of its own if there are any."""
    defaults, run = f"[ $# -gt 0 ] || set -- {shell_words(command[1:])}", f'{shlex.quote(command[0])} "$@"'
    if not is_led:
        return [defaults, f"exec {run}"]
    is_sampled = shell_words(["[", "!", "-e", executor.session.path(WANTS_SAMPLE), "]"])
    # Were this shell to end first, nothing would end a benchmark that ignores the signal.
    return [defaults, "trap : TERM HUP", f"{run} || exit", f"{is_sampled} || echo {shlex.quote(UNSAMPLED)} >&2"]
