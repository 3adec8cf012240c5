"""The parts of a cluster, written and merged in process."""

import datetime
import json
import re
from pathlib import Path

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._merge import stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Node
from lab.simulator import addresses
from support.engine import new_run, validate
from support.reports import add_made_up_benchmarks, fleet_facts, read_report, write_report
from support.runs import judged

_FIRST_NODES_ADDRESS = re.compile(r'(?<=")198\.18\.\d+\.11(?=["/])')


def addressed(facts, number):
    """Facts with the addresses of that node of a simulated cluster."""

    def moved(match):
        return addresses.to_text(addresses.to_number(match[0]) + number - 1)

    return json.loads(_FIRST_NODES_ADDRESS.sub(moved, json.dumps(facts)))


def pod_facts(numbers, sample):
    """By name, copies of `sample` with identities and addresses of their own."""
    copies = enumerate(fleet_facts(max(numbers), sample), 1)
    return {name: addressed(facts, number) for number, (name, facts) in copies if number in numbers}


def checked(facts_by_node, audit=False, hours_ago=0, **variables):
    """A part's run, ready to be written."""
    run = judged(facts_by_node, audit, **variables)
    run.started_at -= datetime.timedelta(hours=hours_ago)
    for node in run.nodes.values():
        node.connection_address = node.name
    if not audit:
        add_made_up_benchmarks(run)
    return run


class Merged:
    def __init__(self, paths, parent, inventory=(), address=str, **variables):
        given = {"readiness_merge_paths": list(map(str, paths)), "readiness_report_dir": str(parent), **variables}
        shared = validate(given)
        run = new_run({name: Node(name, shared, address(name)) for name in inventory or ["localhost"]})
        stages.plan(run)
        self.folder = Path(stages.write(run).values["folder"])
        self.summary, self.error = run.summary.message.lstrip(), run.summary.error

    @property
    def report(self):
        return read_report(self.folder)

    def statuses(self):
        return [record["status"] for record in self.report["nodes"].values()]

    def problems(self):
        """The nodes of each `(check, status)` that is a warning or worse, and not waived."""
        found = {}
        for name, record in self.report["nodes"].items():
            for it in record["findings"]:
                if it["status"] in ("warn", "fail", "unknown") and not it["waiver"]:
                    found.setdefault((it["check"], it["status"]), set()).add(name)
        return found


def write_part(parent, facts_by_node, **options):
    return write_report(checked(facts_by_node, **options), parent)
