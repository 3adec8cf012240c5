"""iproute2's read-only views of addresses, routes and rules."""

from .. import addresses
from ..standin import Refusal, parse_options

_FOREVER = "\\       valid_lft forever preferred_lft forever"


def main(node, name, args):
    options, words = parse_options(args, "-o|-oneline -4 -6", "", _unknown_option, stop_at_operand=True)
    views = {"address": _addresses, "route": _routes, "rule": _rules}
    view = next((view for name, view in views.items() if words and name.startswith(words[0])), None)
    if view is None:
        raise Refusal(f'Object "{"".join(words[:1])}" is unknown, try "ip help".')
    if words[1:2] not in ([], ["show"], ["list"]):
        raise Refusal(f'Command "{words[1]}" is unknown, try "ip {words[0]} help".', 255)
    for line in view(node.machine, options, words[2:]):
        print(line)


def _unknown_option(argument):
    return Refusal(f'Option "{argument}" is unknown, try "ip -help".', 255)


def _assigned(machine):
    return [(interface, cidr) for interface in machine.interfaces[1:] for cidr in interface.addresses]


def _broadcast(cidr):
    return addresses.to_text(addresses.bounds(cidr)[1])


def _addresses(machine, options, selector):
    if "-o" not in options or selector:
        raise Refusal("ip: the stand-in lists addresses only as `ip -o addr show`")
    if "-6" not in options:
        yield f"1: lo    inet 127.0.0.1/8 scope host lo{_FOREVER}"
    if "-4" not in options:
        yield f"1: lo    inet6 ::1/128 scope host {_FOREVER}"
    for interface, cidr in _assigned(machine):
        position = machine.interfaces.index(interface) + 1
        start = f"{position}: {interface.name}    inet"
        if "-6" not in options:
            yield f"{start} {cidr} brd {_broadcast(cidr)} scope global {interface.name}{_FOREVER}"
        if "-4" not in options and interface.up:
            yield f"{start}6 fe80::5eff:{position:x}:{machine.number:x}/64 scope link {_FOREVER}"


def _routes(machine, options, selector):
    if selector not in ([], ["table", "all"], ["table", "main"], ["default"]):
        raise Refusal(f'Error: any valid prefix is expected rather than "{selector[0]}".')
    if "-6" in options:
        return
    everything = selector == ["table", "all"]
    for interface, cidr in _assigned(machine):
        if everything and interface.table:
            yield f"{addresses.network(cidr)} dev {interface.name} table {interface.table} scope link "
    yield f"default via {addresses.gateway()} dev {machine.management} proto static "
    for interface, cidr in _assigned(machine) if selector != ["default"] else ():
        source = f"src {cidr.partition('/')[0]} " + "linkdown " * (not interface.up)
        yield f"{addresses.network(cidr)} dev {interface.name} proto kernel scope link {source}"
    if everything:
        yield "local 127.0.0.0/8 dev lo table local proto kernel scope host src 127.0.0.1 "
        for interface, cidr in _assigned(machine):
            address, local = cidr.partition("/")[0], f"dev {interface.name} table local proto kernel"
            yield f"local {address} {local} scope host src {address} "
            yield f"broadcast {_broadcast(cidr)} {local} scope link src {address} "
    if everything and "-4" not in options:
        yield f"fe80::/64 dev {machine.management} proto kernel metric 256 pref medium"


def _rules(machine, options, selector):
    yield "0:\tfrom all lookup local"
    for interface, cidr in _assigned(machine):
        if interface.table:
            yield f"{interface.table}:\tfrom {cidr.partition('/')[0]} lookup {interface.table}"
    yield "32766:\tfrom all lookup main"
    yield "32767:\tfrom all lookup default"
