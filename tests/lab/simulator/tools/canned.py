"""A tool that has a fixed answer to each command line it knows."""

from ..standin import Refusal


def main(node, name, args):
    command = " ".join([name, *args])
    if command not in node.machine.answers:
        raise Refusal(f"{name}: unrecognized arguments: {' '.join(args)}")
    print(node.machine.answers[command])
