"""Host data read a block at a time, so that memory does not grow with its size."""

import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from rmtjax._arrays import Array, ArrayLike, as_numbers, working_dtype
from rmtjax._stopping import checkpoint

BLOCK_ENTRIES = 2**22
# A stack is cut finer, so that a piece stays in the processor's cache between passes.
STACK_ENTRIES = 2**20


def as_table(data: ArrayLike, name: str = "X") -> Array:
    """Rows of samples, or a stack of such tables. Sparse input stays sparse."""
    table = data if sparse.issparse(data) else as_numbers(data, name)
    if table.ndim < 2:
        raise ValueError(
            f"{name} must have rows of samples and columns of variables, but has shape "
            f"{table.shape}. For a single variable, pass {name}[:, None]."
        )
    return table


def blocks(table: Array, axis: int) -> Iterator[np.ndarray]:
    """Dense double-precision copies of consecutive rows (axis -2) or columns (axis -1)."""
    if sparse.issparse(table) and table.format not in ("csr", "csc"):
        table = table.tocsr()
    length = table.shape[axis]
    step = max(1, BLOCK_ENTRIES * length // max(1, math.prod(table.shape)))
    for start in range(0, length, step):
        checkpoint()
        span = slice(start, start + step)
        if sparse.issparse(table):
            block = (table[span] if axis == -2 else table[:, span]).toarray()
            yield block.astype(working_dtype(block), copy=False)
        else:
            view = table[..., span, :] if axis == -2 else table[..., span]
            yield _copy(view, np.empty_like(view, working_dtype(view), subok=False))


def pieces(stack: Array) -> Iterator[tuple[tuple[int | slice, ...], Array]]:
    """Indices into the batch axes, and views of the few members there."""
    if stack.ndim == 2:
        yield (), stack
        return
    step = STACK_ENTRIES // max(1, math.prod(stack.shape[1:]))
    for start in range(0, len(stack), max(step, 1)):
        if step:
            yield (slice(start, start + step),), stack[start : start + step]
        else:
            yield from (((start, *index), piece) for index, piece in pieces(stack[start]))


def fits_a_kernel(table: Array, dtype: np.dtype) -> bool:
    """Can each table be read whole, where it lies or from a copy no larger than a block?"""
    small = math.prod(table.shape[-2:]) <= BLOCK_ENTRIES
    return not sparse.issparse(table) and (small or _is_ready(table, dtype))


def _is_ready(stack: np.ndarray, dtype: np.dtype) -> bool:
    return stack.dtype == dtype and stack.flags.c_contiguous and _shared_mapping(stack) is None


def map_pieces(
    function: Callable[..., Sequence[np.ndarray]], stacks: Sequence[np.ndarray], dtype: np.dtype
) -> Sequence[np.ndarray]:
    """Apply a function of row-major stacks of `dtype` to any stacks, never copying them whole."""
    if all(_is_ready(stack, dtype) for stack in stacks):
        return function(*stacks)

    def solve(index: Any) -> Sequence[np.ndarray]:
        views = [stack[index] for stack in stacks]
        return function(*(_copy(view, np.empty(view.shape, dtype)) for view in views))

    if stacks[0].size <= STACK_ENTRIES:
        return solve(...)
    batch = stacks[0].shape[:-2]
    results: list[np.ndarray] = []
    for index, piece in pieces(stacks[0]):
        parts = solve(index)
        results = results or [np.empty(batch + x.shape[piece.ndim - 2 :], x.dtype) for x in parts]
        for result, part in zip(results, parts, strict=True):
            result[index] = part
    return results


def _copy(view: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Copy, and hand a mapped file's pages back as they are read: they count as our memory."""
    mapping = _shared_mapping(view)
    if mapping is None:
        copy[...] = view
        return copy
    # The system maps more than is touched, so go by the span in the file and not by the size.
    axis = int(np.argmax(np.abs(view.strides) * (np.array(view.shape) > 1)))
    step = max(1, 16 * BLOCK_ENTRIES // max(1, abs(view.strides[axis])))
    for start in range(0, view.shape[axis], step):
        span = (slice(None),) * axis + (slice(start, start + step),)
        copy[span] = view[span]
        mapping.madvise(mmap.MADV_DONTNEED)
    return copy


def _shared_mapping(view: Array) -> mmap.mmap | None:
    """The file behind `view`, unless it is copy-on-write: there, the pages hold users' edits."""
    while not isinstance(base := getattr(view, "base", None), mmap.mmap | None):
        view = base
    shared = isinstance(view, np.memmap) and view.mode != "c"
    return base if shared and hasattr(mmap, "MADV_DONTNEED") else None
