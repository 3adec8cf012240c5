"""CPU time and memory of the report on a large cluster.

    PYTHONPATH=collections:tests python tests/benchmarks/large_report.py NODES [FOLDER]

The nodes are copies of a simulated one, with one in fifty broken, and their benchmark figures are made up.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from ansible_collections.gpu_cluster.readiness.plugins.module_utils._facts import NodeFacts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspection import absorb_facts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model import Node, Run
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck.baseline import open_baseline
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._records import load
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._variables.validation import validate
from support.reports import add_made_up_benchmarks, fleet_facts, sample_facts, write_report


def large_run(count, scratch):
    broken = [sample_facts(scratch / fault, [fault]) for fault in ("rail_degraded", "hbm_failing")]
    exceptions = {number: broken[number // 50 % 2] for number in range(3, count, 50)}
    variables = validate({})
    copies = fleet_facts(count, sample_facts(scratch / "healthy"), exceptions)
    run = Run({name: Node(name, variables, inspected=load(NodeFacts, facts)) for name, facts in copies})
    absorb_facts(run)
    slow = [node.name for node in run.nodes.values() if node.networks.rails[0].rate_gbits_s == 200]
    add_made_up_benchmarks(run, {(name, "mlx5_0"): 196 for name in slow})
    return run


def open_as_baseline(folder, names):
    variables = validate({"readiness_baseline": str(folder), "readiness_root": "/simulated"})
    run = Run({names[0]: Node(names[0], variables)}, names[1:])
    open_baseline(run, lambda wanted: {name: Node(name, variables) for name in wanted})


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main(count, parent=None):
    with tempfile.TemporaryDirectory() as scratch:
        run = large_run(int(count), Path(scratch))
        before_mb, started = peak_mb(), time.process_time()
        folder = write_report(run, parent or Path(scratch, "reports"))
        print(
            f"writing: {time.process_time() - started:.1f} s of CPU; peak {before_mb} MB before, {peak_mb()} MB after"
        )
        for name in ("report.json", "report.html", "junit.xml"):
            print(f"  {name}: {(folder / name).stat().st_size / 1e6:.1f} MB")
        names, started = list(run.nodes), time.process_time()
        del run
        open_as_baseline(folder, names)
        print(f"opening it as a baseline: {time.process_time() - started:.1f} s of CPU; peak {peak_mb()} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
