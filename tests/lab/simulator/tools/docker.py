"""docker's read-only commands. Images and containers are in `containers`."""

import json
import re

from ..standin import Refusal, load, parse_options

_VERSION = "27.3.1"


def _require_daemon(node):
    unit = node.machine.units.get("docker.service")
    if not unit or not unit.active:
        raise Refusal(
            "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"
        )


def main(node, name, args):
    commands = {} if args[:1] in ([], ["info"]) else load("tools.containers").COMMANDS  # slow to import
    if commands and args[0] in commands:
        _require_daemon(node)
        return commands[args[0]](node, args[1:])
    options, words = parse_options(
        args,
        "--version|-v -q|--quiet -a|--all --no-trunc",
        "--format|-f --filter",
        lambda argument: Refusal(f"unknown flag: {argument}\nSee 'docker --help'.", 125),
    )
    if "--version" in options:
        return print(f"Docker version {_VERSION}, build ce12230")
    _require_daemon(node)
    if words == ["ps"]:
        if not options.keys() & {"-q", "--format"}:
            print("CONTAINER ID   IMAGE     COMMAND   CREATED   STATUS    PORTS     NAMES")
        return None
    if words not in (["version"], ["info"]) or "--format" not in options:
        raise Refusal(f"docker: the stand-in does not have {' '.join(args)}")
    runtimes = {
        "runc": {"path": "runc"},
        **json.loads(node.read("/etc/docker/daemon.json") or "{}").get("runtimes", {}),
    }
    data = {"Client": {"Version": _VERSION}, "Server": {"Version": _VERSION}}
    if words == ["info"]:
        data = {"ServerVersion": _VERSION, "Runtimes": runtimes, "DefaultRuntime": "runc", "ContainersRunning": 0}
        data.update(CgroupDriver="systemd", CgroupVersion="2", DockerRootDir="/var/lib/docker")
    template = "{{json .}}" if options["--format"] == "json" else options["--format"]
    return print(re.sub(r"\{\{\s*(.*?)\s*\}\}", lambda match: _evaluate(match[1], data), template))


def _evaluate(expression, value):
    for field in filter(None, expression.removeprefix("json ").split(".")):
        if not isinstance(value, dict) or field not in value:
            raise Refusal(f'template: :1:2: executing "" at <{expression}>: can\'t evaluate field {field}')
        value = value[field]
    return json.dumps(value, separators=(",", ":")) if expression.startswith("json ") else str(value)
