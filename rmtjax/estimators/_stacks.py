"""Runs an estimator, written once for NumPy and JAX over a flat stack, on what users pass."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from scipy import sparse

from rmtjax._arrays import Array, ArrayLike, cores, is_jax, working_dtype
from rmtjax._cache import compiled
from rmtjax.inference import options
from rmtjax.inference._members import with_batch
from rmtjax.inference.placement import on_host_or_staged
from rmtjax.linalg.blocks import as_table
from rmtjax.linalg.moments import degrees_of_freedom

# Small enough for the cache, and large enough to hide Python.
PIECE_ENTRIES = 2**19
# Larger members are left to BLAS's own threads.
MOST_ENTRIES_FOR_THREADS = 2**15


def as_data(X: ArrayLike, center: bool = True) -> Array:
    """Dense tables. A single one that no estimator could use raises."""
    table = as_table(X)
    table = table.toarray() if sparse.issparse(table) else table
    degrees_of_freedom(table, center)
    return table


def each_member(estimator: Callable[..., Any], stack: Array, *shared: Any, **static: Any) -> Any:
    """`estimator(members, *shared, **static)`, with the batch axes made one and then restored."""
    if type(stack) is np.ndarray and not shared:  # the usual case, spared the search for JAX arrays
        return _in_pieces(stack, shared, estimator=estimator, **static)
    return on_host_or_staged(_in_pieces, _staged, stack, shared, estimator=estimator, **static)


def _flat(stack: Array) -> Array:
    return stack.reshape(math.prod(stack.shape[:-2]), *stack.shape[-2:])


@compiled
def _staged(stack: Array, shared: Any, *, estimator: Callable[..., Any], **static: Any) -> Any:
    members = _flat(jax.numpy.asarray(stack, working_dtype(stack, *jax.tree.leaves(shared))))
    return with_batch(estimator(members, *shared, **static), stack.shape[:-2])


def _in_pieces(stack: Array, shared: Any, *, estimator: Callable[..., Any], **static: Any) -> Any:
    members, entries = _flat(stack), math.prod(stack.shape[-2:])
    step = max(1, PIECE_ENTRIES // entries)

    def solve(piece: Array) -> Any:
        with np.errstate(all="ignore"):  # a bad member is NaN, and is reported as such
            return estimator(np.asarray(piece, working_dtype(piece)), *shared, **static)

    def fill(start: int) -> None:
        part = solve(members[start : start + step])
        for array, values in zip(*map(jax.tree.leaves, (whole, part)), strict=True):
            array[start : start + step] = values

    if 0 < len(members) <= step:
        return with_batch(solve(members), stack.shape[:-2])
    example = solve(members[:1] if len(members) else np.ones((1, *stack.shape[-2:]), stack.dtype))
    whole = jax.tree.map(lambda a: np.empty((len(members), *a.shape[1:]), a.dtype), example)
    with ThreadPoolExecutor(cores() if entries <= MOST_ENTRIES_FOR_THREADS else 1) as pool:
        list(pool.map(fill, range(0, len(members), step)))
    return with_batch(whole, stack.shape[:-2])


def held(tree: Any) -> Any:
    """With no derivative."""
    return jax.lax.stop_gradient(tree) if is_jax(tree) else tree


def checked_choices(
    shape: tuple[int, ...], center: bool, rank: Any, max_rank: Any, alpha: Any
) -> tuple[int | None, int]:
    """`rank`, and the length of the per-component arrays, by the rules of `fit_spikes`."""
    n, p = shape[-2:]
    choices = {"rank": rank, "max_rank": max_rank, "alpha": alpha, "center": center}
    fixed = {"noise": "white", "method": "inversion", "optimizer": None}
    nothing = options.Given(None, None, None, None)
    plan = options.plan((min(n - center, p), min(n, p)), nothing, 1, **choices, **fixed)
    return plan.rank, plan.size
