"""The timed and verified operations, in any framework. It travels with `child.py`."""

from __future__ import annotations

import functools
import math
import operator
import statistics
import time
from typing import Any, Callable, Iterator, Sequence

from .backends import Backend

# The largest error allowed in one element, as a share of the typical element. Rounding alone stays under half of it.
_TOLERANCES = {"bfloat16": 0.125, "float16": 0.05, "float32": 1e-3, "float64": 1e-9}
_BATCH_S = 0.1
_LATER_CALLS = 3


def _timed(backend: Backend, call: Callable[[], Any], calls: int = 1) -> tuple[float, Any]:
    """Seconds per call, and the last call's matrix or eigenvalues and eigenvectors."""
    started = time.perf_counter()
    for _call in range(calls):
        result = call()
    backend.to_python((result[1] if isinstance(result, (tuple, list)) else result)[0, 0])
    return (time.perf_counter() - started) / calls, result


def _verdict(errors: Sequence[float], dtype: str) -> dict[str, Any]:
    worst = max(errors) if all(map(math.isfinite, errors)) else None
    correct = worst is not None and worst <= _TOLERANCES[dtype]
    return {"status": "ok" if correct else "wrong", "error": worst, "tolerance": _TOLERANCES[dtype]}


def _sampled_errors(backend: Backend, left: Any, right: Any, product: Any, size: int) -> Iterator[float]:
    """A few elements worked out here, by code that the device has no part in."""
    places = (0, size // 3, size // 2 + 1, size - 1)
    columns = [backend.to_python(right[:, j]) for j in places]
    for i in places:
        row = backend.to_python(left[i])
        for j, column in zip(places, columns):
            yield abs(backend.to_python(product[i, j]) - sum(map(operator.mul, row, column)))


def _random(backend: Backend, size: int, dtype: str) -> Any:
    matrix = backend.random(size, dtype)
    if dtype not in str(matrix.dtype).lower():
        raise NotImplementedError(f"the device holds {dtype} as {matrix.dtype}")
    return matrix


def matmul(backend: Backend, size: int, dtype: str, duration_s: float) -> dict[str, Any]:
    left, right = _random(backend, size, dtype), _random(backend, size, dtype)
    multiply = functools.partial(operator.matmul, left, right)
    first_call_s, first = _timed(backend, multiply)
    # The transposed product is made by other units of the device, so it checks every element of the first.
    mirrored = backend.transpose(backend.transpose(right) @ backend.transpose(left))
    errors = [*_sampled_errors(backend, left, right, first, size), backend.largest(first - mirrored)]
    calls = max(1, min(200, int(_BATCH_S / _timed(backend, multiply)[0])))
    batches: list[float] = []
    while len(batches) < _LATER_CALLS or sum(batches) * calls < duration_s:
        seconds, product = _timed(backend, multiply, calls)
        batches.append(seconds)
        errors.append(backend.largest(product - first))
    # Clocks need a moment to settle under load, so the first third is warm-up.
    later_call_s = statistics.median(batches[len(batches) // 3 :])
    speed = {"first_call_s": first_call_s, "later_call_s": later_call_s, "tflops": 2 * size**3 / later_call_s / 1e12}
    return {**speed, **_verdict([error / math.sqrt(size) for error in errors], dtype)}


def eigh(backend: Backend, size: int, dtype: str) -> dict[str, Any]:
    half = _random(backend, size, dtype)
    matrix = half + backend.transpose(half)
    seconds, errors = [], []
    for _call in range(1 + _LATER_CALLS):
        elapsed, (values, vectors) = _timed(backend, functools.partial(backend.eigh, matrix))
        seconds.append(elapsed)
        scaled = vectors * values
        errors.append(backend.largest(matrix @ vectors - scaled))
        errors.append(backend.largest(scaled @ backend.transpose(vectors) - matrix))
    return {"first_call_s": seconds[0], "later_call_s": statistics.median(seconds[1:]), **_verdict(errors, dtype)}
