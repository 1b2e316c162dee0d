"""The estimators' arguments, checked, and the reasons why a table gives no estimate."""

from typing import Any

import numpy as np
from scipy import sparse

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax._core.blocks import as_table
from rmtjax._core.checks import raise_if_not_finite, raise_if_out_of_range
from rmtjax.inference import options
from rmtjax.inference.problem import ASK_FOR_ROWS, samples_only
from rmtjax.linalg.moments import degrees_of_freedom


def as_dense(X: ArrayLike) -> Array:
    table = as_table(X)
    return table.toarray() if sparse.issparse(table) else table


def as_data(X: ArrayLike, center: bool = True) -> Array:
    """Dense tables of samples, large enough to have a covariance."""
    table = samples_only(as_dense(X), "X", ASK_FOR_ROWS)
    degrees_of_freedom(table, center)
    return table


def checked_sizes(
    shape: tuple[int, ...], center: bool, rank: Any, max_rank: Any, alpha: Any
) -> tuple[int | None, int]:
    """`rank`, and the length of the per-component arrays, by the rules of `fit_spikes`."""
    n, p = shape[-2:]
    choices = {"rank": rank, "max_rank": max_rank, "alpha": alpha, "center": center}
    fixed = {"noise": "white", "method": "inversion", "optimizer": None}
    nothing = options.Given(None, None, None, None)
    plan = options.plan((min(n - center, p), min(n, p)), nothing, 1, **choices, **fixed)
    return plan.rank, plan.size


def raise_for_entries(table: Array) -> None:
    """Name a fault in one table's numbers, if there is one."""
    raise_if_not_finite(table, "X", allow_nan=True)
    for column in np.flatnonzero(np.isnan(table).all(0))[:1]:
        raise ValueError(f"Column {column} of X has no values. Drop it.")
    raise_if_out_of_range(table, "X")


def raise_for_table(table: Array) -> None:
    """Say why one table gave no estimate."""
    raise_for_entries(table)
    raise ValueError("X does not vary: every column is constant, or too few rows have weight.")
