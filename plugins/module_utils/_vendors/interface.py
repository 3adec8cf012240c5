"""What shared code on a node asks of an accelerator vendor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Sequence

from .._base.host import Host
from .._probes.kernel_log import KernelLog
from .._probes.pci import PciDevice, PciFacts
from .base import DeviceProcess, DeviceSample, GpuFacts
from .rail_tool import BandwidthTool
from .suite import Suite


@dataclass(frozen=True)
class OwnPorts:
    """The tool for accelerators that have network ports of their own."""

    tool: str  # as the option `tool` of rdma_bandwidth and internal_ping names it
    bandwidth: BandwidthTool
    ping_command: Callable[[Host, str, str], list[str]]  # given the port's name and the peer's address


@dataclass(frozen=True)
class NodeVendor:
    name: str  # in facts, and of its folders on the node and on the controller
    label: str  # for people
    facts_type: type[GpuFacts]
    is_accelerator: Callable[[PciDevice], bool]
    has_tool: Callable[[Host], bool]
    probe: Callable[[Host, PciFacts], GpuFacts]
    processes: Callable[[Host], list[DeviceProcess]]  # raises DeviceError
    suite: Suite  # its collective benchmark
    # What goes into a failed node's archive: the output of these programs, and kernel lines that start like these.
    tools: Sequence[str] = ()
    log_prefixes: Sequence[str] = ()  # regular expressions
    sample: Callable[[Host], list[DeviceSample]] = lambda _host: []  # raises DeviceError
    samples_clocks: bool = False  # and slowdown reasons, so that a load without a sample has proved too little
    # By device, the errors that the links between accelerators have counted. Raises DeviceError.
    link_errors: Callable[[Host], dict[str, int]] = lambda _host: {}
    note_kernel_log: Callable[[GpuFacts, KernelLog], None] = lambda _facts, _log: None
    # The driver's libraries that programs on the host would not find, as when the driver runs in a container.
    hidden_libraries: Callable[[Host], Sequence[str]] = lambda _host: ()
    own_ports: OwnPorts | None = None
