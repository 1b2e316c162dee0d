"""A covariance or correlation matrix, whole or as the half that papers print."""

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax.io.table import Table

FEWEST_VARIABLES = 3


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
    values, p = table.values, len(table.columns)
    if not len(values) == p >= FEWEST_VARIABLES:
        return table
    lower, known = np.tri(p, dtype=bool), ~np.isnan(values)
    if not (is_lower := (known == lower).all()) and not (known == lower.T).all():
        return table
    half, diagonal = values if is_lower else values.T, values.diagonal()
    if (half**2 > np.outer(diagonal, diagonal)).any() or diagonal.min() <= 0:
        if (abs(half) > 1).any():
            return table
        # No variances could stand there, so these are correlations without their ones.
        half = np.pad(half, ((1, 0), (0, 1)), constant_values=np.nan)
        np.fill_diagonal(half, 1)
        labels = [str(name) for name in table.row_names()]
        names = [*table.columns, labels[-1]] if is_lower else [labels[0], *table.columns]
        table = table.noting(columns=names, rows=names, labels={})
    note = "Completed the triangle to a symmetric matrix."
    return table.noting(note, values=np.where(np.isnan(half), half.T, half))
