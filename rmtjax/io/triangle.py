"""A covariance or correlation matrix, whole or as the half that papers print."""

from dataclasses import replace

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax.io.table import Table

FEWEST_VARIABLES, MOST_BESIDE = 3, 4


def is_staircase(numbers: np.ndarray) -> bool:
    """Has each row one number more than the last, or each one fewer?"""
    if not FEWEST_VARIABLES <= len(numbers) <= numbers.shape[1]:
        return False
    steps = np.diff(numbers.sum(1))
    return bool(abs(steps[0]) == 1 and (steps == steps[0]).all())


def is_symmetric(values: Array) -> bool:
    if not isinstance(values, np.ndarray) or values.ndim != 2:
        return False
    if not len(values) == values.shape[1] >= FEWEST_VARIABLES:
        return False
    parts = (values[0], values[:, 0]), (values, values.T)  # a glance spares most tables the rest
    return all(np.allclose(a, b.conj(), atol=0) for a, b in parts)


def completed(table: Table) -> Table:
    """The symmetric matrix of which the table is a triangle; any other table as it is."""
    n, p = table.values.shape
    if not FEWEST_VARIABLES <= n <= p <= n + MOST_BESIDE:
        return table
    # Papers put means and deviations first, and may leave out a correlation matrix's ones.
    square, inner = table.values[:, -n:], table.values[1:, 1 - n :]
    if (half := _lower_half(square)) is not None and _has_variances(half):
        return _mirrored(table, half, p - n)
    if (half := _lower_half(inner if p > n else square)) is None or (abs(half) > 1).any():
        return table
    if not np.isnan(half).any():  # zeros where no diagonal is may well be data
        return table
    whole = np.pad(half, ((1, 0), (0, 1)))
    np.fill_diagonal(whole, 1)
    table, labels = _mirrored(table, whole, p - len(half)), table.row_names()
    is_upper = np.isnan(square[-1, 0])
    names = [str(labels[0]), *table.columns] if is_upper else [*table.columns, str(labels[-1])]
    return replace(table, columns=names, rows=names, labels={})


def _lower_half(square: np.ndarray) -> np.ndarray | None:
    """The square or its transpose, if that has only blanks, or only zeros, above the diagonal."""
    lower = np.tri(len(square), dtype=bool)
    for half in square, square.T:
        above = half[~lower]
        if (np.isnan(above).all() or not above.any()) and not np.isnan(half[lower]).any():
            return half
    return None


def _has_variances(half: np.ndarray) -> bool:
    """Could the diagonal be the variances that go with these covariances?"""
    diagonal = half.diagonal()
    return diagonal.min() > 0 and not (half**2 > np.outer(diagonal, diagonal)).any()


def _mirrored(table: Table, half: np.ndarray, beside: int) -> Table:
    table = table.without_columns(np.arange(len(table.columns)) < beside, "no part of the matrix")
    values = np.where(np.tri(len(half), dtype=bool), half, half.T)
    return table.noting("Completed the triangle to a symmetric matrix.", values=values)
