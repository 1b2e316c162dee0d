"""Passes over data that may be too large to hold: memory maps and sparse matrices.

A table is an array `(members, n, p)`, or one member that is `Streamed` along its longer side.
What a pass needs for each row and column comes as pytrees whose second axis is the position.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from rmtjax._core.arrays import Array, working_dtype
from rmtjax._core.blocks import BLOCK_ENTRIES, blocks
from rmtjax._core.either import namespace
from rmtjax._core.members import take

ROWS, COLUMNS = 1, 2
STRIP_ENTRIES = 2**16


@dataclass(frozen=True)
class Streamed:
    shape: tuple[int, int, int]
    dtype: np.dtype
    read: Callable[[], Iterator[np.ndarray]]
    block_length: int


def host_table(data: Array) -> Array | Streamed:
    """A few members of a stack, or one table, in double precision."""
    (n, p), dtype = data.shape[-2:], working_dtype(data)
    axis = -1 if n < p else -2
    if n * p > BLOCK_ENTRIES:

        def read() -> Iterator[np.ndarray]:
            return (block.reshape(1, *block.shape[-2:]) for block in blocks(data, axis))

        return Streamed((1, n, p), dtype, read, next(read()).shape[axis])
    dense = np.asarray(data, dtype) if isinstance(data, np.ndarray) else data.toarray()
    return dense.astype(dtype, copy=False).reshape(-1, n, p)


def long_axis(table: Array | Streamed) -> int:
    return COLUMNS if table.shape[ROWS] < table.shape[COLUMNS] else ROWS


def block_starts(table: Array | Streamed, axis: int) -> np.ndarray:
    """Where each position's block begins."""
    streamed = isinstance(table, Streamed) and axis == long_axis(table)
    step = table.block_length if streamed else table.shape[axis]
    return np.arange(table.shape[axis], dtype=np.int32) // step * step


def _with_sides(table: Streamed, rows: Any, columns: Any) -> Iterator[tuple[slice, Any]]:
    axis, start = long_axis(table), 0
    for block in table.read():
        span = slice(start, start := start + block.shape[axis])
        part = jax.tree.map(lambda a, span=span: a[:, span], rows if axis == ROWS else columns)
        yield span, ((block, part, columns) if axis == ROWS else (block, rows, part))


def kept_if_small(table: Array | Streamed) -> Array | Streamed:
    """For a table that will be read again, and is costly to work out."""
    if not isinstance(table, Streamed) or math.prod(table.shape) > 4 * BLOCK_ENTRIES:
        return table
    return replace(table, read=list(table.read()).__iter__)


def in_strips(function: Callable[..., Array], block: Array, rows: Any) -> Array:
    """`function(block, rows)`, in NumPy by strips of rows that stay in the processor's cache."""
    if isinstance(block, jax.Array) or block.size <= 2 * STRIP_ENTRIES:
        return function(block, rows)
    result, step = np.empty(block.shape, block.dtype), max(16, STRIP_ENTRIES // block[:, 0].size)
    for start in range(0, block.shape[ROWS], step):
        span = slice(None), slice(start, start + step)
        result[span] = function(*take((block, rows), span))
    return result


def transformed(
    table: Array | Streamed, function: Callable[..., Array], rows: Any, columns: Any
) -> Array | Streamed:
    """`function(block, rows, columns)` of each block: at once, or each time it is read."""
    if not isinstance(table, Streamed):
        return function(table, rows, columns)

    def read() -> Iterator[np.ndarray]:
        return (function(*arguments) for _, arguments in _with_sides(table, rows, columns))

    return Streamed(table.shape, table.dtype, read, table.block_length)


def sweep(
    table: Array | Streamed,
    function: Callable[..., Any],
    rows: Any,
    columns: Any,
    merge: Any = np.add,
) -> tuple[Any, Any]:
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
            summed = jax.tree.map(merge, summed, across)
        for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(along), strict=True):
            whole[:, span] = part
    return (joined, summed) if axis == ROWS else (summed, joined)


def previous(array: Array, axis: int = 1) -> Array:
    """Each position's predecessor, and zero for the first."""
    xp, before = namespace(array), (slice(None),) * axis
    head = xp.zeros_like(array[(*before, slice(1))])
    return xp.concatenate([head, array[(*before, slice(-1))]], axis)


def totals(block: Array, axis: int) -> Array:
    """The sum within each row or column. NumPy's own sum is slow along short axes."""
    if isinstance(block, jax.Array):
        return block.sum(ROWS + COLUMNS - axis)
    return np.einsum("bij->bi" if axis == ROWS else "bij->bj", block)


def products(a: Array, b: Array, axis: int) -> Array:
    """The real part of sum(a conj(b)) within each row or column."""
    if isinstance(a, jax.Array):
        return (a * b.conj()).real.sum(ROWS + COLUMNS - axis)
    return np.einsum("bij,bij->bi" if axis == ROWS else "bij,bij->bj", a, b.conj()).real
