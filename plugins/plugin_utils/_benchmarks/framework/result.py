"""What `framework_probe` returns, as described in its documentation."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Operation:
    status: str
    dtype: str
    size: int
    first_call_s: float = 0.0
    later_call_s: float = 0.0
    tflops: float = 0.0
    error: float | None = None
    tolerance: float | None = None
    reason: str | None = None


@dataclass
class ChildEnd:
    """How one child process ended."""

    status: str = "crashed"
    step: str | None = None
    reason: str | None = None
    output: str | None = None

    def describe(self) -> str:
        last_words = " ".join((self.output or "").split())[-300:] if self.status != "error" else ""
        return f"{self.status} at {self.step}: {self.reason}" + (f"; it printed: {last_words}" if last_words else "")


@dataclass
class Device(ChildEnd):
    index: int = 0
    pci_address: str | None = None
    matmul: Operation | None = None
    matmul_float64: Operation | None = None
    eigh_float64: Operation | None = None

    @property
    def operations(self) -> dict[str, Operation]:
        named = {"matmul": self.matmul, "matmul_float64": self.matmul_float64, "eigh_float64": self.eigh_float64}
        return {name: operation for name, operation in named.items() if operation}


@dataclass
class Framework(ChildEnd):
    name: str = ""
    version: str | None = None
    built_for: str | None = None
    libraries: dict[str, str] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    device_count: int | None = None
    devices: list[Device] = field(default_factory=list)

    @property
    def label(self) -> str:
        libraries = ", ".join(f"{name} {version}" for name, version in self.libraries.items())
        return f"{self.name} {self.version or ''}".strip() + (f" ({libraries})" if libraries else "")


@dataclass
class ProbeResult:
    frameworks: list[Framework]
    problem: str | None = None
    reason: str | None = None
    busy: str | None = None
