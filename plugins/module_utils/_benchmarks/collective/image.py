"""Gets a container image onto the node: from a registry, an archive, or a URL with a checksum."""

from __future__ import annotations

import contextlib
import hashlib
import http.client
import os
import tempfile
import time
from typing import IO, Iterator

from ..._base.host import Host
from ..._base.process import MISSING
from ..._probes.container_engine import DOCKER, engine
from ..._probes.processes import find_processes
from .options import SETUP, Container, LaunchError, require_ok

LOAD_S = 3600

# On disk rather than in /run, which is memory.
_DOWNLOAD_FOLDER = "/var/lib/gpu_cluster_readiness"
_CHUNK_BYTES = 1 << 20


def ensure(host: Host, container: Container) -> str:
    """Return the image's id. An image that the engine has under that name already is used as it is."""
    if container.is_squashfs:
        raise LaunchError(f"only pyxis can run {container.archive}; Docker and Podman need a `save` archive", SETUP)
    if not host.which(engine(host)):
        raise LaunchError("neither docker nor podman is installed", MISSING)
    # Asking a stopped daemon would start it through its socket unit.
    if engine(host) == DOCKER and not find_processes(host, "dockerd"):
        raise LaunchError("the Docker daemon is not running", SETUP)
    name = container.engine_name
    image_id = _image_id(host, name)
    if image_id:
        return image_id
    if container.url:
        with _downloaded(host, container.url, container.checksum) as archive:
            _docker(host, "load", "--input", archive)
    elif container.archive:
        verify_file(host, container.archive, container.checksum)
        _docker(host, "load", "--input", host.path(container.archive))
    else:
        _docker(host, "pull", "--quiet", name)
    image_id = _image_id(host, name)
    if not image_id:
        raise LaunchError(f"the archive holds no image named {name}", SETUP)
    return image_id


def verify_file(host: Host, path: str, checksum: str | None) -> None:
    if checksum:
        with open(host.path(path), "rb") as file:
            _verify(_chunks(file), checksum)


def _image_id(host: Host, image: str) -> str | None:
    result = host.run([engine(host), "image", "inspect", "--format", "{{.Id}}", image])
    # Podman leaves the algorithm out, and the ids of a pool's nodes are compared.
    return f"sha256:{result.stdout.strip().rpartition(':')[2]}" if result.ok else None


def _docker(host: Host, *arguments: str) -> None:
    require_ok(host.run([engine(host), *arguments], LOAD_S))


@contextlib.contextmanager
def _downloaded(host: Host, url: str, checksum: str | None) -> Iterator[str]:
    """Yield a path to the verified download. The file has no name, so nothing is ever left behind."""
    # Imported here because it doubles the start-up time of every other call.
    from ansible.module_utils.urls import open_url

    is_new = not host.exists(_DOWNLOAD_FOLDER)
    host.make_dirs(_DOWNLOAD_FOLDER)
    with tempfile.TemporaryFile(dir=host.path(_DOWNLOAD_FOLDER)) as file:
        if is_new:
            host.remove_empty_dir(_DOWNLOAD_FOLDER)
        try:
            with open_url(url, timeout=host.timeout_s) as response:
                file.writelines(_chunks(response))
        except (OSError, ValueError, http.client.HTTPException) as error:
            # The error's own text may repeat a password or token from the URL.
            said = error if isinstance(error, OSError) else type(error).__name__
            raise LaunchError(f"the image could not be downloaded: {said}", SETUP) from None
        file.seek(0)
        _verify(_chunks(file), checksum or "")
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    deadline = time.monotonic() + LOAD_S
    for chunk in iter(lambda: stream.read(_CHUNK_BYTES), b""):
        if time.monotonic() > deadline:
            raise TimeoutError(f"reading it took more than {LOAD_S} s")
        yield chunk


def _verify(chunks: Iterator[bytes], checksum: str) -> None:
    algorithm, _, wanted = checksum.lower().partition(":")
    digest = hashlib.new(algorithm)
    for chunk in chunks:
        digest.update(chunk)
    if digest.hexdigest() != wanted:
        raise LaunchError(f"the image archive has checksum {algorithm}:{digest.hexdigest()}, not {checksum}", SETUP)
