"""Where a toolkit's archive comes from: a build, the user's file, or the site's URL."""

from __future__ import annotations

import http.client
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ansible.module_utils.urls import open_url

from ..._base.errors import UserError
from ..._model.toolkit_builds import Build
from ..._options.typed import Options
from . import building
from .archive import Archive, examine, sha256_of

_SILENCE_S = 120


@dataclass(frozen=True)
class Source:
    """Exactly one of `build`, `path` and `url` is set."""

    cache: Path
    build: Build | None = None
    path: Path | None = None
    url: str | None = None
    checksum: str | None = None

    @property
    def identity(self) -> str | None:
        """As far as it is known without reading the archive."""
        return building.identity(self.build) if self.build else self.checksum

    @property
    def needs_building(self) -> bool:
        return self.build is not None and not building.cached_path(self.build, self.cache).exists()

    def archive(self) -> Archive:
        """Raises UserError."""
        path = building.built(self.build, self.cache) if self.build else self.path or self._downloaded()
        return examine(path, self.checksum)

    def _downloaded(self) -> Path:
        """The controller needs a copy too, since it looks into every archive before a node unpacks it."""
        path = self.cache / f"site-{self.checksum}"
        with building.workshop(self.cache) as scratch:
            if not path.exists():
                _download(str(self.url), scratch / "archive")
                found = sha256_of(scratch / "archive")
                if found != self.checksum:
                    raise UserError(f"readiness_tools_url gave the checksum {found}, not {self.checksum}")
                (scratch / "archive").rename(path)
        return path


def cache_of(options: Options) -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gpu_cluster_readiness/toolkits")
    return _on_the_controller(options.tools_cache_dir or usual)


def _on_the_controller(path: str | Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()


def given_source(options: Options) -> Source | None:
    """None if the toolkit is to be built. Raises UserError."""
    checksum, url = options.tools_checksum, options.tools_url
    if options.tools_archive:
        return Source(cache_of(options), path=_on_the_controller(options.tools_archive), checksum=checksum)
    if checksum and (url is None or url.endswith("/")):
        raise UserError("readiness_tools_checksum needs readiness_tools_archive, or a readiness_tools_url of one file")
    return Source(cache_of(options), url=url, checksum=checksum) if checksum else None


def _download(url: str, path: Path) -> None:
    try:
        parts = urlsplit(url)
        login = {"url_username": unquote(parts.username or ""), "url_password": unquote(parts.password or "")}
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        with open_url(address, timeout=_SILENCE_S, **login) as response, path.open("wb") as file:
            shutil.copyfileobj(response, file)
    except (OSError, ValueError, http.client.HTTPException) as error:
        said = error if isinstance(error, OSError) else type(error).__name__  # Others may repeat the URL's password.
        advice = "If only the nodes can reach it, name a copy in readiness_tools_archive"
        raise UserError(f"the controller cannot fetch readiness_tools_url: {said}. {advice}") from None
