"""Passes over data that may be too large to hold: memory maps and sparse matrices.

A table is an array `(members, n, p)`, or one member that is `Streamed` along its longer side.
What a pass needs for each row and column comes as pytrees whose second axis is the position.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import jax
import numpy as np

from rmtjax._core.arrays import Array, working_dtype
from rmtjax._core.blocks import BLOCK_ENTRIES, blocks
from rmtjax._core.either import matmul, may, namespace

ROWS, COLUMNS = 1, 2


@dataclass(frozen=True)
class Streamed:
    shape: tuple[int, int, int]
    dtype: np.dtype
    read: Callable[[], Iterator[np.ndarray]]


Table: TypeAlias = Array | Streamed


def host_table(data: Array) -> Table:
    """A few members of a stack, or one table, in double precision."""
    (n, p), dtype = data.shape[-2:], working_dtype(data)
    if n * p > BLOCK_ENTRIES:

        def read() -> Iterator[np.ndarray]:
            for block in blocks(data, -1 if n < p else -2):
                yield block.reshape(1, *block.shape[-2:])

        return kept_if_small(Streamed((1, n, p), dtype, read))
    dense = np.asarray(data, dtype) if isinstance(data, np.ndarray) else data.toarray()
    return dense.astype(dtype, copy=False).reshape(-1, n, p)


def long_axis(table: Table) -> int:
    return COLUMNS if table.shape[ROWS] < table.shape[COLUMNS] else ROWS


def kept_if_small(table: Table) -> Table:
    """For a table that will be read again, and is costly to work out."""
    if not isinstance(table, Streamed) or math.prod(table.shape) > 4 * BLOCK_ENTRIES:
        return table
    return replace(table, read=list(table.read()).__iter__)


def _with_sides(table: Streamed, rows: Any, columns: Any) -> Iterator[tuple[slice, Any]]:
    axis, start = long_axis(table), 0
    for block in table.read():
        span = slice(start, start := start + block.shape[axis])
        part = jax.tree.map(lambda a, span=span: a[:, span], rows if axis == ROWS else columns)
        yield span, ((block, part, columns) if axis == ROWS else (block, rows, part))


def transformed(table: Table, function: Callable[..., Array], rows: Any, columns: Any) -> Table:
    """`function(block, rows, columns)` of each block: at once, or each time it is read."""
    if not isinstance(table, Streamed):
        return function(table, rows, columns)

    def read() -> Iterator[np.ndarray]:
        return (function(*arguments) for _, arguments in _with_sides(table, rows, columns))

    return replace(table, read=read)


def sweep(table: Table, function: Callable[..., Any], rows: Any, columns: Any) -> tuple[Any, Any]:
    """Gather `function(block, rows, columns)`, which gives sums for each row and each column."""
    if not isinstance(table, Streamed):
        return function(table, rows, columns)
    axis = long_axis(table)
    joined = summed = None
    for span, arguments in _with_sides(table, rows, columns):
        along, across = function(*arguments)[:: 1 if axis == ROWS else -1]
        if span.start == 0:
            summed = across
            joined = jax.tree.map(
                lambda a: np.empty((1, table.shape[axis], *a.shape[2:]), a.dtype), along
            )
        else:
            summed = jax.tree.map(np.add, summed, across)
        for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(along), strict=True):
            whole[:, span] = part
    return (joined, summed) if axis == ROWS else (summed, joined)


def as_series(table: Table, axis: int, kept: Array, history: int) -> Iterator[tuple[Array, ...]]:
    """Blocks `(members, positions along axis, rest)`, with their masks of kept positions.

    Where a stream cuts that axis, a block starts with the last `history` kept positions before it.
    The third item is how many those are.
    """
    if not isinstance(table, Streamed) or axis != long_axis(table):
        whole = table.read() if isinstance(table, Streamed) else [table]
        yield from ((block.swapaxes(ROWS, axis), kept, 0) for block in whole)
        return
    before = np.empty((1, 0, table.shape[ROWS + COLUMNS - axis]), table.dtype)
    for span, (block, *_) in _with_sides(table, None, None):
        series = np.concatenate([before, block.swapaxes(ROWS, axis)], 1)
        mask = np.concatenate([np.ones(before.shape[:2], bool), kept[:, span]], 1)
        yield series, mask, before.shape[1]
        before = series[:, np.flatnonzero(mask)[-history:]]


def scaled(table: Table, weight: Array, axis: int) -> Table:
    """With each row, or each column, times its weight."""
    if not may(weight != 1):
        return table
    if axis == ROWS:
        return transformed(table, lambda block, w, _: block * w[..., None], weight, None)
    return transformed(table, lambda block, _, w: block * w[:, None], None, weight)


def less(table: Table, down: tuple[Array, Array], across: tuple[Array, Array]) -> Table:
    """The table less a product of low rank, whose factors are each one vector and some more."""
    xp = namespace(down[0])
    left, right = (xp.concatenate([one[..., None], more], -1) for one, more in (down, across))

    def subtract(block: Array, left: Array, right: Array) -> Array:
        rest = matmul(-left, right.mT)
        rest += block
        return rest

    return transformed(table, subtract, left, right)


def every_nth_row(table: Table, step: int) -> Table:
    if isinstance(table, Streamed) and long_axis(table) == ROWS:
        parts = _with_sides(table, None, None)
        return np.concatenate(
            [b[:, -span.start % step :: step].copy() for span, (b, *_) in parts], 1
        )
    return transformed(table, lambda block, *_: block[:, ::step], None, None)


def combined(table: Table, vectors: Array, axis: int) -> Array:
    """The rows (X' v) or the columns (X v), summed with the weights in each of these vectors."""
    if axis == ROWS:
        return sweep(table, lambda block, v, _: (None, matmul(v.mT, block).mT), vectors, None)[1]
    return sweep(table, lambda block, _, v: (matmul(block, v), None), None, vectors)[0]


def totals(block: Array, axis: int) -> Array:
    """The sum within each row or column. NumPy's own sum is slow along short axes."""
    if isinstance(block, jax.Array):
        return block.sum(ROWS + COLUMNS - axis)
    ones = np.ones(block.shape[ROWS + COLUMNS - axis])
    return block @ ones if axis == ROWS else ones @ block


def products(a: Array, b: Array, axis: int) -> Array:
    """The real part of sum(a conj(b)) within each row or column."""
    if isinstance(a, jax.Array):
        return (a * b.conj()).real.sum(ROWS + COLUMNS - axis)
    return np.einsum("bij,bij->bi" if axis == ROWS else "bij,bij->bj", a, b.conj()).real


def sums_of_squares(table: Table, axis: int) -> Array:
    """Within each row or column."""

    def add_up(block: Array, *_: None) -> tuple[Any, Any]:
        sums = products(block, block, axis)
        return (sums, None) if axis == ROWS else (None, sums)

    return sweep(table, add_up, None, None)[axis - ROWS]


def neighbour_products(table: Table, axis: int) -> Array:
    """`products` of each row, or column, with the next."""
    everything = np.broadcast_to(True, (1, table.shape[axis]))
    parts = [products(s[:, 1:], s[:, :-1], ROWS) for s, *_ in as_series(table, axis, everything, 1)]
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts, 1) if axis == long_axis(table) else sum(parts)
