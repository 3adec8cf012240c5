"""Who else is using the node: Slurm, Kubernetes, and other runs of this collection."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._base import jobs
from .._base.host import Host
from .._base.paths import SESSIONS_FOLDER, SOAKS_DIR, STORAGE_NOTES_DIR
from .._base.text import find, to_int
from .lease import Lease, read_lease
from .processes import find_processes

# Slurm starts no job of others on a node with one of these in its state.
_OUT_OF_SERVICE = {"DOWN", "DRAIN", "FAIL", "MAINT", "MAINTENANCE", "RESERVED"}
# k3s and MicroK8s have theirs inside a program of another name.
KUBELETS = ("kubelet", "k3s", "k3s-server", "k3s-agent", "kubelite", "hyperkube")
SLURM_FOLDERS = ("/opt/slurm*/bin", "/opt/slurm/*/bin", "/cm/*/apps/slurm/current/bin")


@dataclass
class SlurmJob:
    id: str
    user: str
    name: str


@dataclass
class Slurm:
    node_name: str | None = None
    state: str | None = None  # such as IDLE+DRAIN
    jobs: list[SlurmJob] = field(default_factory=list)
    problem: str | None = None
    gres: str | None = None  # the generic resource as which Slurm hands out the accelerators
    cpu_count: int | None = None  # those that a job can have
    has_pyxis: bool = False  # the plugin with which srun starts containers

    @property
    def takes_jobs(self) -> bool:
        return not _OUT_OF_SERVICE.intersection(re.findall(r"[A-Z_]+", self.state or ""))


@dataclass
class Activity:
    slurm: Slurm | None = None  # None where slurmd does not run
    lease: Lease | None = None
    own_loads: list[str] = field(default_factory=list)  # the jobs, sessions and test folders that a run has open
    stored_soaks: list[str] = field(default_factory=list)  # those whose samples no report holds yet
    has_kubelet: bool = False


def probe(host: Host) -> Activity:
    daemons = find_processes(host, "slurmd", *KUBELETS)
    slurm = probe_slurm(host) if "slurmd" in daemons else None
    srun = host.which("srun", SLURM_FOLDERS)
    # srun lists its plugins' options. Without a controller to get its configuration from, it could only time out.
    if slurm and srun and not slurm.problem:
        slurm.has_pyxis = "--container-image" in host.run([srun, "--help"]).stdout
    loads = [*jobs.running(host), *host.list_dir(SESSIONS_FOLDER), *host.list_dir(STORAGE_NOTES_DIR)]
    soaks = [name[: -len(".json")] for name in of_runs(host.list_dir(SOAKS_DIR)) if name.endswith(".json")]
    return Activity(slurm, read_lease(host), of_runs(loads), soaks, has_kubelet=any(it in daemons for it in KUBELETS))


def of_runs(names: list[str]) -> list[str]:
    """Those with a run's id in them. Any other was named by a playbook that calls our modules itself."""
    return [name for name in names if re.fullmatch(r"([a-z]+-)*[0-9a-f]{12}-[\w.-]+", name)]


def probe_slurm(host: Host) -> Slurm:
    hostname = (host.read("/proc/sys/kernel/hostname") or "localhost").partition(".")[0]
    # Slurm's name for a node need not be its host name.
    scontrol, squeue = (host.which(tool, SLURM_FOLDERS) or tool for tool in ("scontrol", "squeue"))
    aliases = host.run([scontrol, "show", "aliases", hostname])
    name = (aliases.stdout.split() if aliases.ok else []) or [hostname]
    node, queue = host.run_all(
        [
            [scontrol, "--oneliner", "show", "node", name[0]],
            [squeue, "--all", "--noheader", f"--nodelist={name[0]}", "--format=%A|%u|%j"],
        ]
    )
    for result in (node, queue):
        if not result.ok:
            return Slurm(name[0], problem=result.reason)
    state = find(r"(?:^|\s)State=(\S+)", node.stdout)
    if state is None:
        return Slurm(name[0], problem=f"`{node.command}` printed no state")
    listed = [SlurmJob(*match) for match in re.findall(r"^(\d+)\|([^|\n]*)\|(.*)$", queue.stdout, re.MULTILINE)]
    if queue.stdout.strip() and not listed:
        return Slurm(name[0], problem=f"`{queue.command}` printed something other than jobs")
    gres = find(r"\sGres=(?:\S*,)?(gpu|dcu|npu):", node.stdout)
    cpus = find(r"\sCPU(?:Efctv|Tot)=(\d+)", node.stdout)  # the first, from 22.05 on, leaves out reserved cores
    return Slurm(name[0], state, listed, gres=gres, cpu_count=to_int(cpus))
