"""The command lines that start one rank per device: Open MPI 4 and 5, and MPICH."""

from __future__ import annotations

import posixpath

from ..._base.process import MISSING
from ..._base.text import version_key
from ..benchmark_tools import MPICH, OPEN_MPI, Mpirun
from . import private_ssh
from .executor import Executor
from .options import LaunchError, LaunchOptions
from .session import exports


def transport_settings(options: LaunchOptions) -> dict[str, str]:
    """Settings that keep Open MPI, which only carries the set-up, off the rails and off interfaces such as docker0."""
    settings = {"pml": "ob1", "btl": "^openib", "coll_hcoll_enable": "0"}
    return {**settings, "btl_tcp_if_include": options.mpi_network} if options.mpi_network else settings


def rank_environment(mpirun: Mpirun | None, options: LaunchOptions) -> dict[str, str]:
    """The transport settings as variables, since not every rank has an mpirun, and MPICH's has no such flags."""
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


def usable(mpirun: Mpirun | None, executor: Executor) -> Mpirun:
    if mpirun is None:
        raise LaunchError(f"mpirun is not installed {executor.where}; install Open MPI 4 or 5", MISSING)
    if mpirun.flavour is None:
        raise LaunchError(f"{mpirun.path} is neither Open MPI nor MPICH, or cannot start", MISSING)
    return mpirun


def require_ipv6(mpirun: Mpirun, executor: Executor, options: LaunchOptions, starts_ranks: bool) -> None:
    """Refuse an MPI without IPv6, whose ranks would meet on some IPv4 network, such as a rail's, or wait for ever."""
    lack = None
    if mpirun.flavour == MPICH and starts_ranks:
        lack = "MPICH's launcher has no IPv6"  # Hydra opens only AF_INET sockets, and splits a host at a colon.
    elif mpirun.flavour == OPEN_MPI:
        info = [posixpath.join(posixpath.dirname(mpirun.path), "ompi_info"), "--parsable"]
        script = [*exports(mpirun.environment), 'LD_LIBRARY_PATH=$0${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$@"']
        said = executor.run(["sh", "-c", "\n".join(script), ":".join(mpirun.libraries), *info]).stdout
        lack = f"{mpirun.path} was built without --enable-ipv6" if "options:ipv6:no" in said.split() else None
    if lack:
        advice = (
            "use an Open MPI built with --enable-ipv6, or set readiness_launcher to torch, "
            "or name an IPv4 network in readiness_management_subnet"
        )
        raise LaunchError(f"the management address {options.address} is IPv6, but {lack}; {advice}", MISSING)


def mpirun_command(executor: Executor, mpirun: Mpirun, options: LaunchOptions) -> tuple[list[str], dict[str, str]]:
    """The words before the rank's command, and the launcher's own environment."""
    slots = options.workload.device_count
    names = private_ssh.host_names(options)
    lines = [f"{name}:{slots}" if mpirun.flavour == MPICH else f"{name} slots={slots}" for name in names]
    hostfile, ranks = executor.session.write("hostfile", lines), str(slots * len(names))
    ssh = (executor.require("ssh"), private_ssh.write_client_config(executor, options)) if options.members else None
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
            # Only the head has a key, and every connection stays open so that the daemons end with the session.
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
