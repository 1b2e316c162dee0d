"""Group labels, and the type II hypotheses of a factorial design."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, sparse

from rmtjax._core.arrays import Array, is_jax, is_traced, untensored
from rmtjax._core.labels import column_names


class Design(NamedTuple):
    """Orthonormal rows, in the coordinates (cell sum) / sqrt(cell count)."""

    hypotheses: tuple[np.ndarray, ...]
    lack_of_fit: np.ndarray


def as_codes(labels: Any, name: str) -> tuple[Array, int]:
    """Labels of any kind as numbers from 0, and a bound on them. Missing labels get -1."""
    labels = untensored(labels, name)
    if is_traced(labels):
        labels = jnp.asarray(labels)
        n = labels.shape[-1]
        encode = jnp.vectorize(
            lambda row: jnp.unique(row, size=n, return_inverse=True)[1], signature="(n)->(n)"
        )
        return jnp.where(jnp.isnan(labels), -1, encode(labels)), n
    array = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:  # a column
        return as_codes(labels[:, 0] if isinstance(labels, np.ndarray) else array[:, 0], name)
    if array.ndim == 0:
        raise ValueError(f"{name} must hold a label for each row, not {labels!r}.")
    if hasattr(labels, "isna"):
        missing = np.asarray(labels.isna())
    elif array.dtype == object:
        missing = np.vectorize(_is_missing, [bool])(array)
    else:
        missing = np.ma.getmask(labels) | (array != array)
    codes = np.full(array.shape, -1)
    if array.dtype == object:  # mixed kinds cannot be sorted
        seen: dict[Any, int] = {}
        codes[~missing] = [seen.setdefault(label, len(seen)) for label in array[~missing]]
    else:
        codes[~missing] = np.unique(array[~missing], return_inverse=True)[1]
    if codes.ndim == 1 and missing.any():
        raise ValueError(f"{name} has no label in row {missing.argmax()}. Drop such rows.")
    return codes, int(codes.max(initial=0)) + 1


def _is_missing(label: Any) -> bool:
    same = label == label  # false for NaN, and NA for pandas' NA
    return label is None or not isinstance(same, bool | np.bool_) or not same


def as_factors(groups: Any) -> dict[str, Any]:
    """The columns of a data frame or dict, or none if `groups` is one set of labels."""
    names = list(groups) if isinstance(groups, Mapping) else column_names(groups)
    if len(set(map(str, names))) < len(names):
        raise ValueError(f"The factors' names must differ: {names}.")
    return {str(name): groups[name] for name in names}


def factorial(
    factors: dict[str, Any], interactions: bool
) -> tuple[np.ndarray, Design, tuple[str, ...], tuple[str, ...]]:
    """Each row's cell, the design, and the names of the terms that can and cannot be tested."""
    if is_traced(factors):
        raise ValueError("Several factors decide the shapes of arrays and cannot be traced.")
    codes = [as_codes(labels, f"Factor {name!r}")[0] for name, labels in factors.items()]
    if len({column.shape for column in codes}) > 1 or codes[0].ndim > 1:
        raise ValueError("Every factor must hold one label for each row.")
    cells, index, counts = np.unique(codes, axis=1, return_inverse=True, return_counts=True)
    orders = range(1, len(codes) + 1 if interactions else 2)
    terms = [term for k in orders for term in itertools.combinations(range(len(codes)), k)]
    if len(terms) > 255 or (interactions and len(counts) == len(index)):
        raise ValueError(
            f"{len(codes)} factors cut {len(index)} rows into {len(counts)} cells, too finely to "
            "test every interaction. Pass interactions=False, or for numbers use regression_test."
        )

    def span(model: list[tuple[int, ...]]) -> np.ndarray:
        widest = [term for term in model if not any(set(term) < set(other) for other in model)]
        levels = [np.unique(cells[list(term)], axis=1, return_inverse=True)[1] for term in widest]
        indicators = [level[:, None] == np.arange(level.max() + 1) for level in levels]
        columns = np.column_stack([np.ones(len(counts)), *indicators]) * np.sqrt(counts)[:, None]
        return linalg.orth(columns, rcond=1e-10)

    def beyond(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
        return (larger @ linalg.null_space(smaller.T @ larger, rcond=0.5)).T

    hypotheses = {}
    for term in terms:
        others = [other for other in terms if not set(term) <= set(other)]
        name = ":".join(list(factors)[k] for k in term)
        hypotheses[name] = beyond(span([*others, term]), span(others))
    tested = {name: rows for name, rows in hypotheses.items() if len(rows)}
    if not tested:
        raise ValueError("No term can be tested: each factor has one level, or repeats the others.")
    design = Design(tuple(tested.values()), linalg.null_space(span(terms).T, rcond=0.5).T)
    return index, design, tuple(tested), tuple(name for name in hypotheses if name not in tested)


def split_by_group(table: Array, codes: Array, groups: int) -> tuple[Array, Array, Array]:
    """Each group's sum over the root of its count, the rows less their group's mean, and counts."""
    *batch, n, p = table.shape
    members = math.prod(batch)
    rows = table.reshape(members * n, p)
    cell = (codes + groups * np.arange(members).reshape(*batch, 1)).ravel()
    counts: Array
    if is_jax(table):
        counts = jnp.bincount(cell, length=members * groups)
        sums = jax.ops.segment_sum(rows, cell, members * groups)
    else:
        counts = np.bincount(cell, minlength=members * groups)
        indicators = np.ones(len(cell)), cell, np.arange(len(cell) + 1)
        sums = sparse.csc_array(indicators, shape=(members * groups, len(cell))) @ rows
    divisor = (counts + (counts == 0)).astype(table.real.dtype)[:, None]
    within = (rows - (sums / divisor)[cell]).reshape(table.shape)
    return (sums / divisor**0.5).reshape(*batch, groups, p), within, counts.reshape(*batch, groups)
