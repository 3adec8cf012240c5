"""The script with which a node starts its ranks. Each node writes its own, so paths and HCA names may differ."""

from __future__ import annotations

import inspect
import json
import shlex

from ..._guard.guard import OWN_LOAD_VARIABLE
from ..._vendors.suite import Suite, Workload
from ..benchmark_tools import Mpirun
from ..team_python import python_command
from . import mpi, torch_ranks
from .options import MPIRUN, SETUP, TORCH, LaunchError, LaunchOptions
from .place import ContainerPlace, Place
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


def uses_mpirun(options: LaunchOptions, suite: Suite) -> bool:
    if options.is_group:
        return options.launcher == MPIRUN
    return suite.always_needs_mpirun and options.launcher != TORCH


def find_mpirun(place: Place, options: LaunchOptions, suite: Suite) -> Mpirun | None:
    return place.mpirun(suite.binaries[options.workload.collective], suite.folders)


def arguments(workload: Workload, options: LaunchOptions, suite: Suite) -> list[str]:
    is_one_process = not options.is_group and not suite.always_needs_mpirun
    return suite.arguments(workload, workload.device_count if is_one_process else 1)


def preamble(place: Place, libraries: list[str], open_files: int = _OPEN_FILES) -> list[str]:
    """Limits and folders, so that nothing depends on a home folder or on /tmp."""
    home, user = place.session.path(place.home), place.account.name
    first, last = (shlex.quote(":".join(folders)) for folders in (_library_paths(place), libraries))
    return [
        "ulimit -l unlimited 2>/dev/null",
        f'ulimit -S -n {max(open_files, _OPEN_FILES)} 2>/dev/null || ulimit -S -n "$(ulimit -H -n)"',
        *exports({"HOME": home, "TMPDIR": home, "USER": user, "LOGNAME": user, OWN_LOAD_VARIABLE: place.session.name}),
        # An empty entry would stand for the working folder.
        f'path=; for part in {first} "$LD_LIBRARY_PATH" {last}; do path=$path${{part:+:$part}}; done',
        'export LD_LIBRARY_PATH="${path#:}"',
    ]


def write_script(place: Place, options: LaunchOptions, suite: Suite, devices: list[str]) -> str:
    """Return the rank's command with its environment, for people. The script's arguments replace the benchmark's."""
    env = {**options.env, **suite.run_environment(options.workload)}
    if options.launcher == TORCH:
        libraries: list[str] = []
        lines, command, tools = _torch_lines(place, options, suite)
    else:
        binary = place.require(suite.binaries[options.workload.collective], suite.folders, suite.how_to_get)
        mpirun = find_mpirun(place, options, suite)
        if uses_mpirun(options, suite):
            mpi.usable(mpirun, place)
        if mpirun and options.uses_ipv6:
            mpi.require_ipv6(mpirun, place, options)
        libraries = [*(mpirun.libraries if mpirun else []), *place.folders(suite.library_folders)]
        tools = [binary, *([mpirun.path] if mpirun and uses_mpirun(options, suite) else [])]
        command = [binary, *arguments(options.workload, options, suite)]
        lines = [*_mpi_lines(place, options, suite, mpirun), *_benchmark_lines(place, options, command)]
    if options.uses_srun:
        lines = [*_slurm_conditions(place, devices), *lines]
    else:
        place.require_access([*tools, *devices, *_existing_library_paths(place)])
    # Private, since the site's settings may hold secrets.
    place.write_private(SCRIPT, [*preamble(place, libraries), shell_words(["unset", *_UNSET]), *exports(env), *lines])
    return shell_words([*(f"{name}={value}" for name, value in env.items()), *command])


def _library_paths(place: Place) -> list[str]:
    paths = place.host.library_paths
    return paths if isinstance(place, ContainerPlace) else [place.host.path(path) for path in paths]


def _existing_library_paths(place: Place) -> list[str]:
    """What is closed in an image cannot be told from what is absent."""
    return [] if isinstance(place, ContainerPlace) else list(filter(place.host.is_dir, place.host.library_paths))


def _slurm_conditions(place: Place, devices: list[str]) -> list[str]:
    """Slurm sets a task's groups and limits. Where they fall short, the rank must end before the benchmark starts."""
    if not place.account.is_switched_to:
        return []
    needs = {f"open {path}": f"[ -r {shlex.quote(path)} ] && [ -w {shlex.quote(path)} ]" for path in devices}
    # Root may lock memory beyond its limit, which a run over RDMA can therefore rely on.
    if any("/infiniband/" in device for device in devices):
        needs["lock unlimited memory"] = '[ "$(ulimit -l)" = unlimited ]'
    cannot = f"under Slurm, {place.account.name} cannot"
    return [f"{test} || {{ echo {shlex.quote(f'{cannot} {need}')} >&2; exit 126; }}" for need, test in needs.items()]


def _mpi_lines(place: Place, options: LaunchOptions, suite: Suite, mpirun: Mpirun | None) -> list[str]:
    lines = exports(mpi.rank_environment(mpirun, options))
    for name, candidates in suite.folder_variables.items():
        folders = place.folders(candidates)
        lines += exports({name: folders[0]} if folders and name not in options.env else {})
    if suite.log_file_variable:
        # The log stays on its node: from thousands of ranks it would drown the table.
        lines.append(f"export {suite.log_file_variable}={_log(place, '')}{_LOCAL_RANK}")
    else:
        lines.append(_first_log(place))
    return lines


def _first_log(place: Place) -> str:
    """The first log file tells the node's watch that the load begins."""
    return f"echo >{_log(place, 'begun')}"


def _log(place: Place, name: str) -> str:
    return shlex.quote(place.session.path(f"{place.home}/{LOG_PREFIX}{name}"))


def _benchmark_lines(place: Place, options: LaunchOptions, command: list[str]) -> list[str]:
    defaults, run = f"[ $# -gt 0 ] || set -- {shell_words(command[1:])}", f'{shlex.quote(command[0])} "$@"'
    if not options.is_led:
        return [defaults, f"exec {run}"]
    is_sampled = shell_words(["[", "!", "-e", place.session.path(WANTS_SAMPLE), "]"])
    # Were this shell to end first, the tether would let go of a benchmark that ignores the signal.
    return [defaults, "trap : TERM HUP", f"{run} || exit", f"{is_sampled} || echo {shlex.quote(UNSAMPLED)} >&2"]


def _torch_lines(place: Place, options: LaunchOptions, suite: Suite) -> tuple[list[str], list[str], list[str]]:
    """The script's lines, the command, and the files that it needs."""
    torch, on_cpu = options.torch, options.is_on_cpu
    in_image = isinstance(place, ContainerPlace)
    python, script = torch.python, torch.setup_script
    if script and not in_image:
        if not place.host.exists(script):
            raise LaunchError(f"the set-up script {script} does not exist", SETUP)
        script = place.host.path(script)
    # A bare name is left to the set-up script, which may put another Python first on the PATH.
    if not script or "/" in python:
        python = place.require(python)
    user = options.job_user
    log_start = place.session.path(f"{place.lend_folder(user) if user else place.home}/{LOG_PREFIX}")
    work = {
        **vars(options.workload),
        "duration_s": options.duration_s,
        "timeout_s": options.timeout_s,
        "node_rank": torch.node_rank,
        "node_count": torch.node_count,
        "head": [options.head.address if options.head else "127.0.0.1", options.port],
        "backend": "gloo" if on_cpu else suite.torch_backend,
        "device": "cpu" if on_cpu else suite.torch_device,
        "wants_sample": place.session.path(WANTS_SAMPLE),
        "imports": [suite.torch_extension] if suite.torch_extension and not on_cpu else [],
        "env": suite.run_environment(options.workload),
        "log_files": {suite.log_file_variable: log_start} if suite.log_file_variable else {},
    }
    command = [*python_command(python, script, user), json.dumps(work)]
    program = place.session.write("ranks.py", [inspect.getsource(torch_ranks)])
    # Unbuffered, C's streams too: a rank ends without flushing them.
    lines = exports({"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", "CUDA_CACHE_DISABLE": "1"})
    lines += ["unset TMPDIR"] if user else []  # Root's home in the session is closed to that user.
    tools = [path for path in (python, script) if path and path.startswith("/")]
    return [*lines, _first_log(place), f"exec {shell_words(command)} <{shlex.quote(program)}"], command, tools
