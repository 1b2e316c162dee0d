"""Runs an estimator, written once for NumPy and JAX over a flat stack, on what users pass."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_traced, working_dtype
from rmtjax._core.cache import compiled
from rmtjax._core.either import constant, may
from rmtjax._core.members import flattened, select, take, with_batch
from rmtjax._core.pieces import Index, by_pieces
from rmtjax._core.placement import on_host_or_staged
from rmtjax.inference.problem import leading_array, sharded_as_batch
from rmtjax.linalg import Moments

# Small enough for the cache, and large enough to hide Python.
PIECE_ENTRIES = 2**20


class Outcome(NamedTuple):
    """What an estimator returns. Every array has the members on its first axis."""

    result: Any
    sound: Array
    choices: Any = None  # what it decided, such as ranks: whatever has no derivative


Estimator = Callable[..., Outcome]


def each_member(
    estimator: Estimator, stack: Array | Moments, *shared: Any, chooses: bool = False, **static: Any
) -> Any:
    """The result of `estimator(members, *shared, **static)`, with NaN for unsound members.

    An estimator that `chooses` takes `choices` too, if they are already made. Under `grad` outside
    `jit` the data have values, so NumPy makes the choices and only the smooth part is compiled.
    """
    static["estimator"] = estimator
    if type(stack) is np.ndarray and not shared:  # the usual case, spared the search for JAX arrays
        return _in_pieces(stack, shared, None, **static)[0]
    choices, values = None, jax.tree.map(constant, (stack, shared))
    if chooses and is_traced(stack, shared) and not is_traced(values):
        choices = on_host_or_staged(_in_pieces, _staged, *values, None, keep=True, **static)[1]
    return on_host_or_staged(_in_pieces, _staged, stack, shared, choices, **static)[0]


def _solve(
    members: Array,
    shared: Any,
    choices: Any,
    *,
    estimator: Estimator,
    keep: bool = False,
    **static: Any,
) -> tuple[Any, Any]:
    made = {} if choices is None else {"choices": choices}
    result, sound, choices = estimator(members, *shared, **made, **static)
    if may(~sound):
        result = jax.tree.map(lambda array: _spoiled(array, sound), result)
    return result, choices if keep else None


def _spoiled(array: Array, sound: Array) -> Array:
    return select(sound, array, -1 if array.dtype.kind == "i" else np.nan)


@compiled
def _staged(stack: Array | Moments, shared: Any, choices: Any, **options: Any) -> Any:
    array, batch = leading_array(stack)
    dtype = working_dtype(array, *jax.tree.leaves(shared))

    def solve(stack: Array | Moments, shared: Any, choices: Any) -> Any:
        stack = stack if isinstance(stack, Moments) else jax.numpy.asarray(stack, dtype)
        members, choices = flattened((jax.tree.map(jax.numpy.asarray, stack), choices), batch)
        return with_batch(_solve(members, shared, choices, **options), batch)

    return sharded_as_batch(solve, stack)(stack, shared, choices)


def _in_pieces(stack: Array | Moments, shared: Any, _: None, **options: Any) -> Any:
    if isinstance(stack, Moments):
        batch = np.shape(stack.dof)
        return with_batch(_solve(flattened(stack, batch), shared, None, **options), batch)

    def solve(index: Index) -> Any:
        piece = np.asarray(stack[index], working_dtype(stack))
        batch = piece.shape[:-2]
        with np.errstate(all="ignore"):  # a bad member is NaN, and is reported as such
            if math.prod(batch):
                return with_batch(_solve(flattened(piece, batch), shared, None, **options), batch)
            example = _solve(np.ones((1, *piece.shape[-2:]), piece.dtype), shared, None, **options)
        return with_batch(take(example, slice(0)), batch)

    return by_pieces(solve, stack.shape, entries=PIECE_ENTRIES, threaded=True)
