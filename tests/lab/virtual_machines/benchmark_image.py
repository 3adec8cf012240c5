"""A small image with Open MPI, OpenSSH, perftest and an all_reduce_perf, put together from the lab's root tree.

It is as unhelpful as real ones can be: its entry point leaves a mark, root is locked, it trusts a key of its own, its
sshd configuration is broken, and its MPI works only with the image's environment.
"""

import hashlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path

from ..root_tree import root_tree

NAME = "lab/nccl-tests:1"
ENTRY_POINT_MARK = "/entry-point-ran"

_PROGRAMS = (
    *(f"/usr/bin/{name}" for name in ("dash", "sleep", "ssh", "ssh-keygen", "orterun", "orted", "python3.11")),
    *("/usr/sbin/sshd", "/usr/bin/ib_write_bw", "/usr/bin/taskset"),
)
_MPI = ("usr/lib/*/openmpi/lib/openmpi3/*.so", "usr/lib/*/pmix2/lib/pmix/*.so", "usr/lib/*/libmpi.so.40")
# Transports and file systems that this run does not use, and which would double the size.
_UNUSED = re.compile(r"mca_(mtl|osc|io|fs|fcoll|sharedfp|spml|sshmem|atomic)_|_(ucx|uct|ofi|openib|usnic)\.so")
_DATA = (
    "usr/share/openmpi",
    "etc/openmpi",
    "usr/lib/python3.11",
    "etc/passwd",
    "etc/group",
    "etc/libibverbs.d/rxe.driver",
)
_LINKS = {
    **{name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")},
    "usr/bin/sh": "dash",
    "usr/bin/bash": "dash",
    "usr/bin/python3": "python3.11",
    "usr/bin/mpirun": "orterun",
}
_FILES = {
    "entry": f"#!/bin/sh\n: > {ENTRY_POINT_MARK}\nexec /usr/sbin/sshd -D\n",
    "etc/shadow": "root:!:19000:0:99999:7:::\n",
    "etc/ssh/sshd_config": "NoSuchOption yes\n",
    "etc/ssh/ssh_config": "NoSuchOption yes\n",
    "opt/nccl_tests/build/all_reduce_perf": '#!/bin/sh\nexec "$REAL_BENCHMARK" "$@"\n',
    "opt/benchmark.py": Path(__file__).parents[1].joinpath("mpi_all_reduce.py").read_text(),
}


def archive(trusted_key):
    """The image as `docker save` writes it."""
    layer = _layer({**_FILES, "root/.ssh/authorized_keys": trusted_key})
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/entry"], "Env": ["PATH=/usr/sbin:/usr/bin", "REAL_BENCHMARK=/opt/benchmark.py"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [NAME], "Layers": ["layer.tar"]}]
    saved = io.BytesIO()
    with tarfile.open(fileobj=saved, mode="w") as tar:
        for name, content in {"config.json": config, "manifest.json": manifest}.items():
            _add(tar, name, json.dumps(content).encode())
        _add(tar, "layer.tar", layer)
    return saved.getvalue()


def _layer(files):
    tree = root_tree()
    plugins = [f"/{path.relative_to(tree)}" for pattern in _MPI for path in tree.glob(pattern)]
    plugins += [f"/{path.relative_to(tree)}" for path in tree.glob("usr/lib/python3.11/lib-dynload/_ctypes.*")]
    plugins += [f"/{path.relative_to(tree)}" for path in tree.glob("usr/lib/*/libibverbs/librxe-*.so")]
    code = [*_PROGRAMS, *(path for path in plugins if not _UNUSED.search(path))]
    listing = subprocess.run(["chroot", tree, "ldd", *code], capture_output=True, text=True, check=False).stdout
    needed = sorted({*code, *re.findall(r"(/\S+) \(0x", listing)})
    # Links in the tree may be absolute, so they are followed inside it.
    real = subprocess.check_output(["chroot", tree, "realpath", *needed], text=True).split()
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        # Docker refuses a layer that names a path twice, and /lib is /usr/lib.
        sources = {"usr" + path.removeprefix("/usr"): source for path, source in zip(needed, real, strict=True)}
        for path, source in sources.items():
            if not path.startswith(_DATA):
                _add(tar, path, (tree / source[1:]).read_bytes())
        for path in _DATA:
            tar.add(tree / path, path, filter=lambda entry: None if "config-3" in entry.name else entry)
        for path, target in _LINKS.items():
            link = tarfile.TarInfo(path)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        for path, text in files.items():
            _add(tar, path, text.encode())
    return layer.getvalue()


def _add(tar, name, content):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(content), 0o755
    tar.addfile(entry, io.BytesIO(content))
