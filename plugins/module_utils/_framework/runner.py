"""Starts the child program in the training team's Python or image, and brings back its result."""

from __future__ import annotations

import inspect
import json
import uuid
from dataclasses import dataclass
from typing import Any

from .._host import Host
from .._process import FAILED, MISSING, CommandResult
from . import child

FRAMEWORKS = tuple(child.BACKENDS)
_SIZES = {"accelerator": (8192, 2048), "cpu": (512, 256)}
_START_S = 60
_ENVIRONMENT = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "PYTHONDONTWRITEBYTECODE": "1"}
# The script sees no arguments, and cannot swallow the program that waits on standard input.
_AFTER_SETUP = 'command=("$@"); set --; . "$0" </dev/null >&2 && exec "${command[@]}"'


@dataclass
class Request:
    """The module's options."""

    python: str
    image: str | None
    setup_script: str | None
    user: str | None
    env: dict[str, Any]
    frameworks: list[str]
    device_type: str
    device_count: int
    matrix_size: int | None
    linear_algebra_size: int | None
    duration_s: float
    timeout_s: int


def longest_s(framework_count: int, timeout_s: int) -> int:
    """Each framework lists its devices and then measures them, and either may use all of its time."""
    return 2 * framework_count * timeout_s + _START_S


def probe(host: Host, request: Request) -> dict[str, Any]:
    env = {**_ENVIRONMENT, **{name: str(value) for name, value in request.env.items()}}
    result = _run_in_image(host, request, env) if request.image else _run_on_host(host, request, env)
    for line in reversed(result.stdout.splitlines()):
        if line.startswith(child.MARKER):
            try:
                return {"problem": None, "reason": None, **json.loads(line[len(child.MARKER) :])}
            except (ValueError, TypeError):
                break
    reason = result.reason or f"{request.python} printed no result"
    return {"problem": result.problem or FAILED, "reason": reason, "python_version": None, "frameworks": []}


def _command(python: str, setup_script: str | None, request: Request) -> list[str]:
    matrix_size, linear_algebra_size = _SIZES[request.device_type]
    work = {
        "frameworks": request.frameworks,
        "on_cpu": request.device_type == "cpu",
        "device_count": request.device_count,
        "matrix_size": request.matrix_size or matrix_size,
        "linear_algebra_size": request.linear_algebra_size or linear_algebra_size,
        "duration_s": request.duration_s,
        "timeout_s": request.timeout_s,
    }
    setup = ["bash", "-c", _AFTER_SETUP, setup_script] if setup_script else []
    return [*setup, python, "-", json.dumps(work)]


def _run(host: Host, argv: list[str], request: Request, env: dict[str, str]) -> CommandResult:
    return host.run(argv, longest_s(len(request.frameworks), request.timeout_s), env, inspect.getsource(child))


def _run_on_host(host: Host, request: Request, env: dict[str, str]) -> CommandResult:
    python, script = request.python, request.setup_script
    if script and not host.exists(script):
        return CommandResult([], problem=FAILED, reason=f"the set-up script {script} does not exist")
    # A bare name is left to the set-up script, which may put another Python first on the PATH.
    if not script or "/" in python:
        found = host.which(python)
        if found is None:
            return CommandResult([], problem=MISSING, reason=f"{python} is not installed")
        python = host.path(found) if script or request.user else found
    as_user = ["runuser", "-u", request.user, "--"] if request.user else []
    return _run(host, [*as_user, *_command(python, script and host.path(script), request)], request, env)


def _run_in_image(host: Host, request: Request, env: dict[str, str]) -> CommandResult:
    name = f"readiness-framework-{uuid.uuid4().hex[:12]}"
    entry_point, *arguments = _command(request.python, request.setup_script, request)
    argv = ["docker", "run", "--rm", "--interactive", "--name", name, "--network", "none"]
    argv += [] if request.device_type == "cpu" else ["--gpus", "all"]
    argv += ["--user", request.user] if request.user else []
    for variable, value in env.items():
        argv += ["--env", f"{variable}={value}"]
    result = _run(host, [*argv, "--entrypoint", entry_point, "--", str(request.image), *arguments], request, {})
    if not result.ok and result.problem != MISSING:
        host.run(["docker", "rm", "--force", name])
    return result
