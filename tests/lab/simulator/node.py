"""A node that has been written to disk, as stand-ins and tests see it."""

import marshal
import os

from . import addresses
from .record import decode, encode

STATE = "/var/lib/simulator/machine"
# Later versions of the format depend on reference counts, so that equal state would not give equal bytes.
_MARSHAL_VERSION = 2


def serialize(machine):
    return marshal.dumps(encode(machine), _MARSHAL_VERSION)


class Node:
    def __init__(self, root):
        self.root = os.fspath(root)
        self.cluster = os.path.dirname(os.path.dirname(self.root))
        self.machine = self._load()
        self.name = self.machine.name

    def _load(self):
        with open(self.root + STATE, "rb") as file:
            return decode(marshal.loads(file.read()))

    def exists(self, path):
        return os.path.lexists(self.root + path)

    def read(self, path):
        """A file's text, or nothing if it is absent."""
        try:
            with open(self.root + path, encoding="utf-8") as file:
                return file.read()
        except FileNotFoundError:
            return ""

    def write(self, path, content):
        """Replace a file, which also parts it from the copies that a large cluster's nodes share."""
        target = self.root + path
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(f"{target}.{os.getpid()}", "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        os.replace(file.name, target)

    def changing(self):
        """`with node.changing() as machine:` changes the stored state, one process at a time."""
        return _Change(self)

    def record_harm(self, command):
        with self.changing() as machine:
            machine.harm.append(command)

    def peer(self, host):
        """The node of this cluster that has this name or address, or None."""
        try:
            name = host if host.startswith("node") and host.isalnum() else _name_at(host, self.name)
            peer = self if name == self.name else Node(f"{self.cluster}/nodes/{name}")
        except (ValueError, OSError):
            return None
        owned = [cidr.partition("/")[0] for interface in peer.machine.interfaces for cidr in interface.addresses]
        return peer if host in (name, "localhost", *owned) else None

    @property
    def is_dead(self):
        return "off" in self.machine.quirks or os.path.exists(f"{self.cluster}/dead/{self.name}")

    def die(self):
        os.makedirs(f"{self.cluster}/dead/{self.name}", exist_ok=True)
        # A launcher's sshd would otherwise outlive the node, until its deadline.
        sessions = f"{self.root}/run/gpu_cluster_readiness/launch"
        for session in os.listdir(sessions) if os.path.isdir(sessions) else ():
            with open(f"{sessions}/{session}/stop", "r+b", buffering=0) as stop:
                stop.write(b"\n")


def _name_at(address, own_name):
    return own_name if address in ("localhost", "127.0.0.1") else addresses.node_name(addresses.node_number(address))


class _Change:
    def __init__(self, node):
        self.node = node

    def __enter__(self):
        import fcntl

        self.lock = os.open(os.path.dirname(self.node.root + STATE), os.O_RDONLY)
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.node.machine = self.node._load()
        return self.node.machine

    def __exit__(self, kind, *_):
        if kind is None:
            self.node.write(STATE, serialize(self.node.machine))
        os.close(self.lock)
