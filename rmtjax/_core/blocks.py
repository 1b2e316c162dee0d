"""Host data read a block at a time, so that memory does not grow with its size."""

import math
import mmap
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from rmtjax._core.arrays import Array, ArrayLike, as_numbers, working_dtype
from rmtjax._core.labels import matrix_of
from rmtjax._core.stopping import checkpoint

BLOCK_ENTRIES = 2**22


def as_table(data: ArrayLike, name: str = "X") -> Array:
    """Rows of samples, or a stack of such tables. Sparse input stays sparse."""
    data = matrix_of(data)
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
            yield copy_into(view, np.empty_like(view, working_dtype(view), subok=False))


def copy_into(view: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Copy, and hand a mapped file's pages back as they are read: they count as our memory."""
    mapping = shared_mapping(view)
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


def shared_mapping(view: Array) -> mmap.mmap | None:
    """The file behind `view`, unless it is copy-on-write: there, the pages hold users' edits."""
    while not isinstance(base := getattr(view, "base", None), mmap.mmap | None):
        view = base
    shared = isinstance(view, np.memmap) and view.mode != "c"
    return base if shared and hasattr(mmap, "MADV_DONTNEED") else None
