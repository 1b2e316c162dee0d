"""The count, mean and scatter of some rows, and how two such merge (Chan, Golub, LeVeque 1983)."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rmtjax._core.arrays import Array, working_dtype
from rmtjax._core.blocks import blocks, shared_mapping
from rmtjax._core.either import constant, matmul, namespace, reciprocal_or_zero, squared
from rmtjax._core.stopping import checkpoint
from rmtjax.linalg.hermitian import hermitian_part

# The host subtracts the mean of so many rows, unless it is within so many deviations of zero.
ROWS_FOR_ORIGIN, HARMLESS_MEAN = 64, 4
# Rows that need no copy go between checks for Ctrl-C, and others by what the cache holds.
READY_ENTRIES, CACHED_ENTRIES, LEAST_ROWS = 2**24, 2**17, 2048


class Sums(NamedTuple):
    """`scatter` is the weighted sum of (x - mean) (x - mean)*."""

    weight: Array
    squared_weight: Array
    mean: Array
    scatter: Array


class Compensated(NamedTuple):
    """The true sums are `rounded` plus `error`, so that no number of merges wears them down."""

    rounded: Sums
    error: Sums


def outer(vector: Array) -> Array:
    return vector[..., :, None] * vector.conj()[..., None, :]


def sums_of(table: Array, weights: Array = None) -> Compensated:
    """Of tables in their working dtype. A row of weight zero may hold anything."""
    xp, n = namespace(table), table.shape[-2]
    if weights is None:
        origin, weight = constant(table[..., :1, :]), xp.full(table.shape[:-2], n, table.real.dtype)
        rows, squared_weight = table - origin, weight
        offset = rows.mean(-2, keepdims=True)
        rows = weighted = rows - offset
    else:
        weights = xp.broadcast_to(xp.asarray(weights, table.real.dtype), table.shape[:-1])
        weights = xp.where(weights >= 0, weights, xp.nan)
        weight, squared_weight = weights.sum(-1), squared(weights).sum(-1)
        table = xp.where(weights[..., None] > 0, table, 0)
        # A sum picks the heaviest row, since an index would gather rows that are sharded.
        heaviest = xp.arange(n) == weights.argmax(-1, keepdims=True)
        origin = constant((table * heaviest[..., None]).sum(-2, keepdims=True))
        shares = weights * reciprocal_or_zero(weight)[..., None]
        offset = ((table - origin) * shares[..., None]).sum(-2, keepdims=True)
        rows = table - origin - offset
        weighted = rows * weights[..., None]
    scatter = hermitian_part(matmul(weighted.mT, rows.conj()))
    return _about(origin[..., 0, :], Sums(weight, squared_weight, offset[..., 0, :], scatter))


def host_sums(table: Array, weights: Array = None) -> Compensated:
    """`sums_of` any host table, in one pass, with no copy larger than a block."""
    if weights is not None:
        return functools.reduce(merged, _weighted_blocks(table, weights))
    if isinstance(table, np.ndarray) and shared_mapping(table) is None:
        return _in_memory(table)
    return functools.reduce(merged, map(_in_memory, blocks(table, -2)))


def _weighted_blocks(table: Array, weights: Array) -> Iterator[Compensated]:
    start = 0
    for block in blocks(table, -2):
        yield sums_of(block, weights[..., start : (start := start + block.shape[-2])])


def _origin(table: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A point near the mean: zero where that will do, and a constant column's exact value."""
    rows = table[..., :: -(-table.shape[-2] // ROWS_FOR_ORIGIN), :].astype(dtype)
    first, rows = rows[..., :1, :], rows - rows[..., :1, :]
    mean = first + rows.mean(-2, keepdims=True)
    return mean * (squared(mean) > HARMLESS_MEAN**2 * rows.var(-2, keepdims=True))


def _in_memory(table: np.ndarray) -> Compensated:
    """Less an origin, the mean is small enough to take off after the product."""
    (*batch, n, p), dtype = table.shape, working_dtype(table)
    origin = _origin(table, dtype)
    ready = table.dtype == dtype and table.flags.forc and not origin.any()
    step = min(n, max(LEAST_ROWS, (READY_ENTRIES if ready else CACHED_ENTRIES) // p))
    buffer = np.empty((*batch, step * (not ready), p), dtype)
    total: Array = 0
    scatter: Array = None
    for start in range(0, n, step):
        checkpoint()
        rows = table[..., start : start + step, :]
        if not ready:
            rows = np.subtract(rows, origin, out=buffer[..., : rows.shape[-2], :])
        product = rows.mT @ (rows.conj() if dtype.kind == "c" else rows)
        scatter = product if scatter is None else np.add(scatter, product, out=scatter)
        total += np.ones(rows.shape[-2]) @ rows
    weight = np.full(batch, float(n))
    return _about(
        origin[..., 0, :], Sums(weight, weight, total / n, scatter - outer(total / n**0.5))
    )


def _about(origin: Array, sums: Sums) -> Compensated:
    mean, error = _two_sum(origin, sums.mean)
    return Compensated(sums._replace(mean=mean), exactly(sums).error._replace(mean=error))


def exactly(sums: Sums) -> Compensated:
    xp = namespace(sums.mean)
    return Compensated(sums, Sums(*(xp.zeros(part.shape, part.dtype) for part in sums)))


def merged(first: Compensated, second: Compensated) -> Compensated:
    """The sums of both sets of rows."""
    (a, a_error), (b, b_error) = first, second
    xp = namespace(a.weight + b.weight)
    weight = _two_sum(a.weight, b.weight + (a_error.weight + b_error.weight))
    squares = b.squared_weight + (a_error.squared_weight + b_error.squared_weight)
    each = reciprocal_or_zero(weight[0])[..., None]
    step = (b.mean - a.mean) + (b_error.mean - a_error.mean)
    # The mean moves from the heavier side, and so keeps its digits if the other is empty.
    heavier = (a.weight >= b.weight)[..., None]
    move = step * each * xp.where(heavier, b.weight[..., None], -a.weight[..., None])
    start, error = xp.where(heavier, a.mean, b.mean), xp.where(heavier, a_error.mean, b_error.mean)
    between = (a.weight[..., None] * each * b.weight[..., None])[..., None]
    if xp is np:  # double precision needs no help here, and passes over p x p numbers are slow
        scatter = outer(step * between[..., 0] ** 0.5)
        scatter += a.scatter
        scatter += b.scatter
        scatters = scatter, np.zeros(scatter.shape, scatter.dtype)
    else:
        added = b.scatter + between * step[..., :, None] * step.conj()[..., None, :]
        scatters = _two_sum(a.scatter, added + (a_error.scatter + b_error.scatter))
    parts = weight, _two_sum(a.squared_weight, squares), _two_sum(start, move + error), scatters
    return Compensated(*(Sums(*side) for side in zip(*parts, strict=True)))


def pooled(parts: Compensated, total: Callable[[Array], Array]) -> Compensated:
    """The sums of many sets of rows. `total` adds an array over them, and broadcasts against it."""
    sums, error = parts
    weight = total(sums.weight)
    shares = (sums.weight * reciprocal_or_zero(weight))[..., None]
    origin = constant(total(shares * sums.mean))
    origin = origin + constant(total(shares * (sums.mean - origin)))  # exact for a constant column
    steps = (sums.mean - origin) + error.mean
    offset = total(shares * steps)
    scatter = total(sums.scatter + sums.weight[..., None, None] * outer(steps - offset))
    return _about(origin, Sums(weight, total(sums.squared_weight), offset, scatter))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """a + b, and its rounding error (Knuth)."""
    total = a + b
    part = total - a
    return total, constant((a - (total - part)) + (b - part))
