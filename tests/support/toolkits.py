"""Tiny toolkits, and the role `tools` in process: the real stages and scripts on simulated roots."""

import io
import json
import tarfile
import uuid
from dataclasses import asdict, dataclass

from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.paths import TOOLS_DIR
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.tools import building, choice, stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Node
from lab.simulator import assemble, build

from .engine import new_run, validate
from .settings import dispatch
from .shell import LocalShell

_STAND_IN = "/usr/libexec/packed/python"
# It passes the node's trial of a toolkit, and hands a benchmark to the simulated PyTorch of the root that it is in.
PYTHON = f"""#!/bin/sh
[ "$1" = - ] || exec echo started
root=$0
while [ -n "$root" ] && [ ! -e "$root{_STAND_IN}" ]; do root=${{root%/*}}; done
exec "$root{_STAND_IN}" "$@"
"""
_ROLE = (
    (stages.begin, "node_facts"),
    (stages.survey, "survey"),
    (stages.choose, None),
    (stages.build, "claim"),
    (stages.place, "place"),
    (stages.adopt, "adopt"),
    (stages.inspect_again, "node_facts"),
    (stages.install_packages, "internal_packages"),
    (stages.release, "internal_release"),
)


def entry(name, content=b"", **attributes):
    member = tarfile.TarInfo(name)
    member.mode, member.size = 0o755, len(content)
    for key, value in attributes.items():
        setattr(member, key, value)
    return member, content


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, type=kind, linkname=target)


def pack(path, *entries, mode="w:gz"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as tar:
        for member, content in entries:
            tar.addfile(member, io.BytesIO(content))
    return path


def site_archive(path, *more, python=PYTHON, mode="w:gz"):
    """A site's own packed environment. Its file `name` tells it from others."""
    return pack(path, entry("bin/python", python.encode()), entry("name", path.name.encode()), *more, mode=mode)


def as_if_built(cache, variant, architecture="x86_64", python=PYTHON):
    """Puts a tiny archive where a build would have left the real one."""
    wanted = choice.named(variant, architecture)
    manifest = {"identity": building.identity(wanted), **asdict(wanted), "programs": ["fio"]}
    files = (entry("toolkit.json", json.dumps(manifest).encode()), entry("bin/fio"))
    return site_archive(building.cached_path(wanted, cache), *files, python=python)


def make_bare(machine):
    """No benchmark, MPI or Python with PyTorch."""
    machine.missing_tools += [*assemble.COLLECTIVE_TESTS, "mpirun", "python3"]
    assemble.add_tool(machine, "python", "framework.python", _STAND_IN.rpartition("/")[0])


def bare_cluster(folder, nodes=1, profile="a800", faults=(), customize=None):
    def change(machine):
        make_bare(machine)
        machine.missing_tools += ["docker", "nvidia-ctk", "ofed_info", "mlxlink"]  # They only cost time here.
        if customize:
            customize(machine)

    return build(folder, nodes, profile, True, faults, change)


def tools_of(cluster, name="node001", folder=TOOLS_DIR):
    return cluster.roots[name] / folder.lstrip("/")


def placed_name(cluster, name="node001", folder=TOOLS_DIR):
    path = tools_of(cluster, name, folder) / "current/name"
    return path.read_text() if path.exists() else None


@dataclass
class Equipped:
    summary: str
    failed: list
    calls: list  # each `(node, step)`
    shown: list  # the lines of progress


def equip(cluster, check=False, shell=None, before_call=None, by_node=None, **variables):
    """cluster_tools.yml. The variables are named without `readiness_tools_`; `by_node` has whole names."""
    shared = {"cache_dir": cluster.directory / "cache", **variables}
    given = {f"readiness_tools_{name}": str(value) for name, value in shared.items()}
    nodes = {
        name: Node(name, validate({**given, "readiness_root": str(root), **(by_node or {}).get(name, {})}))
        for name, root in cluster.roots.items()
    }
    run, shell = new_run(nodes, check_mode=check), shell or LocalShell()
    run.id = uuid.uuid4().hex[:12]
    for stage, step in _ROLE:
        stage(run)
        dispatch(run, [step], before_call, shell)
    failed = stages.judge(run).values["failed_nodes"]
    return Equipped(run.summary.message, failed, run.state(list), shell.shown)
