"""What srun needs to start the ranks in an image, through NVIDIA's Slurm plugin pyxis and its runtime enroot.

The container exists only inside the job. So nothing can be looked up in it beforehand, and each rank does that itself.
"""

from __future__ import annotations

import os
import shlex

from ..._base.host import Host
from ..._vendors.suite import Suite
from ..benchmark_tools import MPI_FOLDERS
from . import image
from .executor import Executor, search_script
from .options import SETUP, Container, LaunchError
from .session import TETHER_PIPES

# For enroot to fetch and unpack the image, which it does anew in every run.
IMPORT_S = 900

_SQUASHFS_MAGIC = b"hsqs"
_DOCKER_HUB = ("docker.io", "index.docker.io")
_VOLUME = "--volume="


class EnrootExecutor(Executor):
    """Runs srun on the node, for an account that has no home in which enroot could keep an image."""

    def make_home(self) -> None:
        super().make_home()
        self.session.make_scratch(self.home)
        if self.account.is_switched_to:
            os.chown(_scratch(self), self.account.uid, self.account.gid)
            # Root may have to try next, and in enroot's user namespace it has no power over another account's files.
            for pipe in map(self.session.path, TETHER_PIPES):
                os.chown(pipe, -1, 0)
                os.chmod(pipe, 0o660)


def _scratch(executor: Executor) -> str:
    return executor.host.path(f"{executor.session.scratch}/{executor.home}")


def enroot_environment(executor: Executor) -> dict[str, str]:
    """pyxis keeps ENROOT_*_PATH from a job. These are their defaults, so the site's enroot.conf still wins."""
    home, scratch = executor.session.path(executor.home), _scratch(executor)
    return {
        "XDG_CACHE_HOME": f"{scratch}/cache",
        "XDG_DATA_HOME": f"{scratch}/data",
        "TMPDIR": scratch,
        "XDG_CONFIG_HOME": f"{home}/config",
        "XDG_RUNTIME_DIR": home,
        "ENROOT_ALLOW_SUPERUSER": "n",
    }


def verify(host: Host, container: Container) -> str | None:
    """Refuse a file that enroot could not unpack. Returns its checksum, which is all that can identify the image."""
    if not container.archive:
        return None
    with open(host.path(container.archive), "rb") as file:
        if file.read(len(_SQUASHFS_MAGIC)) != _SQUASHFS_MAGIC:
            raise LaunchError(f"{container.archive} is not a squashfs file; make one with `enroot import`", SETUP)
    image.verify_file(host, container.archive, container.checksum)
    return container.checksum and container.checksum.lower()


def enroot_name(name: str) -> str:
    """Docker's name of an image as every enroot takes it: `#` after the registry, and a digest as the tag."""
    if "#" in name:
        return name
    name, _, digest = name.partition("@")
    registry, slash, path = name.partition("/")
    if not (slash and (registry == "localhost" or "." in registry or ":" in registry)):
        registry, path = _DOCKER_HUB[0], name
    path = f"{path.partition(':')[0]}:{digest}" if digest else path
    return path if registry in _DOCKER_HUB else f"{registry}#{path}"


def srun_flags(executor: Executor, container: Container, suite: Suite) -> list[str]:
    """The container has no name, so pyxis removes it when the step ends."""
    host = executor.host
    # Slurm looks for TMPDIR in the container too, and complains before any real error if it is not there.
    own = [f"{folder}:{folder}" for folder in (executor.session.path(), _scratch(executor))]
    source = host.path(container.archive) if container.archive else enroot_name(container.image or "")
    driver = [word[len(_VOLUME) :] for word in suite.container_arguments(host) if word.startswith(_VOLUME)]
    return [
        f"--container-image={source}",
        f"--container-mounts={','.join(own + driver)}",
        "--container-workdir=/",
        "--no-container-mount-home",
        "--no-container-remap-root",
        "--no-container-entrypoint",
    ]


def finding_lines(host: Host, suite: Suite, binary: str) -> list[str]:
    """Lines that put the image's `binary` on a rank's PATH, and its MPI and libraries where the loader looks."""
    missing = shlex.quote(f"{binary} is not installed in the image; {suite.how_to_get}")
    lines = [
        f"program=$(set -- {shlex.quote(binary)}; {search_script(host, suite.folders)})",
        f'[ -n "$program" ] || {{ echo {missing} >&2; exit 127; }}',
        'PATH="${program%/*}:$PATH"',
        f"mpi=$(set -- mpirun; {search_script(host, MPI_FOLDERS)}); mpi=${{mpi%/*/*}}",
        'case $mpi in /usr) mpi= ;; */hpcx*/ompi) export OPAL_PREFIX="$mpi" ;; esac',
        f'for folder in ${{mpi:+"$mpi/lib" "$mpi/lib64"}} {" ".join(suite.library_folders)}; do',
        '    [ -d "$folder" ] && LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder',
        "done",
    ]
    first_of = '[ -n "${0}" ] || for folder in {1}; do [ -d "$folder" ] && export {0}="$folder" && break; done'.format
    return lines + [first_of(name, " ".join(folders)) for name, folders in suite.folder_variables.items()]
