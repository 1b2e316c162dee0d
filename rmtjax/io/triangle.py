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
    whole, (n, p) = table, table.values.shape
    if n < FEWEST_VARIABLES or not n - 1 <= p <= n + MOST_BESIDE:
        return whole
    known = ~np.isnan(table.values)
    if known.all() and n == p:  # the other half may be zeros
        known = np.tri(n, dtype=bool).T if np.triu(table.values, 1).any() else np.tri(n, dtype=bool)
        if table.values[~known].any():
            return whole
    # Papers put means and deviations before the triangle, and may leave its first row blank.
    beside = np.logical_and.accumulate(known.all(0))
    blank = int(beside.any() and p - beside.sum() == n - 1 and not known[0, ~beside].any())
    blank *= not (table.values[:, p - n :].diagonal() == 1).all() and p > n
    if not FEWEST_VARIABLES <= (size := n - blank) <= p:
        return whole
    lower, known = np.tri(size, dtype=bool), known[blank:, p - size :]
    if not beside[: p - size].all() or not ((known == lower).all() or (known == lower.T).all()):
        return whole
    table = table.without_columns(np.arange(p) < p - size, "no part of the matrix")
    is_lower, values = known[-1, 0], table.values[blank:]
    half, diagonal = values if is_lower else values.T, values.diagonal()
    if blank or (half**2 > np.outer(diagonal, diagonal)).any() or diagonal.min() <= 0:
        if (abs(half) > 1).any():
            return whole
        # No variances could stand there, so these are correlations without their ones.
        half = np.pad(half, ((1, 0), (0, 1)))
        np.fill_diagonal(half, 1)
        labels = [str(name) for name in table.row_names()]
        names = [*table.columns, labels[-1]] if is_lower else [labels[0], *table.columns]
        table = replace(table, columns=names, rows=names, labels={})
    values = np.where(np.tri(len(half), dtype=bool), half, half.T)
    return table.noting("Completed the triangle to a symmetric matrix.", values=values)
