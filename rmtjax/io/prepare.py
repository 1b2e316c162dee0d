"""What is done to the numbers once they are read: missing codes, transposing, differences."""

import contextlib
from dataclasses import replace

import numpy as np
from scipy import sparse

from rmtjax._arrays import working_dtype
from rmtjax.io.table import BYTES_PER_CELL, ReadOptions, Table

USUAL_CODES = (-9, -99, -999, -9999)
ROWS_GLANCED_AT = 1000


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
    codes, notes = [], list(table.notes)
    for text in options.missing:
        with contextlib.suppress(ValueError):  # a word, which the reader has dealt with
            codes.append(float(text.replace(",", ".")))
    if not options.missing and (code := _evident_code(table.values)):
        codes.append(code)
        notes.append(f"Read {code}, the only negative value, as missing; --missing NA keeps it.")
    if not codes:
        return table
    values = _dense(table, options)
    if table.values.dtype.kind == "f":  # -99.9 as float32 is another number
        codes = np.array(codes, table.values.dtype).tolist()
    return replace(table, values=np.where(np.isin(values, codes), np.nan, values), notes=notes)


def _evident_code(values: np.ndarray) -> int | None:
    """The only negative value, if it is a usual code, or -1 among genotypes 0, 1 and 2."""
    if sparse.issparse(values) or values.dtype.kind not in "if":
        return None
    glance = values[..., :ROWS_GLANCED_AT, :]  # spares most tables a pass over all their rows
    if not np.isin(glance[glance < 0], (-1, *USUAL_CODES)).all():
        return None
    lowest = np.fmin.reduce(values, axis=None)
    if lowest not in (-1, *USUAL_CODES) or ((values < 0) & (values != lowest)).any():
        return None
    if lowest == -1:
        shares = [np.mean(values == value) for value in (-1, 0, 1, 2)]
        if not (np.isclose(sum(shares), 1) and shares[0] < min(shares[1:]) / 2):
            return None
    return int(lowest)
