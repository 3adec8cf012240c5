"""The address plan: /21 subnets of the benchmarking range 198.18.0.0/15. Addresses are printed, never contacted."""

MANAGEMENT, STORAGE, FIRST_RAIL = 0, 1, 2
PREFIX = 21
MAX_NODES = 2000
DOCKER_BRIDGE = "198.19.255.1/24"
_BASE = 198 << 24 | 18 << 16
_SIZE = 1 << 32 - PREFIX
_RESERVED = 10


def to_number(address):
    """Raises ValueError for anything but a dotted IPv4 address."""
    octets = bytes(int(part) for part in address.split("."))
    if len(octets) != 4:
        raise ValueError(address)
    return int.from_bytes(octets, "big")


def to_text(number):
    return ".".join(map(str, number.to_bytes(4, "big")))


def subnet(number):
    return f"{to_text(_BASE + number * _SIZE)}/{PREFIX}"


def gateway():
    return to_text(_BASE + 1)


def host(subnet_number, node_number):
    return f"{to_text(_BASE + subnet_number * _SIZE + _RESERVED + node_number)}/{PREFIX}"


def node_number(address):
    return to_number(address) % _SIZE - _RESERVED


def node_name(number):
    return f"node{number:03}"


def bounds(cidr):
    """The first and last address of a network, as numbers. A bare address is a network of one."""
    address, _, prefix = cidr.partition("/")
    if not 0 <= int(prefix or 32) <= 32:
        raise ValueError(cidr)
    size = 1 << 32 - int(prefix or 32)
    first = to_number(address) // size * size
    return first, first + size - 1


def network(cidr):
    return f"{to_text(bounds(cidr)[0])}/{cidr.partition('/')[2] or 32}"


def contains(cidr, address):
    first, last = bounds(cidr)
    return first <= to_number(address) <= last


def system_uuid(number):
    return f"51a00000-0000-4000-8000-{number:012x}"


def machine_id(number):
    return f"{number:032x}"
