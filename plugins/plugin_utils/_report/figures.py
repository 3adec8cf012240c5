"""A report's headline figures, a line for each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from .._base.clock import length
from .._fabric.switch_checks import oversubscription
from .._model.evidence import proofs
from .._model.report_types import (
    CollectiveRecord,
    PoolCollectiveRecord,
    Report,
    SoakSummaryRecord,
    StorageRecord,
    TrainingRecord,
)
from .._model.subnets import Subnet
from .._store.records import subnet_in
from .wording import as_text, counted

_SUBNETS_SHOWN = 4


def _slowest(results: list[PoolCollectiveRecord]) -> list[PoolCollectiveRecord]:
    return sorted(results, key=lambda it: it["busbw_gbytes_s"] or math.inf)[:1]


def pass_mark(results: Sequence[CollectiveRecord]) -> str:
    """The highest of them. Whoever reads a pass mark must learn if no published figure stands behind it."""
    is_derived = any(it.get("pass_mark_basis") == "derived" for it in results)
    highest = max(it["pass_mark_gbytes_s"] or 0 for it in results)
    return f"pass mark {highest:.1f}" + ", derived, not published" * is_derived


def lines(document: Report) -> Iterator[str]:
    """Each pool's first collective, its slowest domain and its other tests. In a merge, each from its worst slice."""
    for name, pool in document["pools"].items():
        in_domains = [it for it in pool["collectives"] if it["operation"].startswith(proofs.IN_DOMAIN)]
        over_rails = [it for it in pool["collectives"] if it["operation"] == proofs.RAILS_COLLECTIVE]
        results = [it for it in pool["collectives"] if it not in in_domains and it not in over_rails][:1]
        if results and document["merge"]:
            alike = [it for it in pool["collectives"] if it["operation"] == results[0]["operation"]]
            results = _slowest(alike)
        for result in (*results, *_slowest(in_domains), *_slowest(over_rails)):
            if result["busbw_gbytes_s"] is not None:
                mark = f" ({pass_mark([result])})" if result["pass_mark_gbytes_s"] else ""
                earlier = (
                    "" if result["checked_at"] == document["run"]["started_at"] else f", on {result['checked_at']}"
                )
                operation = "all_reduce in the slowest domain" if result in in_domains else result["operation"]
                across = f"{operation} across {counted(result['nodes'], 'node')}"
                where = ", slowest part" if document["merge"] else ""
                yield f"Pool {name}{where}: {across} at {result['busbw_gbytes_s']:.1f} GB/s{mark}{earlier}"
                if result.get("program") and result in results:
                    yield f"Pool {name}: measured by {as_text(result['program'])}"
        soaks = sorted(pool.get("soaks", ()), key=lambda it: it["duration_s"])
        yield from (soak_line(name, soak) for soak in (soaks[:1] if document["merge"] else soaks))
        trained = sorted(pool.get("training", ()), key=lambda it: (-it["nodes"], it["tokens_s"]))
        yield from (_training_line(name, result) for result in trained[:1])
        storage = {
            (it["path"], it["nodes"] > 1): it
            for it in sorted(pool.get("storage", ()), key=lambda it: -it["read_gbytes_s"])
        }
        yield from (_storage_line(name, storage[key]) for key in sorted(storage))
    yield from (fabric_line(subnet_in(subnet)) for subnet in document.get("subnets", ())[:_SUBNETS_SHOWN])


def fabric_line(subnet: Subnet) -> str:
    ratios, said = oversubscription(subnet), ""
    if ratios:
        usual, worst = (f"{ratio:.3g}:1" for ratio in (ratios.usual, ratios.worst))
        said = f"; oversubscription {usual}" + (f", and {worst} on {as_text(ratios.worst_leaf)}" * (worst != usual))
    return f"Fabric: {subnet.summary()}{said}"


def soak_line(pool: str, soak: SoakSummaryRecord) -> str:
    what = f"an earlier run's soak, from {as_text(soak['began_at'])}," if soak["is_recovered"] else "the soak"
    shortest = (
        f", the shortest for {length(soak['shortest_s'])}" if soak["shortest_s"] < 0.9 * soak["duration_s"] else ""
    )
    loaded = counted(soak["nodes"], "node") + "' CPUs" * soak["is_on_cpu"]
    lasted = f"{length(soak['duration_s'])} ({length(soak['planned_s'])} planned)"
    return f"Pool {pool}: {what} loaded {loaded} for {lasted}{shortest}"


def _training_line(pool: str, result: TrainingRecord) -> str:
    shares = {
        "model FLOPs utilisation": result["flops_utilisation"],
        "scaling efficiency": result["scaling_efficiency"],
    }
    parts = [
        f"{result['tokens_s']:,.0f} tokens/s",
        *(f"{name} {it:.0%}" for name, it in shares.items() if it is not None),
    ]
    loss = f"loss from {result['first_loss']:.3g} to {result['last_loss']:.3g}"
    where = f"Pool {pool}: training on {counted(result['nodes'], 'node')}"
    return f"{where} at {', '.join(parts)}; {loss} ({as_text(result['model'])})"


def _storage_line(pool: str, speeds: StorageRecord) -> str:
    who = "one node" if speeds["nodes"] == 1 else f"{speeds['nodes']} nodes at once"
    rates = f"{speeds['write_gbytes_s']:.3g} GB/s written, {speeds['read_gbytes_s']:.3g} read"
    return (
        f"Pool {pool}: {as_text(speeds['path'])} from {who}: {rates}, {speeds['read_iops']:,.0f} random reads a second"
    )
