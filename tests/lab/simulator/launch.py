"""How a launcher's stand-in plays a job of thousands of ranks in one process.

It runs the rank's command once on each node with `DESCRIBE` set. The benchmark's stand-in then only says how it was
started, and its module's `run_job` computes and prints the whole job.
"""

import json
import os

from .standin import Refusal, load

DESCRIBE = "SIMULATED_LAUNCH"


def describe_rank(module, name, args):
    """For a benchmark's stand-in: True if a launcher was only asking, and has now been answered."""
    if DESCRIBE in os.environ:
        print(json.dumps([module, name, args, dict(os.environ)]))
    return DESCRIBE in os.environ


def play(ranks):
    """`ranks` holds, for each node: the node, the finished rank's command, and its number of processes."""
    for node, result, _count in ranks:
        if result.returncode or not result.stdout:
            raise Refusal(f"{result.stderr}A process on {node.name} could not start.", 127)
    described = [(node, json.loads(result.stdout), count) for node, result, count in ranks]
    module, name, args, _env = described[0][1]
    return load(module).run_job(name, args, [(node, rank[3], count) for node, rank, count in described])
