"""CPU time and memory of the whole playbook merge_reports.yml, with the inventory, on slices of 512 nodes or fewer.

    PYTHONPATH=collections:tests python tests/benchmarks/large_merge.py NODES...

The nodes are copies of a simulated one, with one in fifty broken, and their benchmark figures are made up.
"""

import math
import sys
import tempfile
from pathlib import Path

from support.parts import addressed, write_part
from support.reports import fleet_facts, sample_facts
from support.runs import PROJECT
from usage import measure

_SLICE = 512


def write_slices(folder, count):
    broken = dict.fromkeys(range(3, count, 50), sample_facts(folder / "broken", ["rail_degraded"]))
    copies = enumerate(fleet_facts(count, sample_facts(folder / "healthy"), broken), 1)
    nodes, slices = [(name, addressed(facts, number)) for number, (name, facts) in copies], math.ceil(count / _SLICE)
    for offset in range(slices):
        write_part(folder / "parts", dict(nodes[offset::slices]), readiness_node_count=count)
    (folder / "inventory").write_text("".join(f"{name}\n" for name, _facts in nodes))


def main(count):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_slices(folder, count)
        command = [Path(sys.executable).with_name("ansible-playbook"), PROJECT / "merge_reports.yml", "-i", "inventory"]
        usage = measure([*command, "-e", "readiness_merge_paths=parts"], folder / "log", cwd=folder)
        headline = (folder / "reports/latest/summary.md").read_text().splitlines()[0].lstrip("# ")
        print(f"{usage.cpu_s:.1f} s of CPU, {usage.largest_mb:.0f} MB in the largest process; {headline}")


if __name__ == "__main__":
    for nodes in sys.argv[1:]:
        main(int(nodes))
