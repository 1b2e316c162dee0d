"""The tests' data, checked."""

from typing import Any

import numpy as np
from scipy import sparse

from rmtjax._core.arrays import Array, ArrayLike, as_floats, as_numbers, is_traced
from rmtjax._core.checks import raise_if_not_finite
from rmtjax._core.either import constant, namespace
from rmtjax._core.labels import column_names
from rmtjax._core.precision import stored_precision


def as_tables(**values: ArrayLike) -> tuple[tuple[Array, ...], float]:
    """Tables `(..., n, p)` of one dtype and batch shape, and the precision of their entries."""
    tables = {name: _as_table(value, name) for name, value in values.items()}
    arrays = as_floats(**tables)
    try:
        batch = np.broadcast_shapes(*(array.shape[:-2] for array in arrays))
    except ValueError:
        shapes = " and ".join(f"{name} has shape {table.shape}" for name, table in tables.items())
        raise ValueError(f"The stacks do not match: {shapes}.") from None
    shaped = (namespace(a).broadcast_to(a, batch + a.shape[-2:]) for a in arrays)
    return tuple(shaped), stored_precision(*tables.values())


def _as_table(value: ArrayLike, name: str) -> Array:
    table = as_numbers(value.toarray() if sparse.issparse(value) else value, name)
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim < 2 or table.shape[-2] < 2 or table.shape[-1] < 1:
        raise ValueError(
            f"{name} needs at least two rows and one column, and has shape {table.shape}. "
            "Rows are samples."
        )
    if table.ndim == 2 and not is_traced(table):
        remedy = "Drop rows with missing values from all the arguments, or fill them in."
        raise_if_not_finite(table, name, remedy=remedy, columns=column_names(value))
    return table


def check_paired(names: str, rows: tuple[int, int], *frames: Any) -> None:
    """Rows are paired by position, so frames that label them in different orders are refused."""
    if rows[0] != rows[1]:
        raise ValueError(f"{names} must have the same rows, and have {rows[0]} and {rows[1]}.")
    first, second = (getattr(frame, "index", None) for frame in frames)
    labelled = hasattr(first, "equals") and hasattr(second, "equals")
    if labelled and not first.equals(second) and set(first) == set(second):  # type: ignore[union-attr, arg-type]
        raise ValueError(f"{names} have the same row labels in different orders. Sort them alike.")


def check_same_columns(X: Any, Y: Any, widths: tuple[int, int]) -> None:
    if widths[0] != widths[1]:
        raise ValueError(
            f"X and Y must have the same columns, and have {widths[0]} and {widths[1]}."
        )
    first, second = column_names(X), column_names(Y)
    if first != second and set(first) == set(second):
        raise ValueError("X and Y have the same columns in different orders. Pass Y[X.columns].")


def screened(table: Array) -> tuple[Array, Array, Array]:
    """Columns scaled to at most 1, their scales, and the members that are finite.

    The others become zeros, which every solver takes.
    """
    xp = namespace(table)
    largest = constant(abs(table).max(-2, keepdims=True))
    finite = xp.isfinite(largest).all((-2, -1))
    scale = xp.where((largest > 0) & finite[..., None, None], largest, 1)
    return xp.where(finite[..., None, None], table, 0) / scale, scale, finite
