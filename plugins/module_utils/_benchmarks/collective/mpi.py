"""The command lines that start one rank per device: Open MPI 4 and 5, MPICH, and Slurm's srun."""

from __future__ import annotations

import math
import posixpath

from ..._base.process import MISSING
from ..._base.text import version_key
from ..._guard.busy import SLURM_JOB_PREFIX
from ..benchmark_tools import MPICH, OPEN_MPI, Mpirun
from . import private_ssh
from .options import LaunchError, LaunchOptions
from .place import Place
from .session import exports

_SLURM_WAIT_S = 60
_ASKS_FOR_DEVICES = ("--gpus", "-G")  # a --gres of the site's comes later, and so wins anyway


def transport_settings(options: LaunchOptions) -> dict[str, str]:
    """Open MPI only carries the set-up. Keep it off the rails under test, and off interfaces such as docker0."""
    settings = {"pml": "ob1", "btl": "^openib", "coll_hcoll_enable": "0"}
    return {**settings, "btl_tcp_if_include": options.mpi_network} if options.mpi_network else settings


def rank_environment(mpirun: Mpirun | None, options: LaunchOptions) -> dict[str, str]:
    """The same for a rank, since srun and a lone process have no mpirun to pass it on, and MPICH has no such flags."""
    env = {f"OMPI_MCA_{name}": value for name, value in transport_settings(options).items()}
    env.update(mpirun.environment if mpirun else {})
    if options.mpi_network:
        # A btl_tcp_if_exclude in Open MPI's own file would clash with our interface, and nothing can unset it.
        # Of that file's usual lines, only the one that keeps UCX out matters to a benchmark.
        env.update(OMPI_MCA_mca_base_param_files="/dev/null", OMPI_MCA_osc="^ucx")
    if not options.is_group:
        env["OMPI_MCA_ess_singleton_isolated"] = "1"
    if mpirun and mpirun.flavour == MPICH:
        interface = options.mpi_network if options.mpi_network and "/" not in options.mpi_network else None
        env.update(UCX_TLS="tcp,self,sm", UCX_NET_DEVICES=interface or "all")
        env.update({"FI_TCP_IFACE": interface} if interface else {})
    return env


def usable(mpirun: Mpirun | None, place: Place) -> Mpirun:
    if mpirun is None:
        raise LaunchError(f"mpirun is not installed {place.name}; install Open MPI 4 or 5", MISSING)
    if mpirun.flavour is None:
        raise LaunchError(f"{mpirun.path} is neither Open MPI nor MPICH, or cannot start", MISSING)
    return mpirun


def require_ipv6(mpirun: Mpirun, place: Place, options: LaunchOptions) -> None:
    """Without it the ranks would look for each other on some IPv4 network, such as a rail's, or wait for ever."""
    lack = None
    if mpirun.flavour == MPICH and not options.uses_srun:
        lack = "MPICH's launcher has no IPv6"  # Hydra opens only AF_INET sockets, and splits a host at a colon.
    elif mpirun.flavour == OPEN_MPI:
        info = [posixpath.join(posixpath.dirname(mpirun.path), "ompi_info"), "--parsable"]
        script = [*exports(mpirun.environment), 'LD_LIBRARY_PATH=$0${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$@"']
        said = place.run(["sh", "-c", "\n".join(script), ":".join(mpirun.libraries), *info]).stdout
        lack = f"{mpirun.path} was built without --enable-ipv6" if "options:ipv6:no" in said.split() else None
    if lack:
        advice = (
            "use an Open MPI built with --enable-ipv6, or set readiness_launcher to torch, "
            "or name an IPv4 network in readiness_management_subnet"
        )
        raise LaunchError(f"the management address {options.address} is IPv6, but {lack}; {advice}", MISSING)


def mpirun_command(place: Place, mpirun: Mpirun, options: LaunchOptions) -> tuple[list[str], dict[str, str]]:
    """The words before the rank's command, and the launcher's own environment."""
    slots = options.workload.device_count
    names = private_ssh.host_names(options)
    lines = [f"{name}:{slots}" if mpirun.flavour == MPICH else f"{name} slots={slots}" for name in names]
    hostfile, ranks = place.session.write("hostfile", lines), str(slots * len(names))
    ssh = (place.require("ssh"), private_ssh.write_client_config(place, options)) if options.members else None
    if mpirun.flavour == OPEN_MPI:
        flags = _open_mpi_flags(mpirun, options, ssh)
        return [mpirun.path, "-np", ranks, "--hostfile", hostfile, *flags], mpirun.environment
    argv = [mpirun.path, "-n", ranks, "-f", hostfile]
    if ssh is None:
        return [*argv, "-launcher", "fork"], {}
    argv += ["-launcher", "ssh", "-launcher-exec", ssh[0], "-localhost", str(options.address)]
    return argv, {"HYDRA_LAUNCHER_EXTRA_ARGS": f"-F {ssh[1]}"}


def _open_mpi_flags(mpirun: Mpirun, options: LaunchOptions, ssh: tuple[str, str] | None) -> list[str]:
    is_5 = version_key(mpirun.version or "") >= (5,)
    flag, component = ("--prtemca", "ssh") if is_5 else ("--mca", "rsh")
    runtime = {}
    if ssh:
        runtime = {
            "plm": component,
            f"plm_{component}_agent": ssh[0],
            f"plm_{component}_args": f"-F {ssh[1]}",
            # Only the head has a key, and every connection stays open so that the lease reaches the daemons.
            f"plm_{component}_no_tree_spawn": "1",
            f"plm_{component}_num_concurrent": str(len(options.members) + 1),
        }
    if is_5 and options.uses_ipv6 and "," in (options.mpi_network or ""):
        # Its run-time takes no IPv6 subnet, and crashes on a second name (split_and_resolve in PRRTE's oob/tcp).
        runtime["oob_tcp_disable_ipv4_family"] = "1"
    elif options.mpi_network:
        runtime["prte_if_include" if is_5 else "oob_tcp_if_include"] = options.mpi_network
    # mpirun does not know where a rank's GPU is. NCCL does, but only narrows the CPUs that it inherits.
    argv = ["--leave-session-attached", "--map-by", "slot", "--bind-to", "none"]
    argv += [word for setting in transport_settings(options).items() for word in ("--mca", *setting)]
    return argv + [word for setting in runtime.items() for word in (flag, *setting)]


def srun_command(srun: str, options: LaunchOptions) -> list[str]:
    slurm, nodes, slots = options.slurm, len(options.members), options.workload.device_count
    values: dict[str, object] = {
        "job-name": f"{SLURM_JOB_PREFIX}-{options.session}",
        "nodelist": ",".join(str(member.slurm_name) for member in options.members),
        "nodes": nodes,
        "ntasks": nodes * slots,
        "ntasks-per-node": slots,
        "mpi": slurm.mpi,
        "time": math.ceil(options.timeout_s / 60),
        "kill-on-bad-exit": 1,
        "chdir": "/",
        "cpu-bind": "none",
    }
    if options.slurm_job_id:
        allocation = [f"--jobid={options.slurm_job_id}", "--overlap"]
    else:
        allocation = ["--exclusive", "--mem=0", f"--immediate={_SLURM_WAIT_S}"]
        values.update(partition=slurm.partition, reservation=slurm.reservation)
        # An exclusive job holds the whole node, but its step gets only the CPUs and accelerators that were asked for.
        values["cpus-per-task"] = slurm.cpus_per_task
        if slurm.gres and not any(word.startswith(_ASKS_FOR_DEVICES) for word in slurm.arguments or []):
            values["gres"] = f"{slurm.gres}:{slots}"
    flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
    return [srun, *flags, *allocation, *(slurm.arguments or [])]
