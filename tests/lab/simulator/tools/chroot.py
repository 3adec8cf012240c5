"""chroot. The program is the one under the new root, though it still sees the whole node."""

import os

from ..standin import Refusal


def main(node, name, args):
    new_root, command = args[0], args[1:]
    try:
        os.execv(node.root + new_root + command[0], command)
    except OSError as error:
        raise Refusal(f"chroot: failed to run command '{command[0]}': {error.strerror}", 127) from None
