"""Writes the lock files of the toolkits: each package's version and hash, and no address. Needs uv.

After a change, correct the versions in the `Build`s to match; `make test-cuda-toolkits` compares them with the result.
"""

from __future__ import annotations

import asyncio
import subprocess
import sys
from pathlib import Path

import rattler
import tomllib

LOCKS = Path(__file__).resolve().parents[1] / "plugins/plugin_utils/_configure/tools/locks"
PYTHON = "3.12"
SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}

# PyPI's PyTorch expects the C++ runtime from the system, and an old or minimal one may lack it.
BARE_PYTHON = [f"python {PYTHON}.*", "libstdcxx", "libgomp"]
NUMPY = "numpy==2.2.6"  # the last for glibc 2.17
CONDA = {
    "python-x86_64": BARE_PYTHON,
    "python-aarch64": BARE_PYTHON,
    "cpu-x86_64": [f"python {PYTHON}.*", "pytorch 2.13.* cpu_generic*", "numpy"],
    "programs-x86_64": ["fio", "rdma-core"],
}
# The requirements, and the glibc to serve.
PYPI = {
    "cuda12-x86_64": (["torch==2.6.0", NUMPY], "2_17"),
    "cuda12.8-x86_64": (["torch==2.10.0", NUMPY], "2_28"),
    "cuda13-x86_64": (["torch==2.11.0", NUMPY], "2_28"),
    "cuda13-aarch64": (["torch==2.11.0", NUMPY], "2_28"),
    "cpu-aarch64": (["torch==2.9.1", NUMPY], "2_28"),
}
LEFT_OUT = {"triton"}  # It needs a compiler on the node.


async def conda_lock(specs: list[str], architecture: str) -> list[str]:
    system = {"__glibc": "2.17" if architecture == "x86_64" else "2.28", "__linux": "3.10", "__unix": "0"}
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[rattler.Subdir(SUBDIRS[architecture]), rattler.Subdir("noarch")],
        virtual_packages=[
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
            for name, version in system.items()
        ],
    )
    return sorted(f"{it.subdir}/{it.file_name} {(it.sha256 or b'').hex()}" for it in records)


def pypi_lock(requirements: list[str], architecture: str, glibc: str) -> list[str]:
    command = ["uv", "pip", "compile", "-", "--quiet", "--format=pylock.toml", "--only-binary=:all:"]
    command += [f"--python-version={PYTHON}", f"--python-platform={architecture}-manylinux_{glibc}"]
    solved = subprocess.run(command, input="\n".join(requirements), stdout=subprocess.PIPE, text=True, check=True)
    return [
        " ".join([f"{it['name']}=={it['version']}", *(f"--hash=sha256:{w['hashes']['sha256']}" for w in it["wheels"])])
        for it in tomllib.loads(solved.stdout)["packages"]
        if it["name"] not in LEFT_OUT
    ]


def write(name: str, lines: list[str]) -> None:
    (LOCKS / name).write_text("".join(f"{line}\n" for line in lines))
    print(f"{name}: {len(lines)} packages", file=sys.stderr)


if __name__ == "__main__":
    for name, specs in CONDA.items():
        write(f"{name}.conda.txt", asyncio.run(conda_lock(specs, name.partition("-")[2])))
    for name, (requirements, glibc) in PYPI.items():
        write(f"{name}.pypi.txt", pypi_lock(requirements, name.partition("-")[2], glibc))
