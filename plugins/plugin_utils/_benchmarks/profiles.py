"""How long and how hard the benchmarks run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from .._errors import UserError
from .._variables.validation import refines

_GIB = 1 << 30
# For ib_write_bw to create its CUDA context and queue pairs, and for the peer to notice that a direction is over.
_TRANSFER_SET_UP_S = 5


@dataclass(frozen=True)
class Profile:
    transfer_s: int
    max_bytes: int
    iterations: int
    check_iterations: int  # validation passes; a rare wrong value needs several to show
    pair_collectives: bool = True
    collectives: tuple[str, ...] = ("all_reduce",)
    soak_s: int = 0

    def rail_wave_s(self, turns: int) -> int:
        return 2 * turns * (self.transfer_s + _TRANSFER_SET_UP_S)


PROFILES = {
    "quick": Profile(transfer_s=2, max_bytes=_GIB, iterations=10, check_iterations=2, pair_collectives=False),
    "standard": Profile(transfer_s=5, max_bytes=8 * _GIB, iterations=20, check_iterations=3),
    "burn_in": Profile(
        transfer_s=30,
        max_bytes=8 * _GIB,
        iterations=50,
        check_iterations=10,
        collectives=("all_reduce", "all_gather", "reduce_scatter", "all_to_all"),
        soak_s=3600,
    ),
}


def profile_of(variables: dict[str, Any]) -> Profile:
    profile = PROFILES[variables["readiness_benchmark_profile"]]
    collectives, soak_s = variables["readiness_collectives"], variables["readiness_soak_s"]
    return replace(
        profile,
        collectives=tuple(dict.fromkeys(["all_reduce", *(collectives or profile.collectives)])),
        max_bytes=variables["readiness_collective_max_bytes"] or profile.max_bytes,
        iterations=variables["readiness_collective_iterations"] or profile.iterations,
        soak_s=profile.soak_s if soak_s is None else soak_s,
    )


@refines("readiness_soak_s")
def _not_negative(value: int, name: str) -> int:
    if value < 0:
        raise UserError(f"{name} is {value}; it must be 0 or more.")
    return value


@refines("readiness_peer_timeout_s", "readiness_collective_max_bytes", "readiness_collective_iterations")
def _at_least_one(value: int, name: str) -> int:
    if value < 1:
        raise UserError(f"{name} is {value}; it must be at least 1.")
    return value


@refines("readiness_pass_marks")
def _above_zero(marks: dict[str, float | None], name: str) -> dict[str, float | None]:
    for key, value in marks.items():
        if value is not None and not 0 < value < float("inf"):
            raise UserError(f"{name}.{key} is {value}; it must be above 0.")
    return marks
