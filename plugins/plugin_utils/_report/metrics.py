"""metrics.prom, in Prometheus' text format. A label never holds a message, and a sample never has a time stamp."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from .._base import clock
from .._base.lines import printable
from .._model.report_types import CollectiveRecord, FindingRecord, NodeRecord, PoolRecord, Report
from .._model.run import Node
from .._recheck.parts import memory_counters, port_errors
from . import digest
from .document import STATUSES

NAME = "metrics.prom"
_PREFIX = "gpu_cluster_readiness"
_LONGEST_LABEL = 200
_GBIT, _GBYTE = 1e9 / 8, 1e9

_HELP = {
    "run_timestamp_seconds": "When the last run ended.",
    "run_duration_seconds": "How long the last run took.",
    "verdict": "1 for the last run's verdict, and 0 for the others.",
    "nodes": "The number of nodes with each status, as last known.",
    "node_status": "1 for the status that a node was last known to have.",
    "node_checked_timestamp_seconds": "When the run began that a node's status comes from.",
    "check_failed": "1 for each failure that stands. One of the fabric has no node.",
    "check_unknown": "1 for each check that could not be judged.",
    "check_warned": "1 for each warning.",
    "check_waived": "1 for each finding that a waiver accepts.",
    "accelerator_temperature_celsius": "An accelerator's temperature.",
    "accelerator_memory_errors_total": "What an accelerator's memory has counted.",
    "rail_errors_total": "The sum of a rail's error counters.",
    "rail_link_bytes_per_second": "The rate of a rail's link, which is 0 while it is down.",
    "rail_bandwidth_bytes_per_second": "What a rail moved in the RDMA test.",
    "rail_pass_mark_bytes_per_second": "The least that a rail had to move.",
    "node_collective_bytes_per_second": "The bus bandwidth of a collective within a node.",
    "node_collective_pass_mark_bytes_per_second": "The least that it had to reach.",
    "pool_collective_bytes_per_second": "The bus bandwidth of a collective across a pool.",
    "pool_collective_pass_mark_bytes_per_second": "The least that it had to reach.",
    "training_tokens_per_second": "The speed of the training job.",
    "storage_bytes_per_second": "What fio moved.",
}
_FINDINGS = {"fail": "check_failed", "unknown": "check_unknown", "warn": "check_warned"}

_Sample = tuple[str, Mapping[str, object], float | None]


def text(document: Report, nodes: Mapping[str, Node]) -> str:
    """Like the hostfile, it describes the whole cluster as last known."""
    series: dict[str, dict[str, float]] = {name: {} for name in _HELP}
    for name, labels, value in _samples(document, nodes):
        # Prometheus refuses a series that is there twice. Of a test that ran in several groups, the worst counts.
        if value is not None:
            key = ",".join(f'{label}="{_escaped(it)}"' for label, it in labels.items() if it is not None)
            series[name][key] = min(value, series[name].get(key, value))
    lines = []
    for name, samples in ((f"{_PREFIX}_{name}", samples) for name, samples in series.items() if samples):
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP {name} {_HELP[name.removeprefix(f'{_PREFIX}_')]}", f"# TYPE {name} {kind}"]
        lines += [f"{name}{f'{{{key}}}' if key else ''} {value:.15g}" for key, value in samples.items()]
    return "\n".join(lines) + "\n"


def place(content: str, folder: str) -> str | None:
    """For a textfile collector, which reads every `*.prom` at any moment. Returns what went wrong."""
    target = Path(folder).expanduser().absolute() / f"{_PREFIX}.prom"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{_PREFIX}-", dir=target.parent) as drafts:
            draft = Path(drafts, "draft")
            draft.write_text(content, encoding="utf-8")
            draft.chmod(0o644)  # The exporter is another user.
            os.replace(draft, target)
    except OSError as error:
        return f"The metrics could not be placed in readiness_prometheus_dir {target.parent} ({error.strerror})."
    return None


def _escaped(value: object) -> str:
    return printable(str(value)[:_LONGEST_LABEL]).replace("\\", "\\\\").replace('"', '\\"')


def _samples(document: Report, nodes: Mapping[str, Node]) -> Iterator[_Sample]:
    began, ended = (
        clock.parsed(it).timestamp() for it in (document["run"]["started_at"], document["run"]["finished_at"])
    )
    yield "run_timestamp_seconds", {}, ended
    yield "run_duration_seconds", {}, ended - began
    yield from (("verdict", {"verdict": it}, it == document["verdict"]) for it in ("ready", "audited", "not_ready"))
    by_status = digest.nodes_by(document, lambda record: [record["last_known"] or record["status"]])
    yield from (("nodes", {"status": status}, len(by_status.get(status, ()))) for status in STATUSES)
    yield from _of_findings(None, digest.fabric_findings(document))
    for name, record in document["nodes"].items():
        yield from _of_record(name, record)
        if name in nodes and nodes[name].has_accelerator:
            yield from _of_hardware(nodes[name])
    for name, pool in document["pools"].items():
        yield from _of_pool(name, pool)


def _of_findings(node: str | None, findings: list[FindingRecord]) -> Iterator[_Sample]:
    for it in (it for it in findings if it["status"] in _FINDINGS):
        name = "check_waived" if it["waiver"] else _FINDINGS[it["status"]]
        yield name, {"node": node, "check": it["check"], "part": it["component"]}, 1


def _of_record(node: str, record: NodeRecord) -> Iterator[_Sample]:
    pool = record["known_as"]["pool"] if "known_as" in record else None
    yield "node_status", {"node": node, "pool": pool, "status": record["last_known"] or record["status"]}, 1
    if record["checked_at"]:
        yield "node_checked_timestamp_seconds", {"node": node}, clock.parsed(record["checked_at"]).timestamp()
    yield from _of_findings(node, record["findings"])
    if "measurements" not in record:
        return
    for rail, result in record["measurements"]["rails"].items():
        about = {"node": node, "part": rail}
        yield "rail_bandwidth_bytes_per_second", about, _times(result["gbits_s"], _GBIT)
        yield "rail_pass_mark_bytes_per_second", about, _times(result["pass_mark_gbits_s"], _GBIT)
    for collective in record["measurements"]["collectives"]:
        yield from _of_collective("node", {"node": node}, collective)


def _of_hardware(node: Node) -> Iterator[_Sample]:
    for device in node.facts.gpu.devices:
        about = {"node": node.name, "part": device.name}
        yield "accelerator_temperature_celsius", about, device.temperature_c
        for kind, count in memory_counters(node, device).items():
            yield "accelerator_memory_errors_total", {**about, "kind": kind.split()[0]}, count
    ports = {port.name: port for port in node.facts.rdma.ports}
    for rail in node.networks.rails:
        about = {"node": node.name, "part": rail.name}
        yield "rail_link_bytes_per_second", about, _times(rail.rate_gbits_s, _GBIT) if rail.is_active else 0
        if rail.name in ports:
            yield "rail_errors_total", about, sum(port_errors(ports[rail.name]).values())


def _of_pool(name: str, pool: PoolRecord) -> Iterator[_Sample]:
    for collective in pool["collectives"]:
        yield from _of_collective("pool", {"pool": name, "nodes": collective["nodes"]}, collective)
    for job in pool.get("training", ()):
        yield "training_tokens_per_second", {"pool": name, "nodes": job["nodes"]}, job["tokens_s"]
    for it in pool.get("storage", ()):
        about = {"pool": name, "path": it["path"], "nodes": it["nodes"]}
        yield "storage_bytes_per_second", {**about, "direction": "read"}, it["read_gbytes_s"] * _GBYTE
        yield "storage_bytes_per_second", {**about, "direction": "write"}, it["write_gbytes_s"] * _GBYTE


def _of_collective(scope: str, about: Mapping[str, object], result: CollectiveRecord) -> Iterator[_Sample]:
    about = {**about, "operation": result["operation"]}
    yield f"{scope}_collective_bytes_per_second", about, _times(result["busbw_gbytes_s"], _GBYTE)
    yield f"{scope}_collective_pass_mark_bytes_per_second", about, _times(result["pass_mark_gbytes_s"], _GBYTE)


def _times(figure: float | None, factor: float) -> float | None:
    return None if figure is None else figure * factor
