"""The types of report.json. meta/report.schema.json says what each key means."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from .cabling import Basis
from .evidence.rule import NodeStatus
from .finding import RemedyKind, Status
from .networks import Role

SCHEMA_VERSION = 1

ReportedStatus = Literal[NodeStatus, "not_selected"]
ReportVerdict = Literal["ready", "audited", "not_ready"]
PartKind = Literal["system", "accelerator", "adapter", "drive"]
SchedulerName = Literal["slurm", "kubernetes"]
NewsKind = Literal["failure", "recovery", "warning", "part", "setting", "counter"]


class WaiverRecord(TypedDict):
    reason: str
    expires: str | None


class _InNewerTests(TypedDict, total=False):
    on_cpu: bool
    max_bytes: int
    across_domains: bool


class LoadTestRecord(_InNewerTests):
    name: str
    effort: int
    nodes: int


class _OnSomeFindings(TypedDict, total=False):
    test: LoadTestRecord
    seen_at: str
    switch_ports: list[str]
    serials: list[str]


class FindingRecord(_OnSomeFindings):
    check: str
    status: Status
    component: str | None
    observed: Any
    expected: Any
    source: str | None
    remedy: str | None
    remedy_kind: RemedyKind | None
    waiver: WaiverRecord | None


class AcceptedRecord(TypedDict):
    check: str
    reason: str
    component: str | None
    status: Status
    observed: str


class ChangeRecord(TypedDict):
    setting: str
    component: str | None
    before: object
    after: object


class RailRecord(TypedDict):
    name: str
    device: str
    port: int
    pci_address: str | None
    link_layer: str | None
    is_active: bool
    rate_gbits_s: float | None


class PortRoleRecord(TypedDict):
    role: Role
    reason: str


class ManagementRecord(TypedDict):
    interface: str
    address: str
    subnet: str
    reason: str


class DoubtRecord(TypedDict):
    question: str
    variable: str


class NetworksRecord(TypedDict):
    rails: list[RailRecord]
    roles: dict[str, PortRoleRecord]
    management: ManagementRecord | None
    doubts: list[DoubtRecord]


class RailResultRecord(TypedDict):
    gbits_s: float | None
    pass_mark_gbits_s: float | None
    partner: str | None
    command: str | None


class _Measured(TypedDict, total=False):
    program: str | None  # Older reports lack these.
    pass_mark_basis: str | None


class CollectiveRecord(_Measured):
    operation: str
    nodes: int
    ranks: int | None
    busbw_gbytes_s: float | None
    pass_mark_gbytes_s: float | None
    curve: list[tuple[int, float]]
    command: str | None


class _InNewerMeasurements(TypedDict, total=False):
    ballots: dict[str, dict[str, dict[str, int]]]


class MeasurementsRecord(_InNewerMeasurements):
    rails: dict[str, RailResultRecord]
    collectives: list[CollectiveRecord]
    figures: dict[str, list[float]]
    software: dict[str, str]


class _InNewerParts(TypedDict, total=False):
    slot: str | None


class PartRecord(_InNewerParts):
    kind: PartKind
    name: str
    model: str | None
    serial: str | None
    firmware_version: str | None
    pci_address: str | None


class CableRecord(TypedDict):
    name: str
    rail: str
    switch_id: str
    switch: str
    port: str | None
    link: str | None
    basis: Basis
    is_as_planned: bool
    is_on_spine: bool


class CablingRecord(TypedDict):
    cables: list[CableRecord]
    leaf_group: str | None


class _InNewerKnownAs(TypedDict, total=False):
    serial: str | None


class KnownAsRecord(_InNewerKnownAs):
    inspected_at: str
    pool: str | None
    schedulers: list[SchedulerName]
    hostname: str | None
    slurm_name: str | None
    kubernetes_name: str | None
    machine_id: str | None
    system_uuid: str | None
    boot_id: str | None


class FailureRecord(TypedDict):
    check: str
    since: str
    cleared_at: str | None


class ReadyRecord(TypedDict):
    at: str
    passed: list[str]


class NewsRecord(TypedDict):
    kind: NewsKind
    subject: str
    component: str | None
    before: object
    after: object


class _OnSomeNodes(TypedDict, total=False):
    known_as: KnownAsRecord
    failures: list[FailureRecord]
    last_ready: ReadyRecord | None
    replaced_at: str | None
    is_held: bool
    phase_seconds: dict[str, int]
    news: list[NewsRecord]
    variables: int  # on those with a result; the other keys are on those that were inspected
    networks: NetworksRecord
    cabling: CablingRecord
    measurements: MeasurementsRecord
    parts: list[PartRecord]
    topology: int | None
    facts_like: str | None
    facts: dict[str, Any]


class NodeRecord(_OnSomeNodes):
    status: ReportedStatus
    last_known: ReportedStatus | None
    reason: str | None
    pool: str | None
    address: str | None
    is_live: bool | None
    checked_at: str | None
    asked: list[str]
    pending_changes: list[ChangeRecord]
    changes: list[ChangeRecord]
    since_baseline: list[ChangeRecord]
    not_tested: dict[str, str]
    accepted: list[AcceptedRecord]
    findings: list[FindingRecord]


class PoolCollectiveRecord(CollectiveRecord):
    checked_at: str


class AttemptRecord(TypedDict):
    test: str
    step: str
    nodes: list[str]
    is_quiet: bool
    unit: str
    figures: dict[str, list[float | None]]
    problem: str | None


class BandRecord(TypedDict):
    low: list[float | None]
    median: list[float | None]
    high: list[float | None]
    outliers: dict[str, list[float | None]]
    more_outliers: int


class SoakSummaryRecord(TypedDict):
    began_at: str
    planned_s: int
    duration_s: int
    shortest_s: int
    nodes: int
    is_recovered: bool
    is_on_cpu: bool
    step_s: float
    figures: dict[str, BandRecord]


class TrainingRecord(TypedDict):
    nodes: int
    devices: int
    model: str
    tokens_s: float
    flops_utilisation: float | None
    scaling_efficiency: float | None
    first_loss: float
    last_loss: float
    latency_us: float


class StorageRecord(TypedDict):
    path: str
    nodes: int
    write_gbytes_s: float
    read_gbytes_s: float
    read_iops: float


class _InNewerPools(TypedDict, total=False):
    soaks: list[SoakSummaryRecord]
    training: list[TrainingRecord]
    storage: list[StorageRecord]


class PoolRecord(_InNewerPools):
    nodes: list[str]
    collectives: list[PoolCollectiveRecord]
    attempts: list[AttemptRecord]


class SuspectRecord(TypedDict):
    identity: str
    node: str
    component: str | None
    check: str
    observed: str
    seen_on: str
    needs_replacing: bool


class TopologyRecord(TypedDict):
    rails: list[str]
    distances: dict[str, list[str | None]]


class SwitchRecord(TypedDict):
    name: str
    model: str | None
    level: int
    is_counted: bool


class LinkRecord(TypedDict):
    switch: str
    port: int
    peer: str
    peer_port: int
    width: int | None
    speed: str | None


class PortCountsRecord(TypedDict):
    switch: str
    port: int
    counts: dict[str, int]


class FabricFindingRecord(TypedDict):
    finding: FindingRecord
    ports: list[tuple[str, int]]


class SubnetRecord(TypedDict):
    source: str
    read_at: str
    switches: dict[str, SwitchRecord]
    links: list[LinkRecord]
    host_links: list[LinkRecord]
    missing: list[LinkRecord]
    absent: dict[str, str]
    errors: list[PortCountsRecord]
    findings: list[FabricFindingRecord]
    not_tested: dict[str, str]


class RunRecord(TypedDict):
    id: str
    started_at: str
    finished_at: str
    check_mode: bool
    tags: list[str]
    skip_tags: list[str]


class BaselineRecord(TypedDict):
    path: str
    run_id: str
    finished_at: str
    rechecked: list[str]
    partners: list[str]


class HistoryRecord(TypedDict):
    is_afresh: bool
    accounts_for: dict[str, str | None]
    ignored: list[str]
    replaced: list[str]
    partners: list[str]


class SliceRecord(TypedDict):
    path: str
    run_id: str
    started_at: str
    nodes: list[str]


class MergeRecord(TypedDict):
    parts: list[SliceRecord]
    is_size_known: bool
    missing: list[str]
    superseded: list[str]
    not_in_inventory: list[str]
    pools_named_apart: list[list[str]]


class WatchRecord(TypedDict):
    since: str | None
    at_work: list[str]
    news: list[NewsRecord]


class OrderRecord(TypedDict):
    pool: str
    item: str
    ordered: str | None
    delivered: dict[str, int]
    failing: int


class _InNewerReports(TypedDict, total=False):
    cluster_name: str | None
    order: list[OrderRecord]
    watch: WatchRecord | None
    subnets: list[SubnetRecord]


class Report(_InNewerReports):
    schema_version: int
    verdict: ReportVerdict
    partial: bool
    node_count: int | None
    counts: dict[ReportedStatus, int]
    run: RunRecord
    baseline: BaselineRecord | None
    history: HistoryRecord
    merge: MergeRecord | None
    pools: dict[str, PoolRecord]
    checks: dict[str, str]
    suspects: list[SuspectRecord]
    topologies: list[TopologyRecord]
    variables: list[dict[str, object]]
    nodes: dict[str, NodeRecord]
