"""A covariance or correlation matrix, whole or as the half that papers print."""

from dataclasses import replace

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax.io.table import Table
from rmtjax.linalg.recognition import is_covariance

FEWEST_VARIABLES, MOST_BESIDE = 3, 4


def is_staircase(numbers: np.ndarray) -> bool:
    """Has each row one number more than the last, or each one fewer?"""
    if not FEWEST_VARIABLES <= len(numbers) <= numbers.shape[1]:
        return False
    steps = np.diff(numbers.sum(1))
    return bool(abs(steps[0]) == 1 and (steps == steps[0]).all())


def is_symmetric(values: Array) -> bool:
    """Is it a covariance matrix to within rounding, or else exactly symmetric, as distances are?"""
    if not isinstance(values, np.ndarray) or values.ndim != 2:
        return False
    if not len(values) == values.shape[1] >= FEWEST_VARIABLES:
        return False
    parts = (values[0], values[:, 0]), (values, values.T)  # a glance spares most tables the rest
    return bool(is_covariance(values)) or all(np.allclose(a, b.conj(), atol=0) for a, b in parts)


def completed(table: Table) -> Table:
    """The symmetric matrix of which the table is a part; any other table as it is.

    Papers put means and deviations first, and may leave out a correlation matrix's ones, and with
    them its first or last column and row.
    """
    n, p = table.values.shape
    if not FEWEST_VARIABLES <= n <= p + 1 <= n + MOST_BESIDE + 1:
        return table
    labels, is_upper = table.row_names(), bool(np.isnan(table.values[-1, -2:-1]).all())
    # How many rows and columns are absent. Names that are one off show that some are.
    layouts = [(0, 0), (0, 1), (1, 1)]
    is_shifted = labels[0] == table.columns[1 - n] or labels[1] == table.columns[-min(n, p)]
    for rows, columns in layouts[::-1] if is_shifted else layouts:
        if (beside := p - (n + rows - columns)) < 0:
            continue
        pads = ((0, rows), (columns, 0)) if is_upper else ((rows, 0), (0, columns))
        square = np.pad(table.values[:, beside:], pads, constant_values=np.nan)
        if (matrix := _symmetric(square, zeros_are_blank=not columns)) is None:
            continue
        if np.array_equal(matrix, table.values):
            break
        table = table.without_columns(np.arange(p) < beside, "no part of the matrix")
        if columns:
            first, last = [str(labels[0])] * is_upper, [str(labels[-1])] * (not is_upper)
            names = [*first, *table.columns, *last]
            table = replace(table, columns=names, rows=names, labels={})
        return table.noting("Completed the table to a symmetric matrix.", values=matrix)
    return table


def _symmetric(square: np.ndarray, zeros_are_blank: bool) -> np.ndarray | None:
    """The covariance matrix that is printed so, if there is one."""
    diagonal, lower = square.diagonal(), np.tri(len(square), dtype=bool)
    # Reliabilities stand there in parentheses, which read as a minus.
    if np.isnan(diagonal).all() or (diagonal < 0).all():
        square = np.where(lower & lower.T, 1, square)
    for half in square, square.T:
        above = half[~lower]
        if np.isnan(above).all() or (zeros_are_blank and not above.any()):
            square = np.where(lower, half, half.T)
    return square if is_covariance(square) and not np.isnan(square).any() else None
