"""Covariances of variables in unlike units, whose small eigenvalues are well determined.

These keep their digits if the reduction meets the largest variances first, and if what counts as
negligible shrinks with the smallest. A matrix's grade, at most 1, is that factor.
"""

import math
from typing import Any

from rmtjax.linalg.cpu.kernels.ordering import rank
from rmtjax.linalg.cpu.simd.arithmetic import larger, magnitude, real, smaller, where
from rmtjax.linalg.cpu.simd.pointers import entries, epsilon, filled, numbers, runs, scalars, width
from rmtjax.linalg.cpu.simd.system import inlined, stage

# Diagonal entries may differ by these factors before tolerances shrink, and rows are reordered.
SPREAD, SPREAD_IN_ANY_ORDER = 2.0**6, 2.0**10


@inlined
def measure(matrices: Any, p: int, keys: Any) -> tuple[Any, Any]:
    """The grade, and whether to reorder. Rows should then ascend by `keys`, in any case."""
    low = high = filled(keys, 0)
    smallest = filled(keys, math.inf)
    for i in range(p):
        variance = real(matrices[i * (p + 1)])
        low, high = smaller(variance, low), larger(variance, high)
        keys[i] = size = magnitude(variance)
        smallest = where(size > 0, smaller(size, smallest), smallest)
    ratio = smaller(smallest / larger(high, -low), 1)
    reorder = (ratio < 1 / SPREAD_IN_ANY_ORDER) & ((low == 0) | (high == 0))
    for i in range(p):
        keys[i] = where(reorder, keys[i], 0)
    least = 2.0**-26 if epsilon(keys) > 1e-10 else 2.0**-140  # for which the solvers have range
    return larger(smaller(ratio * SPREAD, 1), least), reorder


@stage
def reorder(like: Any, source: int, count: int, p: int, keys: Any, places: Any, copy: int) -> None:
    """Copy the matrices of `count` lanes in the order of `keys`, and note where each row went."""
    rank(keys, p, keys + p)
    given, made = entries(numbers(like), source), entries(numbers(like), copy)
    for lane in range(count):
        for i in range(p):
            places[lane * p + i] = int(scalars(keys + (p + i))[lane])
        for i in range(p):
            row, target = given + (lane * p + i) * p, made + (lane * p + places[lane * p + i]) * p
            for j in range(p):
                target[places[lane * p + j]] = row[j]


@stage
def restore(like: Any, source: int, count: int, p: int, places: Any, copy: int) -> None:
    """Copy eigenvectors, with their rows back in the caller's order."""
    given, made = entries(numbers(like), source), entries(numbers(like), copy)
    for lane in range(count):
        for i in range(lane * p, lane * p + p):
            row, target = given + (lane * p + places[i]) * p, made + i * p
            for j in range(p // width(like)):
                runs(target)[j] = runs(row)[j]
            for j in range(p - p % width(like), p):
                target[j] = row[j]
