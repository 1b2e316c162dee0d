"""Runs an estimator, written once for NumPy and JAX over a flat stack, on what users pass."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._arrays import Array, cores, is_traced, working_dtype
from rmtjax._cache import compiled
from rmtjax._either import constant, may
from rmtjax._members import flattened, select, with_batch
from rmtjax._stopping import helpers
from rmtjax.inference.host import MOST_ENTRIES_FOR_THREADS
from rmtjax.inference.placement import on_host_or_staged

# Small enough for the cache, and large enough to hide Python.
PIECE_ENTRIES = 2**19


class Outcome(NamedTuple):
    """What an estimator returns. Every array has the members on its first axis."""

    result: Any
    sound: Array
    choices: Any = None  # what it decided, such as ranks: whatever has no derivative


Estimator = Callable[..., Outcome]


def each_member(
    estimator: Estimator, stack: Array, *shared: Any, chooses: bool = False, **static: Any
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
def _staged(stack: Array, shared: Any, choices: Any, **options: Any) -> Any:
    batch, dtype = stack.shape[:-2], working_dtype(stack, *jax.tree.leaves(shared))
    members, choices = flattened((jax.numpy.asarray(stack, dtype), choices), batch)
    return with_batch(_solve(members, shared, choices, **options), batch)


def _in_pieces(stack: Array, shared: Any, _: None, **options: Any) -> Any:
    batch, shape = stack.shape[:-2], stack.shape[-2:]
    members, entries = stack.reshape(math.prod(batch), *shape), math.prod(shape)
    step = max(1, PIECE_ENTRIES // entries)

    def solve(piece: Array) -> Any:
        with np.errstate(all="ignore"):  # a bad member is NaN, and is reported as such
            return _solve(np.asarray(piece, working_dtype(piece)), shared, None, **options)

    def fill(start: int) -> None:
        part = solve(members[start : start + step])
        for array, values in zip(*map(jax.tree.leaves, (whole, part)), strict=True):
            array[start : start + step] = values

    if 0 < len(members) <= step:
        return with_batch(solve(members), batch)
    example = solve(members[:1] if len(members) else np.ones((1, *shape), stack.dtype))
    whole = jax.tree.map(lambda a: np.empty((len(members), *a.shape[1:]), a.dtype), example)
    with helpers(cores() if entries <= MOST_ENTRIES_FOR_THREADS else 1) as pool:
        list(pool.map(fill, range(0, len(members), step)))
    return with_batch(whole, batch)
