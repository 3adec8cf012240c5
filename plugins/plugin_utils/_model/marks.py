"""Pass marks: what a result should be, where that figure comes from, and how a shortfall counts."""

from __future__ import annotations

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .._options.typed import PassMarks
from .finding import Status

Basis = Literal["hardware", "published", "derived", "user"]

# The lowest of the gates that health checkers ship for ib_write_bw; the highest is 97.5%.
RAIL_SHARE = 0.875
# A ring across nodes was measured at 192 GB/s on eight 200 Gb/s rails.
RING_SHARE_OF_RAILS = 0.96
DERIVED_SHARE = 0.85
# Under this share either the node or the figure is wrong, and only the user can say which.
DOUBTFUL_SHARE = 0.75
FAR_BELOW_PERCENT = 15.0
_DEVIATIONS = 5
_DEVIATION_PER_MAD = 1.4826


@dataclass(frozen=True)
class Mark:
    expected: float
    minimum: float
    unit: str
    basis: Basis
    origin: str  # completes "expected 400 Gb/s, ..."

    def shown(self, measured: float) -> str:
        return f"{amount(measured)} {self.unit}, {measured / self.expected:.0%} of {amount(self.expected)}"

    def __str__(self) -> str:
        minimum = f"at least {amount(self.minimum)} {self.unit}"
        if self.basis == "user":
            return f"{minimum} ({self.origin})"
        caveat = "; derived, not published" if self.basis == "derived" else ""
        return f"{minimum} ({self.minimum / self.expected:.1%} of {amount(self.expected)}: {self.origin}{caveat})"


def amount(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.4g}"


def rail_mark(limit_gbits_s: float, origin: str) -> Mark:
    return Mark(limit_gbits_s, RAIL_SHARE * limit_gbits_s, "Gb/s", "hardware", origin)


def derived_mark(expected_gbytes_s: float, origin: str) -> Mark:
    return Mark(expected_gbytes_s, DERIVED_SHARE * expected_gbytes_s, "GB/s", "derived", origin)


def user_mark(marks: PassMarks, key: str) -> Mark | None:
    """`key` is a field of `marks`, which the mark also names as its origin."""
    value = getattr(marks, key)
    unit = "Gb/s" if key.endswith("_gbits_s") else "GB/s"
    return Mark(value, value, unit, "user", f"readiness_pass_marks.{key}") if value else None


def far_below(values: Iterable[float], percent: float = FAR_BELOW_PERCENT) -> float:
    """The figure under which a value is an outlier among `values`. Up to half of them may be bad."""
    values = list(values)
    if not values:
        return 0.0
    typical = statistics.median_high(values)
    spread = _DEVIATION_PER_MAD * statistics.median_low(abs(value - typical) for value in values)
    return max(0.0, typical - max(typical * percent / 100, _DEVIATIONS * spread))


@dataclass(frozen=True)
class Standard:
    """A mark, if there is one, together with what the peers achieved."""

    mark: Mark | None
    peer_floor: float = 0.0
    unit: str = "GB/s"

    @property
    def fails_below(self) -> float:
        if self.mark and self.mark.basis != "derived":
            return self.mark.minimum
        return max(self.mark.expected / 2 if self.mark else 0.0, self.peer_floor)

    def status(self, measured: float) -> Status:
        if measured < self.fails_below or measured <= 0:
            return "fail"
        if self.mark and self.mark.basis == "derived" and measured < DOUBTFUL_SHARE * self.mark.expected:
            return "unknown"
        return "warn" if measured < max(self.mark.minimum if self.mark else 0.0, self.peer_floor) else "pass"

    def shown(self, measured: float) -> str:
        return self.mark.shown(measured) if self.mark else f"{amount(measured)} {self.unit}"

    def expectation(self, measured: float | None = None) -> str:
        """The bar that `measured` missed, or else the mark."""
        peers = f"at least {amount(self.peer_floor)} {self.unit} (below that it is an outlier among its peers)"
        if self.mark is None:
            return peers if self.peer_floor else "no figure is known for this hardware; set readiness_pass_marks"
        is_outlier = measured is not None and measured < self.peer_floor and self.peer_floor > self.mark.minimum
        return f"{peers}; the pass mark is {self.mark}" if is_outlier else str(self.mark)
