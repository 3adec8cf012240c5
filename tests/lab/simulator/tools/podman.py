"""podman 4.9, which has no daemon. It shares docker's images and containers.

Follows cmd/podman/containers/run.go, in which `--gpus` does nothing, and docker/docker.in for the name `docker`.
"""

import sys

from ..standin import Refusal
from .containers import COMMANDS

CDI_SPEC = "/etc/cdi/nvidia.yaml"


def main(node, name, args):
    if name == "docker":
        print("Emulate Docker CLI using podman. Create /etc/containers/nodocker to quiet msg.", file=sys.stderr)
    if args == ["--version"]:
        return print("podman version 4.9.4")
    if not args or args[0] not in COMMANDS:
        raise Refusal(f"podman: the stand-in does not have {' '.join(args)}", 125)
    if args[0] == "image":
        return COMMANDS["image"](node, args[1:], id_prefix="")
    if "nvidia.com/gpu=all" in args and not node.exists(CDI_SPEC):
        raise Refusal("Error: setting up CDI devices: unresolvable CDI devices nvidia.com/gpu=all", 126)
    return COMMANDS[args[0]](node, [word for word in args[1:] if not word.startswith("--pids-limit=")])
