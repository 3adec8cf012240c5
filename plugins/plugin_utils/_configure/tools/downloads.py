"""Installs the locked packages of a toolkit into a folder on the controller, for any architecture. None is run."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from ....module_utils._base.text import version_key
from ..._base.errors import UserError
from ..._model.toolkit_builds import Build
from .conda_settings import CHANNEL, read_settings

PYTHON = "3.12"
_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_REQUEST_S = 1800
_PIP_S = 6 * 3600


def require_builders() -> None:
    """Only a controller that builds needs them."""
    missing = [package for module, package in (("rattler", "py-rattler"), ("pip", "pip")) if not find_spec(module)]
    if missing:
        raise UserError(f"A toolkit is built with {' and '.join(missing)}: install requirements.txt beside Ansible.")


def install_conda(lock: Path, build: Build, folder: Path, final_folder: str, scratch: Path) -> None:
    """A few libraries have a path compiled in. They get `final_folder`, which on a node only root can write to."""
    import rattler  # It starts threads, so Ansible's main process, which forks, must not load it.

    settings = read_settings()
    base = rattler.Channel(settings.channel).base_url.rstrip("/")
    records = []
    for path, sha256 in map(str.split, lock.read_text(encoding="ascii").splitlines()):
        subdir, file_name = path.split("/")
        name, version, build_string = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        package = rattler.PackageRecord(
            name, version, rattler.BuildString(build_string), 0, subdir, sha256=bytes.fromhex(sha256)
        )
        records.append(rattler.RepoDataRecord(package, file_name, f"{base}/{path}", base))
    config = ['tls-root-certs = "system"']
    config += [f"proxy-config.{it} = {json.dumps(settings.proxy)}" for it in ("http", "https") if settings.proxy]
    os.environ.update({"SSL_CERT_FILE": settings.certificates} if settings.certificates else {})
    try:
        installing = rattler.install(
            records,
            folder,
            cache_dir=scratch / "conda",
            platform=rattler.Subdir(_SUBDIRS[build.architecture]),
            execute_link_scripts=False,
            show_progress=False,
            client=rattler.Client.from_config(rattler.Config.from_toml("\n".join(config)), timeout=_REQUEST_S),
            alternative_target_prefix=final_folder,
        )
        asyncio.run(installing)
    except Exception as error:  # Its exceptions share no base.
        said = " ".join(str(error).replace(base, CHANNEL).split())  # A mirror's address may hold a token.
        advice = "Set a mirror in .condarc or CONDA_CHANNEL_ALIAS, or a proxy in HTTPS_PROXY"
        raise UserError(f"{CHANNEL} did not deliver: {said[:400]}. {advice}") from None


def install_wheels(lock: Path, build: Build, folder: Path, scratch: Path) -> None:
    tags = [f"manylinux_2_{minor}" for minor in range(version_key(build.glibc)[1], 4, -1)] + ["manylinux2014"]
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-input", "--no-user", "--no-cache-dir"]
    command += ["--no-deps", "--no-compile", "--require-hashes", "--only-binary=:all:", "--requirement", str(lock)]
    command += ["--target", str(folder / f"lib/python{PYTHON}/site-packages"), f"--python-version={PYTHON}"]
    command += ["--ignore-requires-python"]  # Older pips hold it against the controller's Python.
    command += [f"--platform={tag}_{build.architecture}" for tag in tags]
    # A user's constraints are for that user's own work, and /tmp may be too small.
    env = {**os.environ, "TMPDIR": str(scratch), "PIP_CONSTRAINT": os.devnull, "PIP_REQUIRE_VIRTUALENV": "0"}
    try:
        done = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_PIP_S
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"pip did not finish within {_PIP_S} s") from None
    if done.returncode:
        advice = "Set a mirror in pip.conf or PIP_INDEX_URL, or a proxy in HTTPS_PROXY"
        said = " ".join(done.stderr[max(done.stderr.find("ERROR:"), 0) :].split())
        raise UserError(f"pip failed: {said[:500]}. {advice}")
