"""dmesg."""

from ..standin import Refusal, parse_options


def main(node, name, args):
    options, _ = parse_options(
        args,
        "-k|--kernel -t|--notime -P|--nopager -C|--clear -c|--read-clear",
        "--color",
        lambda argument: Refusal(f"dmesg: unrecognized option '{argument}'\nTry 'dmesg --help' for more information."),
    )
    if options.keys() & {"-C", "-c"}:
        node.record_harm("dmesg --clear")
    lines = [f"Linux version {node.machine.kernel} (builder@build.example) #1 SMP", *node.machine.kernel_log]
    for position, line in enumerate(lines):
        print(line if "-t" in options else f"[{position * 61.804213:12.6f}] {line}")
