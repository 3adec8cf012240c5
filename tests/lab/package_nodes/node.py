"""An overlay of a root tree, with mounts, processes and a network of its own. It boots nothing."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import ansible
from support.runs import PROJECT

STORE = "/mnt/store"  # shared by all nodes of a test run
_COLLECTION = "ansible_collections/gpu_cluster/readiness"
_MODULE = f"{_COLLECTION.replace('/', '.')}.plugins.modules.internal_packages"
_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "LC_ALL": "C",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONDONTWRITEBYTECODE": "1",
}
_START = f"""
set -e
mount -t overlay -o "lowerdir=$lower,upperdir=upper,workdir=work" overlay root
cd root
for folder in dev mnt run; do mount -t tmpfs -o mode=755 tmpfs $folder; done
for device in null zero random urandom; do touch dev/$device; mount --bind /dev/$device dev/$device; done
ln -s /proc/self/fd dev/fd
mount -t proc -o ro proc proc
mkdir -p .{STORE} mnt/python/ansible mnt/python/{_COLLECTION}/plugins
mount --bind "$store" .{STORE}
mount --bind -o ro "$ansible" mnt/python/ansible
mount --bind -o ro "$plugins" mnt/python/{_COLLECTION}/plugins
cp "$first" mnt/first_process.py
hostname localhost
exec chroot . python3 mnt/first_process.py
"""
_ANCESTORS = """
ancestors() { [ "$1" = 0 ] || { ancestors $(sed -n 's/^PPid:\t//p' /proc/$1/status); echo $1; }; }
"""
# Scripts for `when` and `before`. The oldest process goes first, so that none can react to the death of its child.
KILL_THE_RUN = f"{_ANCESTORS} kill -KILL $(ancestors $$)"
KILL_THE_MANAGER = f"{_ANCESTORS} kill -KILL $(ancestors $$ | tail -n +2)"
KILL_THE_MODULE = f"{_ANCESTORS} kill -KILL $(ancestors $$ | head -n 1)"


def why_unavailable():
    if os.geteuid() or not shutil.which("mmdebstrap"):
        return "the package nodes need root and mmdebstrap"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "the package nodes need namespaces, which this machine or container denies"
    return None


class PackageNode:
    def __init__(self, layers, folder, store):
        """`layers` are read-only trees, the topmost first."""
        self.layers, self.store, self._folder = list(layers), store, folder
        self._start()

    def _start(self):
        for name in ("upper", "work", "root"):
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        places = {
            "lower": ":".join(map(str, self.layers)),
            "store": self.store,
            "ansible": Path(ansible.__file__).parent,
            "plugins": PROJECT / "plugins",
            "first": Path(__file__).with_name("first_process.py"),
        }
        self._keeper = subprocess.Popen(
            ["unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "sh", "-c", _START],
            cwd=self._folder,
            env={**_ENVIRONMENT, **places},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._keeper.stdout.readline() == b"up\n", "the node did not start"
        first = subprocess.check_output(["pgrep", "--parent", str(self._keeper.pid)], text=True).strip()
        self._root = Path(f"/proc/{first}/root")
        self._inside = ["nsenter", f"--target={first}", "--mount", "--net", "--uts", "--ipc", "--pid", "--root", "--wd"]

    def stop(self):
        self._keeper.communicate()

    def mark(self):
        """Restart, with all files as a further layer: `written` and `changed` count from here."""
        self.stop()
        self.layers.insert(0, (self._folder / "upper").rename(self._folder / f"layer{len(self.layers)}"))
        self._start()

    def written(self):
        """Every file, and every folder that is new, even if it was only opened for writing."""
        upper = self._folder / "upper"
        paths = (path.relative_to(upper) for path in upper.rglob("*"))
        return {f"/{path}" for path in paths if not _content(upper / path) == self._marked(path) == "folder"}

    def changed(self):
        return {path for path in self.written() if _content(self._folder / f"upper{path}") != self._marked(path[1:])}

    def _marked(self, path):
        return next((_content(layer / path) for layer in self.layers if os.path.lexists(layer / path)), None)

    def path(self, path):
        return self._root / path.lstrip("/")

    def write(self, path, text, mode=0o644):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)
        self.path(path).chmod(mode)

    def start(self, *argv):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*self._inside, *argv], env=_ENVIRONMENT, text=True, **pipes)

    def sh(self, script):
        process = self.start("sh", "-ec", script)
        said, complaint = process.communicate()
        assert process.returncode == 0, f"{script}\n{said}{complaint}"
        return said

    def module(self, check=False, **arguments):
        """The result of `internal_packages`, or None if it was killed."""
        python = ["python3", "-E", "-X", f"pycache_prefix={STORE}/compiled"]
        process = self.start("env", "--chdir=/mnt/python", *python, "-m", _MODULE)
        arguments = {"lock_timeout_s": 0, "_ansible_check_mode": check, **arguments}
        said, complaint = process.communicate(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}))
        assert not complaint, complaint
        return {key: value for key, value in json.loads(said).items() if key != "invocation"} if said else None

    def when(self, package, step, script):
        """Run `script` once, from a made-up package's own `preinst`, `postinst`, `prerm` or `postrm`."""
        self.write(f"/run/steps/{package}.{step}", f"rm $0\n{script}\n")

    def before(self, tool, word, script):
        """Run `script` once, just before `tool` is started with `word` among its arguments."""
        once = f'case " $* " in *" {word} "*) rm $0\n{script}\n;; esac'
        self.write(f"/usr/local/sbin/{tool}", f'#!/bin/sh\n{once}\nexec /usr/bin/{tool} "$@"\n', 0o755)


def _content(path):
    if path.is_symlink():
        return os.readlink(path)
    if path.is_char_device():  # overlayfs's mark for a deleted file
        return None
    return "folder" if path.is_dir() else path.is_file() and path.read_bytes()
