"""The numbers that benchmarks hand to the report, which stores and draws them."""

from __future__ import annotations

from dataclasses import dataclass, field

from .soaks import PoolSoak


@dataclass
class RailResult:
    """The best that a rail moved with any partner."""

    gbits_s: float | None  # None if no transfer ended
    pass_mark_gbits_s: float | None
    partner: str | None = None
    command: str | None = None


@dataclass
class CollectiveResult:
    operation: str  # such as all_reduce
    nodes: int
    ranks: int | None
    busbw_gbytes_s: float | None  # the figure that was judged
    pass_mark_gbytes_s: float | None
    curve: list[tuple[int, float]] = field(default_factory=list)  # message bytes, and bus bandwidth in GB/s
    command: str | None = None
    program: str | None = None  # what measured, in words
    pass_mark_basis: str | None = None


@dataclass
class AttemptResult:
    """One run of one test, whatever became of it."""

    test: str  # rdma, or a collective such as all_reduce
    step: str  # such as "pairs, round 2"
    nodes: list[str]
    is_quiet: bool  # a retest, with few others running
    unit: str
    figures: dict[str, list[float | None]]  # by rail, one for each direction; by collective, one for each repeat
    problem: str | None = None


@dataclass
class TrainingResult:
    """A job over a pool, or the median of its nodes alone."""

    nodes: int  # in one job
    devices: int
    model: str
    tokens_s: float
    flops_utilisation: float | None  # a share of the maker's peak
    scaling_efficiency: float | None  # a share of what the same nodes trained alone
    first_loss: float
    last_loss: float
    latency_us: float  # of a small all-reduce


@dataclass
class StorageSpeeds:
    """One node's, or the sum of several that ran at once."""

    path: str
    nodes: int
    write_gbytes_s: float
    read_gbytes_s: float
    read_iops: float


@dataclass
class Measurements:
    rails: dict[str, RailResult] = field(default_factory=dict)  # by rail name
    collectives: list[CollectiveResult] = field(default_factory=list)
    figures: dict[str, list[float]] = field(default_factory=dict)  # the last known of each kind, for `peer_figures`
    # By kind of device and computation: how many of its devices last gave each digest.
    ballots: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)  # command, and what it printed; for failed tests only
    software: dict[str, str] = field(default_factory=dict)  # the versions that its runs loaded


@dataclass
class PoolMeasurements:
    collectives: list[CollectiveResult] = field(default_factory=list)  # across the pool's nodes
    attempts: list[AttemptResult] = field(default_factory=list)  # all of them, in order
    pair_gbytes_s: list[float] = field(default_factory=list)  # each node's best all-reduce with a partner
    soaks: list[PoolSoak] = field(default_factory=list)
    training: list[TrainingResult] = field(default_factory=list)
    storage: list[StorageSpeeds] = field(default_factory=list)


def kind(test: str, *conditions: object) -> str:
    """Figures of one kind can be compared: the same test, with the same message size or framework."""
    return " ".join(map(str, (test, *conditions)))
