"""Where conda-forge is for this user, from the settings that conda and mamba read. pip reads its own."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..._base.errors import UserError

CHANNEL = "conda-forge"
# A later one wins.
_FILES = (
    *("/etc/conda/.condarc", "/etc/conda/condarc", "~/.config/conda/.condarc", "~/.config/conda/condarc"),
    *("~/.conda/.condarc", "~/.conda/condarc", "~/.condarc", "~/.mambarc", "$CONDARC", "$MAMBARC"),
)


@dataclass
class CondaSettings:
    channel: str = CHANNEL  # its name, or a mirror's URL
    proxy: str | None = None  # in place of the environment's
    certificates: str | None = None  # a file, in place of the system's


def read_settings() -> CondaSettings:
    """Raises UserError."""
    settings = CondaSettings()
    for path in (Path(os.path.expandvars(name)).expanduser() for name in _FILES):
        try:
            if os.path.isfile(path):
                _take(settings, yaml.safe_load(os.path.expandvars(path.read_text(encoding="utf-8-sig"))) or {})
        except (OSError, ValueError, yaml.YAMLError, AttributeError, TypeError, LookupError):
            raise UserError(f"{path} cannot be read as conda's settings, so its mirror is not known.") from None
    _take(settings, {"channel_alias": os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS")})
    return settings


def _take(settings: CondaSettings, given: dict[str, Any]) -> None:
    above = (given.get("custom_channels") or {}).get(CHANNEL) or given.get("channel_alias")
    mirrors = [
        *((given.get("mirrored_channels") or {}).get(CHANNEL) or ()),
        *([f"{above.rstrip('/')}/{CHANNEL}"] if above else []),
        *(url for url in given.get("channels") or () if url.rstrip("/").endswith(f"/{CHANNEL}")),
    ]
    settings.channel = mirrors[0] if mirrors else settings.channel
    proxies = given.get("proxy_servers") or {}
    settings.proxy = proxies.get("https") or proxies.get("http") or settings.proxy
    if os.path.isfile(os.path.expanduser(str(given.get("ssl_verify")))):
        settings.certificates = os.path.expanduser(given["ssl_verify"])
