"""Runs an estimator, written once for NumPy and JAX over a flat stack, on what users pass."""

import dataclasses
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, dataclass_transform

import jax
import numpy as np
from scipy import sparse

from rmtjax._arrays import Array, ArrayLike, as_floats, is_jax, is_traced, working_dtype
from rmtjax._cache import compiled
from rmtjax.inference import options
from rmtjax.inference._members import may, namespace
from rmtjax.inference.placement import on_host_or_staged
from rmtjax.inference.result import Labels, _matched, is_frame
from rmtjax.linalg.blocks import as_table
from rmtjax.linalg.moments import degrees_of_freedom
from rmtjax.simulate._draws import cores

Result = TypeVar("Result")

# Small enough for the cache, and large enough to hide Python.
PIECE_ENTRIES = 2**19
# Larger members are left to BLAS's own threads.
MOST_ENTRIES_FOR_THREADS = 2**15


@dataclass_transform(field_specifiers=(dataclasses.field,))
def result_type(cls: type[Result]) -> type[Result]:
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


@result_type
class Fitted:
    """A result that transforms new rows. A data frame's columns are matched by name."""

    mean: Array
    labels: Labels | None = dataclasses.field(
        default=None, kw_only=True, repr=False, metadata={"static": True}
    )

    def _centred(self, X: ArrayLike) -> Array:
        table = as_table(_matched(X, self.labels.columns) if self.labels and is_frame(X) else X)
        table, mean = as_floats(
            X=table.toarray() if sparse.issparse(table) else table, mean=self.mean
        )
        if table.shape[-1] != mean.shape[-1]:
            raise ValueError(f"X has {table.shape[-1]} columns, and the fit had {mean.shape[-1]}.")
        if is_alone(table, table) and np.isinf(table).any():
            raise_for_table(table)
        return table - mean[..., None, :]


def as_data(X: ArrayLike, center: bool = True) -> Array:
    """Dense tables. A single one that no estimator could use raises."""
    table = as_table(X)
    table = table.toarray() if sparse.issparse(table) else table
    degrees_of_freedom(table, center)
    return table


def each_member(estimator: Callable[..., Any], stack: Array, *shared: Any, **static: Any) -> Any:
    """`estimator(members, *shared, **static)`, with the batch axes made one and then restored."""
    return on_host_or_staged(_in_pieces, _staged, stack, shared, estimator=estimator, **static)


def _with_batch(tree: Any, batch: tuple[int, ...]) -> Any:
    return jax.tree.map(lambda array: array.reshape(batch + array.shape[1:])[()], tree)


def _flat(stack: Array) -> Array:
    return stack.reshape(math.prod(stack.shape[:-2]), *stack.shape[-2:])


@compiled
def _staged(stack: Array, shared: Any, *, estimator: Callable[..., Any], **static: Any) -> Any:
    members = _flat(jax.numpy.asarray(stack, working_dtype(stack, *jax.tree.leaves(shared))))
    return _with_batch(estimator(members, *shared, **static), stack.shape[:-2])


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
        return _with_batch(solve(members), stack.shape[:-2])
    example = solve(members[:1] if len(members) else np.ones((1, *stack.shape[-2:]), stack.dtype))
    whole = jax.tree.map(lambda a: np.empty((len(members), *a.shape[1:]), a.dtype), example)
    with ThreadPoolExecutor(cores() if entries <= MOST_ENTRIES_FOR_THREADS else 1) as pool:
        list(pool.map(fill, range(0, len(members), step)))
    return _with_batch(whole, stack.shape[:-2])


def spoiled(result: Any, sound: Array) -> Any:
    """NaN for the members that are not `sound`, or -1 where the numbers are whole."""
    if not may(~sound):
        return result
    xp = namespace(sound)

    def spoil(array: Array) -> Array:
        kept = sound.reshape(-1, *[1] * (array.ndim - 1))
        return xp.where(kept, array, -1 if array.dtype.kind == "i" else xp.nan)

    return jax.tree.map(spoil, result)


def is_alone(table: Array, result: Any) -> bool:
    """Is this one data set, whose results can be looked at?"""
    return table.ndim == 2 and not is_traced(result)


def finished(X: ArrayLike, table: Array, result: Any, **axes: int) -> Any:
    """For one data set, raise if it failed, and cut the named fields to its rank on their axes."""
    if isinstance(result, Fitted) and is_frame(X):
        result = dataclasses.replace(result, labels=Labels(None, X.columns))
    if not is_alone(table, result):
        return result
    rank = int(result.rank)
    if rank < 0:
        raise_for_table(table)
    cut = {
        name: getattr(result, name)[(slice(None),) * axis + (slice(rank),)]
        for name, axis in axes.items()
    }
    cut["rank"] = result.rank if is_jax(result) else rank
    return (
        result._replace(**cut)
        if hasattr(result, "_replace")
        else dataclasses.replace(result, **cut)
    )


def raise_for_table(table: Array) -> None:
    """Say why one table gave no estimate."""
    table = np.asarray(table)
    for row, column in np.argwhere(np.isinf(table))[:1]:
        raise ValueError(
            f"X[{row}, {column}] is {table[row, column]}: entries must be finite or NaN."
        )
    for column in np.flatnonzero(np.isnan(table).all(0))[:1]:
        raise ValueError(f"Column {column} of X has no values. Drop it.")
    if np.nanmax(abs(table.astype(complex))) > np.finfo(working_dtype(table)).max ** 0.45:
        raise ValueError("The squares of X overflow its dtype. Rescale it.")
    raise ValueError("X does not vary: every column is constant, or too few rows have weight.")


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
