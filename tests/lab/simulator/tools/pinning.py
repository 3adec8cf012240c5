"""numactl and taskset, which tell the command they start which NUMA node it runs on."""

import os

from ..physics import PINNED_TO
from ..standin import Refusal, parse_options


def main(node, name, args):
    def unknown(argument):
        return Refusal(f"{name}: unrecognized option '{argument}'")

    if name == "numactl":
        options, command = parse_options(args, "-l|--localalloc", "-N|--cpunodebind -m|--membind", unknown, True)
        places = {str(numa): numa for numa in range(node.machine.numa_nodes)}
    else:
        options, command = parse_options(args, "", "-c|--cpu-list", unknown, True)
        places = {node.machine.cpus_of(numa): numa for numa in range(node.machine.numa_nodes)}
        share = node.machine.cpus // node.machine.numa_nodes
        places.update({str(cpu): cpu // share for cpu in range(node.machine.cpus)})
    place = options.get("-N", options.get("-c", "")).split(",")[0]
    if place not in places or not command:
        raise Refusal(f"{name}: <{place}> is invalid")
    try:
        os.execvpe(command[0], command, {**os.environ, PINNED_TO: str(places[place])})
    except OSError as error:
        raise Refusal(f"{name}: failed to execute {command[0]}: {error.strerror}", 127) from None
