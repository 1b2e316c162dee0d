"""Stacks of host matrices, worked on a few members at a time so that memory does not grow."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
import numpy as np
from scipy import sparse

from rmtjax._core.arrays import Array
from rmtjax._core.blocks import BLOCK_ENTRIES, copy_into, shared_mapping
from rmtjax._core.devices import cores
from rmtjax._core.stopping import helpers

Result = TypeVar("Result")
Index = tuple[int | slice | np.ndarray, ...]

# A piece stays in the processor's cache between passes.
STACK_ENTRIES = 2**20
# BLAS has threads of its own for larger matrices, and more threads than this wait for the GIL.
MOST_ENTRIES_FOR_THREADS, MOST_THREADS = 2**15, 8
_POSTPONED: ContextVar[np.ndarray | None] = ContextVar("postponed", default=None)


def pieces(shape: tuple[int, ...], entries: int | None = None) -> Iterator[Index]:
    """Indices into the batch axes of a stack, each for about `entries` numbers or one member."""
    entries = entries or STACK_ENTRIES
    if len(shape) == 2 or math.prod(shape) <= entries:
        yield ()
    elif step := entries // math.prod(shape[1:]):
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))
    else:
        yield from ((i, *index) for i in range(shape[0]) for index in pieces(shape[1:], entries))


def by_pieces(
    solve: Callable[[Index], Result],
    shape: tuple[int, ...],
    *,
    entries: int | None = None,
    threaded: bool = False,
    example: Callable[[Result], Result] = lambda part: part,
) -> Result:
    """The results of `solve(index)` for each piece of a stack of this shape, joined.

    A result is a pytree of arrays that have the piece's batch axes in front. If results vary in
    length, `example` pads one to the full length; zeros stand for what the others lack.

    `threaded` is for a `solve` that uses one core. Such a one may `postpone` members, and must then
    take an index of arrays.
    """
    indices, batch = list(pieces(shape, entries)), shape[:-2]
    if indices == [()]:
        return example(solve(()))
    whole: Any = None

    def run(solve: Callable[[Index], Result], indices: Sequence[Index]) -> None:
        nonlocal whole
        with contextlib.ExitStack() as stack:
            each: Any = map
            if threaded and math.prod(shape[-2:]) <= MOST_ENTRIES_FOR_THREADS:
                pool = helpers(min(cores(), MOST_THREADS))
                stack.callback(pool.shutdown, cancel_futures=True)
                each = pool.map
            for index, part in zip(indices, each(solve, indices), strict=True):
                axes = np.broadcast_to(0, batch)[index].ndim
                if whole is None:
                    whole = jax.tree.map(
                        lambda a, n=axes: np.zeros(batch + np.shape(a)[n:], a.dtype), example(part)
                    )
                for array, values in zip(*map(jax.tree.leaves, (whole, part)), strict=True):
                    array[(*index, ..., *map(slice, np.shape(values)[axes:]))] = values

    if not threaded:
        run(solve, indices)
        return whole
    late = np.zeros(batch, bool)

    def solve_most(index: Index) -> Result:
        token = _POSTPONED.set(late[index])
        try:
            return solve(index)
        finally:
            _POSTPONED.reset(token)

    run(solve_most, indices)
    places = late.nonzero()
    spans = pieces((len(places[0]), *shape[-2:]), entries) if late.any() else ()
    run(lambda index: example(solve(index)), [tuple(a[span] for a in places) for span in spans])
    return whole


def postpone(members: np.ndarray) -> bool:
    """Ask `by_pieces` to solve these few members of a piece again, with those of the other pieces.

    A step costs NumPy nearly as much for one small member as for a hundred. False if it is refused.
    """
    late = _POSTPONED.get()
    if late is None or late.size != members.size or 8 * members.sum() > members.size:
        return False
    late |= members.reshape(late.shape)
    return True


def fits_a_kernel(table: Array, dtype: np.dtype) -> bool:
    """Can each table be read whole, where it lies or from a copy no larger than a block?"""
    small = math.prod(table.shape[-2:]) <= BLOCK_ENTRIES
    return not sparse.issparse(table) and (small or _is_ready(table, dtype))


def _is_ready(stack: np.ndarray, dtype: np.dtype) -> bool:
    return stack.dtype == dtype and stack.flags.c_contiguous and shared_mapping(stack) is None


def map_pieces(
    function: Callable[..., Sequence[np.ndarray]], stacks: Sequence[np.ndarray], dtype: np.dtype
) -> Sequence[np.ndarray]:
    """Apply a function of row-major stacks of `dtype` to any stacks, never copying them whole."""
    if all(_is_ready(stack, dtype) for stack in stacks):
        return function(*stacks)

    def solve(index: Any) -> Sequence[np.ndarray]:
        views = [stack[index] for stack in stacks]
        return function(*(copy_into(view, np.empty(view.shape, dtype)) for view in views))

    return by_pieces(solve, stacks[0].shape)
