"""Ansible's ssh to a node that can die: it runs the command here, and drops the connection once the node is dead."""

import subprocess
import sys

from ..standin import Refusal


def main(node, name, args):
    if "-O" in args:
        raise Refusal("Control socket connect: No such file or directory", 255)
    if node.is_dead:
        raise Refusal(f"ssh: connect to host {node.name} port 22: No route to host", 255)
    result = subprocess.run(["/bin/sh", "-c", args[-1]], stdout=subprocess.PIPE, check=False)
    if node.is_dead:
        raise Refusal(f"Read from remote host {node.name}: Connection reset by peer", 255)
    sys.stdout.buffer.write(result.stdout)
    return result.returncode
