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
    machine = node.machine
    boot = [f"Linux version {machine.kernel} (builder@build.example) #1 SMP", *machine.quirks.get("logs_at_boot", ())]
    stamped = [(position * 0.204817, line) for position, line in enumerate(boot)]
    stamped += [(position * 61.804213, line) for position, line in enumerate(machine.kernel_log, 1)]
    stamped += [(80000 + position * 7.3, line) for position, line in enumerate(machine.quirks.get("logs_today", ()))]
    for seconds, line in sorted(stamped):
        print(line if "-t" in options else f"[{seconds:12.6f}] {line}")
