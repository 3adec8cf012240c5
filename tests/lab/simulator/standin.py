"""What every stand-in shares. A stand-in is a module with `main(node, name, args)`, which returns the exit status."""

import os
import sys
import time

from .node import Node

# If the cluster's folder has this file, each stand-in adds a line with the CPU seconds that it took.
CPU_LOG = "stand-ins.cpu"


class Refusal(Exception):
    """Ends the tool with a message, on standard error unless the real tool prints it on standard output."""

    def __init__(self, message, status=1, stdout=False):
        super().__init__(message)
        self.status, self.stdout = status, stdout


def load(module):
    __import__(f"{__package__}.{module}")
    return sys.modules[f"{__package__}.{module}"]


def run(script, path, module):
    """The body of the script that sits at `path` in a node's root."""
    node = Node(os.path.realpath(script).removesuffix(path))
    try:
        status = load(module).main(node, os.path.basename(path), sys.argv[1:])
    except Refusal as refusal:
        print(refusal, file=sys.stdout if refusal.stdout else sys.stderr)
        status = refusal.status
    sys.stdout.flush()
    sys.stderr.flush()
    if os.path.exists(f"{node.cluster}/{CPU_LOG}"):
        with open(f"{node.cluster}/{CPU_LOG}", "a") as log:
            log.write(f"{time.process_time()}\n")
    os._exit(status or 0)  # Python's own shutdown is a fifth of a short tool's time.


def parse_options(args, flags, valued, refuse, stop_at_operand=False, clusters=True):
    """Split a command line into a dict of options and a list of operands.

    `flags` and `valued` hold space-separated options, with synonyms joined by `|`. An option is stored under its first
    spelling, and a flag's value is True. `refuse(argument)` returns the `Refusal` for an unknown or incomplete option.
    With `clusters`, short options can be joined to each other and to their values, as getopt allows.
    """
    names = {name: group.split("|")[0] for group in f"{flags} {valued}".split() for name in group.split("|")}
    needs_value = {group.split("|")[0] for group in valued.split()}
    options, operands, rest = Options(), [], list(args)
    while rest:
        argument = rest.pop(0)
        if argument == "--" or (stop_at_operand and not argument.startswith("-")):
            return options, operands + [argument] * (argument != "--") + rest
        if not argument.startswith("-") or argument == "-":
            operands.append(argument)
            continue
        name, value = _split_option(argument, names, needs_value, rest, clusters)
        if name is None or (name in needs_value and value is None and not rest):
            raise refuse(argument)
        options.add(name, (rest.pop(0) if value is None else value) if name in needs_value else True)
    return options, operands


def _split_option(argument, names, needs_value, rest, clusters):
    if argument in names:
        return names[argument], None
    spelling, _, value = argument.partition("=")
    if names.get(spelling) in needs_value:
        return names[spelling], value
    short = names.get(argument[:2]) if clusters else None
    if short and short not in needs_value:
        rest.insert(0, "-" + argument[2:])
    return short, argument[2:]


class Options(dict):
    """The last value of each option; `every` has them all."""

    def __init__(self):
        super().__init__()
        self._given = []

    def add(self, name, value):
        self[name] = value
        self._given.append((name, value))

    def every(self, name):
        return [value for given, value in self._given if given == name]
