"""What is done to the numbers once they are read: transposing, and differences."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from rmtjax._core.arrays import working_dtype
from rmtjax.io.header import distinct
from rmtjax.io.question import Answer, Question
from rmtjax.io.table import BYTES_PER_CELL, ReadOptions, Table


def prepare(table: Table, options: ReadOptions) -> Table:
    # A mapped or sparse table is left for the fit to check.
    if type(table.values) is np.ndarray and (cell := _first(np.isinf(table.values), table)):
        codes = [cell.rpartition(" ")[2]]
        raise Question(f"{cell} cannot be fitted.", Answer("it means missing", {"missing": codes}))
    if options.log_returns and (cell := _first(dense(table, options) <= 0, table)):
        raise ValueError(f"{cell} is not positive, so it has no log return.")
    if options.transpose:
        names = distinct(list(map(str, table.row_names())))
        values = table.values.T if table.values.ndim == 2 else table.values.swapaxes(-1, -2)
        table = replace(table, values=values, columns=names, rows=table.columns, labels={})
    if options.differences or options.log_returns:
        values = dense(table, options)
        steps = np.diff(np.log(values) if options.log_returns else values, axis=-2)
        changes = "log returns" if options.log_returns else "differences"
        table = table.with_rows(range(1, len(table.rows)), steps)
        table = table.noting(f"Took {changes} down the rows.", changes=changes)
    return table


def _first(wrong: np.ndarray, table: Table) -> str | None:
    """The place and the value of the first such cell."""
    if not wrong.any():
        return None
    where = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    row, column = table.rows[where[-2]], table.columns[where[-1]]
    return f"Row {row}, column {column}: {table.values[where]:g}"


def dense(table: Table, options: ReadOptions) -> np.ndarray:
    if sparse.issparse(table.values):
        raise ValueError("A sparse matrix takes no missing codes, differences or log returns.")
    options.check_room(table.values.size * BYTES_PER_CELL)
    return np.asarray(table.values, working_dtype(table.values))
