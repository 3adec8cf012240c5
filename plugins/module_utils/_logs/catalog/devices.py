"""Errors of the CUDA, HIP and CANN runtimes."""

from __future__ import annotations

from ..signature import FAULT, NOTE, Signature

_HYGON_FORUM = "Hygon developer forum, June 2022 (DTK 22.04.1)"
_INVALID_ADDRESS = r"Invalid address access: (?P<memory_address>0x{}), Error code: (?P<error_code>\d+)"

SIGNATURES = [
    Signature(
        "device.out_of_memory",
        FAULT,
        [
            "CUDA out of memory",
            "HIP out of memory",
            "NPU out of memory",
            "error: out of memory",
            "failure 'out of memory'",
            "failure 2 'out of memory'",
            "Out of memory error on GPU",
            "OOM when allocating tensor",
        ],
        fields=[
            r"\b[GN]PU (?P<device>\d+)(?: has|;|\.)",
            r"Tried to allocate (?P<requested>[\d.]+ \w+)",
            r"(?P<free>[\d.]+ \w+) (?:is )?free",
        ],
        title="Device out of memory",
        meaning="The accelerator's own memory was full. More host memory would not help.",
        remedy="Lower the batch size or sequence length, or use activation checkpointing or sharding. If the message "
        "lists other processes on the device, check that each rank selects its own device first.",
        source="PyTorch manual, CUDA semantics: memory management",
    ),
    Signature(
        "device.memory_error",
        FAULT,
        ["uncorrectable ECC error", "uncorrectable NVLink error"],
        title="Uncorrectable device error",
        meaning="The device's memory or an NVLink returned data that could not be corrected.",
        remedy="Drain the node, reset the GPU and run cluster_ready.yml on it before it takes jobs again.",
        source="CUDA runtime API, cudaErrorECCUncorrectable and cudaErrorNvlinkUncorrectable",
    ),
    Signature(
        "device.kernel_fault",
        FAULT,
        [
            "an illegal memory access was",
            "an illegal instruction was",
            "device-side assert triggered",
            "unspecified launch failure",
            "Memory access fault by GPU",
        ],
        title="A kernel faulted on the device",
        meaning="Usually a bad index or a faulty kernel; with an Xid beside it, the hardware. The error surfaces at a "
        "later call than the one that caused it.",
        remedy="Run again with CUDA_LAUNCH_BLOCKING=1 (HIP_LAUNCH_BLOCKING=1) to find the call. If it stays with one "
        "device whatever the data, take the device out.",
        source="CUDA runtime API, error types",
    ),
    Signature(
        "dcu.invalid_address",
        FAULT,
        ["Invalid address access"],
        _INVALID_ADDRESS.format("[0-9a-f]+"),
        title="Invalid address access on a DCU",
        meaning="A kernel touched memory that the device does not have mapped: freed, out of range, or the host's.",
        remedy="Run again with HIP_LAUNCH_BLOCKING=1 to find the call, and check the sizes and pointers passed to it.",
        source=_HYGON_FORUM,
    ),
    Signature(
        "dcu.host_pointer",
        FAULT,
        ["Invalid address access"],
        _INVALID_ADDRESS.format("7ff[c-f][0-9a-f]{8}"),
        refines="dcu.invalid_address",
        confidence="medium",
        title="Host pointer passed to a device routine",
        meaning="The address looks like an x86-64 host stack, so a local variable was probably passed where a device "
        "pointer is needed. The error surfaces at the next copy, not at the call.",
        remedy="Allocate every pointer argument with hipMalloc and copy results back. In rocSOLVER that includes "
        "`info`.",
        source=f"{_HYGON_FORUM}; rocsolver-functions.h",
    ),
    Signature(
        "dcu.first_call_warm_up",
        NOTE,
        ["time dstedx = "],
        r"= +(?P<first_s>\d{2,}\.\d+)",
        then=[r"time dstedx = +(?P<later_s>[01]\.\d+)"],
        title="The first call was slow: warm-up, not a fault",
        meaning="The libraries set up their device kernels on first use, and later calls are fast.",
        remedy="Warm up once per device and process, or call rocblas_initialize(), and leave that out of timings.",
        source=_HYGON_FORUM,
    ),
]
