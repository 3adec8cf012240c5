"""srun, with the plugin pyxis if the node has the quirk `pyxis`. It runs the rank's command once on each node.

The plugin follows args.c and pyxis_slurmstepd.c of pyxis 0.24, and enroot.in and the hooks of enroot 4.1 without an
enroot.conf. A squashfs file holds its magic number and an image's name. The registry is that of `containers`.
"""

import os
import re
import subprocess

from ..launch import DESCRIBE, play
from ..standin import Refusal, parse_options
from .containers import path_in

SQUASHFS = "hsqs"
_FLAGS = "--help --exclusive --overlap"
_VALUED = (
    "--job-name --nodelist --nodes --ntasks --ntasks-per-node --cpus-per-task --mem --gres --gpus-per-node --mpi "
    "--time --immediate --kill-on-bad-exit --chdir --cpu-bind --jobid --partition --reservation --account"
)
_PYXIS_FLAGS = " ".join(
    f"--{no}container-{name}" for name in ("mount-home", "remap-root", "entrypoint") for no in ("", "no-")
)
_PYXIS_VALUED = "--container-image --container-mounts --container-workdir --container-name --container-env"
# The one form that every release of enroot takes for a registry other than Docker Hub.
_IN_REGISTRY = re.compile(r"(registry\.example)#([a-z0-9/._-]+(?::[\w.:-]+)?)")


def main(node, name, args):
    flags, valued = _FLAGS, _VALUED
    if "pyxis" in node.machine.quirks:
        flags, valued = f"{flags} {_PYXIS_FLAGS}", f"{valued} {_PYXIS_VALUED}"
    options, command = parse_options(args, flags, valued, _unrecognized, stop_at_operand=True)
    if "--help" in options:
        lines = [*flags.split(), *(f"{option}=VALUE" for option in valued.split())]
        return print("Usage: srun [OPTIONS(0)... [executable(0) [args(0)...]]]", *lines, sep="\n      ")
    peers, tasks = [node.peer(host) for host in options["--nodelist"].split(",")], int(options["--ntasks-per-node"])
    if None in peers or (int(options["--nodes"]), int(options["--ntasks"])) != (len(peers), len(peers) * tasks):
        raise Refusal("srun: error: Unable to allocate resources: Requested node configuration is not available")
    return play([(peer, _run_task(node, peer, options, command), tasks) for peer in peers])


def _unrecognized(word):
    return Refusal(f"srun: unrecognized option '{word}'\nTry \"srun --help\" for more information", 255)


def _run_task(head, node, options, command):
    def there(text):
        """On real nodes a path means the same everywhere; here each node's begins with its own root."""
        return text.replace(head.root, node.root)

    env = {**{name: there(value) for name, value in os.environ.items()}, DESCRIBE: "1", "SLURM_LOCALID": "0"}
    command = list(map(there, command))
    if "--container-image" in options:
        given = {name: there(value) if isinstance(value, str) else value for name, value in options.items()}
        env["PATH"] = path_in(node, _start_container(node, given, env, command))
    return subprocess.run(command, env=env, capture_output=True, text=True, start_new_session=True, check=False)


def _failure(text):
    return Refusal(f"slurmstepd: error: pyxis: {text}\nslurmstepd: error: pyxis: couldn't start container")


def _start_container(node, options, env, command):
    """Returns the image's name."""
    if not os.path.isdir(env.get("XDG_RUNTIME_DIR", "")):
        raise _failure("mkdir: cannot create directory '/run/enroot': Permission denied")
    data = env.get("XDG_DATA_HOME", f"{env['HOME']}/.local/share")
    if data.startswith(f"{node.root}/run/"):
        raise _failure("FATAL ERROR: write_file: failed to create file, because No space left on device")
    os.makedirs(f"{data}/enroot", exist_ok=True)
    mounts = [mount.split(":") for mount in options.get("--container-mounts", "").split(",") if mount]
    for source, *_rest in mounts:
        if not os.path.exists(source):
            raise _failure(f"--container-mounts: source path does not exist: {source}")
    for path in (word for word in command if word.startswith(node.root)):
        if not any(mount[:2] in ([mount[0]], [mount[0]] * 2) and path.startswith(mount[0]) for mount in mounts):
            raise Refusal(f"/bin/sh: 0: cannot open {path}: No such file", 2)
    _grant_gpus(node, env)
    return _import(options["--container-image"])


def _grant_gpus(node, env):
    """98-nvidia.sh, for an image that sets neither variable."""
    is_granted = env.get("NVIDIA_VISIBLE_DEVICES") == "all" and "compute" in env.get("NVIDIA_DRIVER_CAPABILITIES", "")
    if node.exists("/usr/bin/nvidia-smi") and not is_granted:
        raise Refusal("Test CUDA failure: 'CUDA driver version is insufficient for CUDA runtime version'", 2)
    if "NVIDIA_VISIBLE_DEVICES" in env and not node.exists("/usr/bin/nvidia-ctk"):
        raise _failure("[ERROR] Command not found: nvidia-container-cli")


def _import(image):
    if image.startswith((".", "/")):
        with open(image, encoding="utf-8") as file:
            return file.read().removeprefix(SQUASHFS)
    named = _IN_REGISTRY.fullmatch(image)
    if not named:
        raise _failure(f"failed to import docker image: {image}")
    return "/".join(named.groups())
