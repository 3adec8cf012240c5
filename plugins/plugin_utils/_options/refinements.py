"""Rules for the variables that go beyond their types. Each returns the value to use, or raises UserError."""

from __future__ import annotations

import contextlib
import ipaddress
import posixpath
import re
from collections.abc import Callable
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError

from ...module_utils._base.paths import RUN_DIR, STATE_DIR
from ...module_utils._benchmarks.collective.options import CHECKSUM, IMAGE, USER_NAME, VARIABLE_NAME
from ...module_utils._benchmarks.collective.session import SCRATCH_FOLDER
from ...module_utils._settings.pci_acs import bridge_address
from .._base import clock, model_names
from .._base.errors import UserError
from .._base.node_ranges import expand
from . import log_rules

_LONGEST_SOAK_DAYS = 30
_LONGEST_STAGGER_S = 600
_LEAST_STORAGE_MIB = 64
_RANGE = re.compile(r"^\s*[<>=!~^]|[*/]|\.x$|\s(?:or|and|to)\s|^[\d]+(?:\.\d+)?\+$", re.IGNORECASE)


def _subnet(value: str, name: str) -> str:
    # ipaddress is the stricter parser: netaddr would take "100.9" for 100.0.0.9 or 100.9.0.0, by version.
    text = "".join(value.split())
    try:
        subnet = ipaddress.ip_network(text, strict=False)
    except ValueError:
        subnet = None
    if subnet is None or "/" not in text:
        raise UserError(f"{name} has {value!r}; a subnet is a whole address and a prefix length, as in 192.0.2.0/24.")
    return str(subnet)


def _subnets(values: list[str], name: str) -> list[str]:
    return [_subnet(value, name) for value in values]


def _rails(values: list[str], _name: str) -> list[str]:
    """Takes the value of NCCL_IB_HCA as it is pasted, with its leading `=`."""
    return list(dict.fromkeys(rail.removesuffix(":1") for value in values for rail in expand(value.lstrip("="))))


def _positive(value: int, name: str) -> int:
    if value < 1:
        raise UserError(f"{name} is {value}; it must be at least 1.")
    return value


def _pool(value: str, name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", value):
        raise UserError(f"{name} is {value!r}; it names a folder, so use letters, digits, '.', '_' and '-'.")
    return value.lower()


def _waivers(waivers: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    for position, waiver in enumerate(waivers):
        waiver["check"] = waiver["check"].lower()
        if waiver["expires"]:
            waiver["expires"] = _expiry(waiver["expires"], f"{name}[{position}].expires")
    return waivers


def _expiry(text: str, name: str) -> str:
    """A time with a zone is that moment. Anything else is a whole day, on the controller's calendar."""
    with contextlib.suppress(ValueError):
        moment = clock.from_iso_8601(text)
        return clock.written(moment) if moment.tzinfo else moment.date().isoformat()
    days = clock.days_meant_by(text)
    if len(days) != 1:
        doubt = f", which could be {' or '.join(days)}" if days else ""
        raise UserError(f"{name} is {text!r}{doubt}; write the date as year-month-day, such as 2027-03-31.")
    return days[0]


def _percent(value: float, name: str) -> float:
    if not 0 <= value <= 100:
        raise UserError(f"{name} is {value:g}; it must be from 0 to 100.")
    return value


def _not_negative(value: int, name: str) -> int:
    if value < 0:
        raise UserError(f"{name} is {value}; it must be 0 or more.")
    return value


def _soak(seconds: int, name: str) -> int:
    if seconds > _LONGEST_SOAK_DAYS * 86400:
        raise UserError(f"{name} is {clock.length(seconds)}; a soak lasts at most {_LONGEST_SOAK_DAYS} days.")
    return _not_negative(seconds, name)


def _stagger(seconds: int, name: str) -> int:
    if seconds > _LONGEST_STAGGER_S:
        raise UserError(f"{name} is {clock.length(seconds)}; it may be at most {clock.length(_LONGEST_STAGGER_S)}.")
    return int(_not_negative(seconds, name))


def _storage_paths(paths: list[str], name: str) -> list[str]:
    for path in paths:
        if not path.startswith("/") or ".." in path.split("/") or not path.isprintable():
            raise UserError(f"{name} has {path!r}; write the whole path of a folder on the nodes, such as /scratch.")
        if re.match(r"(/\.?)+(dev|proc|sys)(/|$)", path):
            raise UserError(f"{name} has {path!r}; name a folder of a mounted file system. No device is ever written.")
    return list(dict.fromkeys(posixpath.normpath("/" + path.lstrip("/")) for path in paths))


def _storage_size(mib: int, name: str) -> int:
    if mib < _LEAST_STORAGE_MIB:
        raise UserError(f"{name} is {mib}; it must be at least {_LEAST_STORAGE_MIB}.")
    return mib


def _environment(env: dict[Any, Any], name: str) -> dict[str, str | None]:
    for variable, value in env.items():
        if not VARIABLE_NAME.fullmatch(str(variable)):
            raise UserError(f"{name} has {variable!r}, which is not the name of an environment variable.")
        if isinstance(value, (list, dict)) or re.search(r"[\x00-\x1f]", str(value)):
            raise UserError(f"{name}.{variable} must be one line of text, a number or null.")
    # NCCL reads True as no number at all, and YAML makes that of `yes` and `on`.
    return {
        variable: None if value is None else str(int(value) if isinstance(value, bool) else value)
        for variable, value in env.items()
    }


def _port(port: int, name: str) -> int:
    if not 1023 < port < 65536:
        raise UserError(f"{name} is {port}; a port that needs no privilege is from 1024 to 65535.")
    return port


def _user(user: str, name: str) -> str:
    if user == "root" or not USER_NAME.fullmatch(user):
        raise UserError(f"{name} is {user!r}; name an account other than root, such as nobody.")
    return user


def _image(image: str, name: str) -> str:
    if not IMAGE.fullmatch(image) or "://" in image:
        raise UserError(f"{name} is not an image name, such as registry.example/nccl-tests:2.17.")
    return image


def _checksum(checksum: str, name: str) -> str:
    if not CHECKSUM.fullmatch(checksum):
        raise UserError(f"{name} must be sha256: and 64 hexadecimal digits, or sha512: and 128.")
    return checksum


def _sha256(checksum: str, name: str) -> str:
    """Also takes a whole line of `sha256sum`."""
    found = re.fullmatch(r"(?:sha-?256\s*[:= ]\s*)?([0-9a-f]{64})(?:\s+\S.*)?", checksum.lower())
    if found is None:
        raise UserError(f"{name} must be a SHA-256 checksum, which has 64 hexadecimal digits.")
    return found[1]


def _url(url: str, name: str) -> str:
    if not re.fullmatch(r"https?://[^\s/][^\x00-\x1f]*", url, re.IGNORECASE):
        raise UserError(f"{name} must start with http:// or https://. For a file, set readiness_tools_archive.")
    return url


def _tools_archive(path: str, name: str) -> str:
    if "://" in path:
        raise UserError(f"{name} is a file on the controller. For a URL, set readiness_tools_url and its checksum.")
    return path


def _tools_dir(folder: str, name: str) -> str:
    """It becomes part of `ansible_python_interpreter`, which a shell reads."""
    parts = [part for part in folder.split("/") if part not in ("", ".")]
    if not re.fullmatch(r"/[\w./+-]+", folder, re.ASCII) or ".." in parts or not parts:
        raise UserError(f"{name} is {folder!r}; write a whole path of letters, digits, '.', '_', '+' and '-'.")
    folder = "/" + "/".join(parts)
    for own in (it for it in (STATE_DIR, RUN_DIR, SCRATCH_FOLDER) if f"{folder}/".startswith(f"{it}/")):
        raise UserError(f"{name} cannot be in {own}, which the collection empties.")
    return folder


def _above_zero(marks: dict[str, float | None], name: str) -> dict[str, float | None]:
    for key, value in marks.items():
        if value is not None and not 0 < value < float("inf"):
            raise UserError(f"{name}.{key} is {value}; it must be above 0.")
    return marks


def _bridges(values: list[str], name: str) -> list[str]:
    addresses = {value: bridge_address(value) for value in values}
    for value, address in addresses.items():
        if address is None:
            raise UserError(f'{name} has {value!r}; write a PCI address in quotes, as in "0000:16:00.0".')
    return [address for address in addresses.values() if address]


def _networks(values: list[str], name: str) -> list[str]:
    try:
        return [str(ipaddress.ip_network(value)) for value in values]
    except ValueError as error:
        raise UserError(f"{name} takes addresses and networks, such as 192.0.2.0/24: {error}.") from error


def _compilable(entries: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    seen = set()
    for entry in entries:
        entry["name"] = re.sub(r"\W+", "_", entry["name"].lower().removeprefix("custom.")).strip("_")
        if not entry["name"] or entry["name"] in seen:
            raise UserError(f"{name}: each check needs a name of its own, and {entry['name']!r} is not.")
        seen.add(entry["name"])
        try:
            jmespath.search(entry["query"], {})  # also finds a wrong function or number of arguments
        except JMESPathTypeError:
            continue
        except JMESPathError as error:
            reason = str(error).splitlines()[0].rstrip(":")
            raise UserError(f"{name}: the query of {entry['name']}, {entry['query']!r}, is wrong: {reason}.") from None
    return entries


def _spelled_out(expect: dict[str, Any], name: str) -> dict[str, Any]:
    """An order's line, such as `8x H100 SXM5 700W`, also declares what other keys are for."""
    for key in (key for key in expect if key.endswith("_version")):
        if _RANGE.search(str(expect[key])):
            advice = "It takes one version, or its leading parts, such as 580 for the whole branch."
            raise UserError(f"{name}.{key} is {expect[key]!r}, which is a range. {advice}")
    model = expect["accelerator_model"]
    if model is None:
        return expect
    if not model_names.words_of(model):
        raise UserError(f"{name}.accelerator_model is {model!r}, which names no model, such as H100 SXM5.")
    count = model_names.count_in(model)
    if count and expect["accelerator_count"] not in (None, count):
        raise UserError(
            f"{name}.accelerator_model is {model!r}, but accelerator_count is {expect['accelerator_count']}."
        )
    implied = {"accelerator_count": count, "power_limit_w": model_names.watts_in(model)}
    return {**expect, **{key: value for key, value in implied.items() if expect[key] is None}}


REFINEMENTS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("probe_timeout", "max_parallel", "lease_s", "peer_timeout_s", "launcher_timeout_s"), _positive),
    **dict.fromkeys(("collective_max_bytes", "collective_iterations", "keep_reports"), _positive),
    "firewall_confirm_within_s": _not_negative,
    "drain_cap_percent": _percent,
    "soak_stagger_s": _stagger,
    "soak_s": _soak,
    "storage_paths": _storage_paths,
    "storage_size_mib": _storage_size,
    "management_subnet": _subnet,
    "storage_subnets": _subnets,
    "rails": _rails,
    "pool": _pool,
    "waivers": _waivers,
    "expect": _spelled_out,
    "custom_checks": _compilable,
    "acs_bridges": _bridges,
    "firewall_extra_peers": _networks,
    "pass_marks": _above_zero,
    "nccl_env": _environment,
    "launcher_port": _port,
    "launcher_user": _user,
    "container_image": _image,
    "container_checksum": _checksum,
    "tools_checksum": _sha256,
    "tools_url": _url,
    "tools_archive": _tools_archive,
    "tools_dir": _tools_dir,
    **log_rules.REFINEMENTS,
}
