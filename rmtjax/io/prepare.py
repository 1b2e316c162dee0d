"""What is done to the numbers once they are read: missing codes, transposing, differences."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from rmtjax._core.arrays import working_dtype
from rmtjax.io.codes import named_codes, refuse_unnamed_code
from rmtjax.io.table import BYTES_PER_CELL, ReadOptions, Table


def prepare(table: Table, labels: list[str] | None, options: ReadOptions) -> Table:
    """`labels` name the rows, and so the columns once transposed."""
    table = _mark_missing(table, options)
    if type(table.values) is np.ndarray:  # a mapped or sparse table is left for the fit to check
        _refuse(np.isinf(table.values), table, "cannot be fitted. Correct it, or name it --missing")
    if options.log_returns:
        _refuse(_dense(table, options) <= 0, table, "is not positive, so it has no log return")
    if options.transpose:
        names = labels or [str(row) for row in table.rows]
        values = table.values.T if table.values.ndim == 2 else table.values.swapaxes(-1, -2)
        table = replace(table, values=values, columns=names, rows=table.columns)
    if options.differences or options.log_returns:
        values = _dense(table, options)
        steps = np.diff(np.log(values) if options.log_returns else values, axis=-2)
        note = f"Took {'log returns' if options.log_returns else 'differences'} down the rows."
        table = replace(table, values=steps, rows=table.rows[1:], notes=[*table.notes, note])
    return table


def _refuse(wrong: np.ndarray, table: Table, complaint: str) -> None:
    if wrong.any():
        where = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        raise ValueError(
            f"Row {table.rows[where[-2]]}, column {table.columns[where[-1]]}: "
            f"{table.values[where]:g} {complaint}."
        )


def _dense(table: Table, options: ReadOptions) -> np.ndarray:
    if sparse.issparse(table.values):
        raise ValueError("A sparse matrix takes no --missing, --differences or --log-returns.")
    options.check_room(table.values.size * BYTES_PER_CELL)
    return np.asarray(table.values, working_dtype(table.values))


def _mark_missing(table: Table, options: ReadOptions) -> Table:
    if not options.missing:
        refuse_unnamed_code(table.values)
    if not (codes := named_codes(options.missing, table.values.dtype)):
        return table
    values = _dense(table, options)
    return replace(table, values=np.where(np.isin(values, codes), np.nan, values))
