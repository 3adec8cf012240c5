"""Two guests, wired to each other and reachable only from loopback."""

import contextlib
import json
import os
import shlex
import shutil
import socket
from pathlib import Path

from support import adhoc, runs

from ..namespace_hosts.image import USER
from . import disk
from .guest import Guest

_TOOLS = ("mmdebstrap", "qemu-system-x86_64", "qemu-img", "iasl", "mke2fs", "setpriv", "ssh", "ssh-keygen")


def why_unavailable():
    if os.geteuid():
        return "building the guests' disk needs root"
    missing = [tool for tool in _TOOLS if not shutil.which(tool)]
    return f"the virtual machines need {', '.join(missing)}" if missing else None


def _free_ports(kind, count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=kind)) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


class VmLab:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.inventory = self.folder / "inventory.json"
        base, ports = disk.base_folder(), _free_ports(socket.SOCK_STREAM, 2)
        self.guests = [Guest(number, base, self.folder, port) for number, port in enumerate(ports, 1)]

    def start(self):
        ports = _free_ports(socket.SOCK_DGRAM, 4)
        wires = [ports[:2], ports[2:]]
        self.guests[0].start(wires)
        self.guests[1].start([wire[::-1] for wire in wires])
        self._write_inventory()
        for guest in self.guests:
            guest.wait_for_boot()

    def stop(self):
        for guest in self.guests:
            guest.stop()

    def play(self, *arguments, **options):
        """Run a playbook, by default the main one, as `support.runs.play` does."""
        return runs.play(self.inventory, *arguments, cwd=self.folder, **options)

    def module(self, name, args=None, *arguments, pattern="all"):
        """Call one of the collection's modules through Ansible. Returns the result by host name."""
        return adhoc.call_module(self.inventory, name, args, *arguments, pattern=pattern, cwd=self.folder)

    def _write_inventory(self):
        variables = {
            "ansible_host": "127.0.0.1",
            "ansible_user": USER,
            "ansible_become": True,
            "ansible_pipelining": True,
            "ansible_python_interpreter": "/usr/bin/python3",
            # No lasting connection, which a reboot would leave dangling.
            "ansible_ssh_args": shlex.join(self.guests[0].ssh_options),
            "ansible_ssh_transfer_method": "piped",
            "ansible_ssh_timeout": 300,
            "readiness_probe_timeout": 300,
            "readiness_management_subnet": disk.MANAGEMENT_SUBNET,
            "readiness_rails": [disk.RAIL],
        }
        hosts = {guest.name: {"ansible_port": guest.ssh_port} for guest in self.guests}
        self.inventory.write_text(json.dumps({"all": {"hosts": hosts, "vars": variables}}, indent=1))
