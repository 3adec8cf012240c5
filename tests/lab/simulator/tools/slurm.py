"""scontrol and squeue, as far as they tell about nodes, and drain and resume them.

They read the quirks `slurm_state`, `slurm_reason`, `slurm_jobs`, `slurm_gres` and `slurm_conf`, the site's lines of
slurm.conf by name.
"""

import os

from ..standin import Refusal, parse_options

_FIELDS = {"A": "id", "i": "id", "u": "user", "j": "name"}


def main(node, name, args):
    if "slurmctld_down" in node.machine.quirks:
        raise Refusal("slurm_load_node error: Unable to contact slurm controller (connect failure)")
    (_scontrol if name == "scontrol" else _squeue)(node, args)


def _scontrol(node, args):
    options, words = parse_options(
        args, "-o|--oneliner -a|--all", "", lambda word: Refusal(f"scontrol: invalid option {word}")
    )
    if words[:2] == ["show", "aliases"]:
        print(node.name if words[2:] == [node.name] else "")
    elif words == ["show", "config"]:
        _show_config(node.machine.quirks.get("slurm_conf", {"PropagateResourceLimitsExcept": "MEMLOCK"}))
    elif words == ["show", "nodes"]:
        peers = map(node.peer, sorted(os.listdir(f"{node.cluster}/nodes")))
        print("".join("\n   ".join(_lines(it)) + "\n\n" for it in peers if "slurmd.service" in it.machine.units))
    elif words[:1] == ["update"]:
        _update(node, dict(word.split("=", 1) for word in words[1:]))
    elif words[:2] != ["show", "node"]:
        raise Refusal(f"invalid keyword: {' '.join(words)}")
    elif words[2:] != [node.name]:
        raise Refusal(f"Node {' '.join(words[2:])} not found", stdout=True)
    else:
        print((" " if "-o" in options else "\n   ").join(_lines(node)))


def _lines(node):
    quirks, cpus = node.machine.quirks, node.machine.cpus
    state, gres = quirks.get("slurm_state", "IDLE+DRAIN"), quirks.get("slurm_gres", "(null)")
    lines = [f"NodeName={node.name} Arch=x86_64", f"CPUAlloc=0 CPUEfctv={cpus} CPUTot={cpus}", f"Gres={gres}"]
    lines += [f"NodeAddr={node.name} NodeHostName={node.name}", f"State={state} ThreadsPerCore=2"]
    reason = quirks.get("slurm_reason", "acceptance" if "DRAIN" in state else None)
    return lines + [f"Reason={reason} [root@2025-01-15T09:00:00]"] * bool(reason)


def _update(node, given):
    target = node.peer(given["NodeName"])
    if target is None:
        raise Refusal("slurm_update error: Invalid node name specified")
    if given["State"] == "DRAIN" and "Reason" not in given:
        raise Refusal("You must specify a reason when DOWNING or DRAINING a node. Request denied")
    with target.changing() as machine:
        base, *flags = machine.quirks.get("slurm_state", "IDLE+DRAIN").split("+")
        if given["State"] == "RESUME" and base != "DOWN" and "DRAIN" not in flags:
            raise Refusal("slurm_update error: Invalid node state specified")
        state = f"{base}+DRAIN" if given["State"] == "DRAIN" else base.replace("DOWN", "IDLE")
        machine.quirks.update(slurm_state=state, slurm_reason=given.get("Reason"))


def _show_config(conf):
    """Slurm's src/common/read_config.c reads the first list, by default ALL, only where the second is not set."""
    exceptions = conf.get("PropagateResourceLimitsExcept")
    shown = {
        "PropagatePrioProcess": 0,
        "PropagateResourceLimits": conf.get("PropagateResourceLimits", "ALL") if exceptions is None else None,
        "PropagateResourceLimitsExcept": exceptions,
        "RebootProgram": None,
    }
    print("Configuration data as of 2025-01-15T09:00:00")
    print("\n".join(f"{name:<23} = {'(null)' if value is None else value}" for name, value in shown.items()))


def _squeue(node, args):
    options, _ = parse_options(
        args, "-a|--all -h|--noheader", "-w|--nodelist -o|--format", lambda word: Refusal(f"squeue: bad option {word}")
    )
    if options.get("-w", node.name) not in (node.name, "localhost"):
        raise Refusal(f"squeue: error: Invalid node name {options['-w']}")
    header = [] if "-h" in options else [{"id": "JOBID", "user": "USER", "name": "NAME"}]
    for job in header + node.machine.quirks.get("slurm_jobs", []):
        start, *fields = options.get("-o", "%i %j %u").split("%")
        print(start + "".join(f"{job[_FIELDS[field[0]]]}{field[1:]}" for field in fields))
