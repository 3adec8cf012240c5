"""The lab of the molecule scenario `hosts`, which outlives the process that creates it."""

import os
import sys
from pathlib import Path

from . import firewalls
from .lab import Lab


def _link():
    folder = os.environ.get("MOLECULE_EPHEMERAL_DIRECTORY")
    return Path(folder, "lab") if folder else None


def existing():
    link = _link()
    return Lab(link.resolve()) if link and link.exists() else None


def create():
    destroy()
    # `make test-hosts` names itself as the owner. Otherwise the lab stays until `destroy`, or for two hours.
    lab = Lab.create(owner=int(os.environ.get("LAB_OWNER_PID", "1")))
    _link().symlink_to(lab.folder)
    first, second, _stranger = lab.start_hosts(3, "a800")
    for node, set_up in ((first, firewalls.set_up_ufw), (second, firewalls.set_up_nftables)):
        firewalls.listen(node)
        set_up(node)
    lab.write_inventory([first, second])


def destroy():
    if lab := existing():
        lab.destroy()
    _link().unlink(missing_ok=True)


if __name__ == "__main__":
    {"create": create, "destroy": destroy}[sys.argv[1]]()
