"""The variables, without their prefix. `make docs` generates this file from the roles' argument specs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class PassMarks:
    rail_gbits_s: float | None
    node_gbytes_s: float | None
    pair_gbytes_s: float | None
    domain_gbytes_s: float | None
    pool_gbytes_s: float | None
    all_gather_gbytes_s: float | None
    reduce_scatter_gbytes_s: float | None
    all_to_all_gbytes_s: float | None
    host_copy_gbytes_s: float | None
    peer_copy_gbytes_s: float | None
    memory_gbytes_s: float | None
    rail_latency_us: float | None
    all_reduce_latency_us: float | None
    storage_read_gbytes_s: float | None
    storage_write_gbytes_s: float | None
    below_peers_percent: float


@dataclass(frozen=True)
class Expect:
    accelerator_count: int | None
    accelerator_model: str | None
    accelerator_firmware_version: str | None
    driver_version: str | None
    nvlink_count: int | None
    domain_node_count: int | None
    power_limit_w: float | None
    rail_count: int | None
    rail_gbits_s: float | None
    rail_firmware_version: str | None
    rail_mtu: int | None
    kernel_version: str | None
    cpu_count: int | None
    host_memory_gib: float | None
    dimm_count: int | None
    nvme_count: int | None
    mounts: list[str] | None
    containers: bool | None


@dataclass(frozen=True)
class Thresholds:
    temperature_c: float
    memory_temperature_c: float
    corrected_ecc_errors: int
    lifetime_corrected_ecc_errors: int
    retired_pages: int
    corrected_host_memory_errors: int
    host_memory_tolerance_percent: float
    disk_warn_percent: float
    disk_fail_percent: float
    idle_memory_mib: int
    link_flaps: int
    clock_skew_s: float
    raw_bit_error_rate: float


@dataclass(frozen=True)
class WaiverEntry:
    check: str
    reason: str
    nodes: list[str] | None
    component: str | None
    observed: str | None
    expires: str | None


@dataclass(frozen=True)
class CustomCheckEntry:
    name: str
    query: str
    expected: Any
    severity: Literal["fail", "warn"]
    remedy: str | None


@dataclass(frozen=True)
class Options:
    collectives: list[Literal["all_reduce", "all_gather", "reduce_scatter", "all_to_all"]] | None
    soak_s: int | None
    soak_stagger_s: int
    collective_max_bytes: int | None
    collective_iterations: int | None
    benchmark_profile: Literal["quick", "standard", "burn_in"]
    rack: str | None
    all_pairs: bool
    peer_timeout_s: int
    pass_marks: PassMarks
    gpu_clocks: Literal["application", "lock", "leave"]
    dcu_performance_level: Literal["leave", "auto", "high"]
    acs: Literal["report", "disable"]
    acs_bridges: list[str]
    acs_force: bool
    firewall: Literal["trust_peers", "disable", "leave"]
    firewall_extra_peers: list[str]
    firewall_prune: bool
    firewall_confirm_within_s: int
    persist: Literal["changed", "always"]
    ignore_busy: bool
    resident_processes: list[str]
    slurm_job_id: str | None
    lease_s: int
    take_over: bool
    dcgm_level: Literal[0, 1, 2, 3, 4]
    log_paths: list[str]
    log_since: str | None
    log_until: str | None
    log_slurm_job_id: str | None
    log_layout: Literal["auto", "per_host", "folder_per_node"]
    log_signatures: list[dict[str, Any]]
    log_max_events: int
    log_scan_timeout_s: int
    drain_cap_percent: float
    drain_max_age_hours: float
    drain_schedulers: list[Literal["slurm", "kubernetes"]]
    fabric_dump: list[str]
    cabling_plan: str | None
    framework_python: str
    framework_image: str | None
    framework_setup_script: str | None
    frameworks: list[Literal["pytorch", "tensorflow", "paddle", "mindspore"]]
    framework_timeout_s: int
    job_user: str | None
    matmul_tflops: float | None
    expect: Expect
    pool: str | None
    rails: list[str]
    storage_subnets: list[str]
    management_subnet: str | None
    thresholds: Thresholds
    waivers: list[WaiverEntry]
    custom_checks: list[CustomCheckEntry]
    launcher: Literal["auto", "mpirun", "container", "pyxis", "srun", "torch"]
    launcher_port: int
    launcher_user: str
    launcher_timeout_s: int | None
    nccl_env: dict[str, str | None]
    container_image: str | None
    container_archive: str | None
    container_url: str | None
    container_checksum: str | None
    slurm_partition: str | None
    slurm_reservation: str | None
    slurm_mpi: str
    slurm_arguments: list[str]
    slurm_submit_memlock_unlimited: bool
    torch_device_type: Literal["accelerator", "cpu"]
    merge_paths: list[str]
    merge_host: str | None
    merge_max_age_hours: float
    hosts: str
    report_dir: str
    probe_timeout: int
    tool_paths: list[str]
    library_paths: list[str]
    max_parallel: int | None
    root: str
    kubeconfig: str | None
    kube_context: str | None
    baseline: str | None
    max_age_hours: float
    partner: str | None
    cluster_name: str | None
    report_copy_host: str | None
    report_copy_dir: str
    keep_reports: int | None
    prometheus_dir: str | None
    node_count: int | None
    storage_paths: list[str]
    storage_size_mib: int
    tools_variant: Literal["auto", "cuda12", "cuda12.8", "cuda13", "cpu"]
    tools_dir: str
    tools_archive: str | None
    tools_url: str | None
    tools_checksum: str | None
    tools_cache_dir: str | None
    tools_build_only: bool
    tools_architecture: Literal["x86_64", "aarch64"] | None
