"""POST /v1/read, and the reading of a file for the other routes."""

import io
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy import sparse

from rmtjax.io import Table, read_table
from rmtjax.io.table import BYTES_PER_CELL
from rmtjax.report.analysis import group_columns
from rmtjax.service.exchange import Exchange
from rmtjax.service.replies import CSV, FILE
from rmtjax.service.scheduler import SMALL_BYTES, lane_for

FILES = CSV, FILE
PREVIEW_ROWS, PREVIEW_COLUMNS = 5, 12
# A compressed file's size says little of the work, so it never takes the quick lane.
OPERATIONS_A_BYTE, LEAST_PACKED_BYTES = 100, 2 * SMALL_BYTES


class FileOptions(BaseModel, extra="forbid", allow_inf_nan=False):
    columns: list[str] = Field([], description="A file: names, numbers, ranges or patterns.")
    drop: list[str] = Field([], description="A file: columns to leave out, likewise.")
    missing: list[str] = Field([], description="A file: codes for missing values, or none.")
    keep_unlike: bool = Field(False, description="A file: keep what is unlike the rest.")
    transpose: bool = Field(False, description="A file: samples are columns.")
    differences: bool = Field(False, description="A file: fit changes down the rows.")
    log_returns: bool = Field(False, description="A file: fit changes of the log.")
    flatten: bool = Field(False, description="A file: make rows of an array's leading axes.")
    table: str | None = Field(None, description="A file: one of its sheets, arrays or tables.")
    header_row: int | None = Field(None, ge=0, le=10**6, description="A file: 0 for no header.")
    delimiter: str | None = Field(None, description="A file: one character, tab or space.")
    decimal: Literal[".", ","] | None = Field(None, description="A file: the decimal mark.")
    encoding: str | None = Field(None, description="A file: such as cp1251 or shift_jis.")


async def read_file(exchange: Exchange, content: memoryview, options: FileOptions) -> Table:
    reading = options.model_dump(include=set(FileOptions.model_fields))
    memory = exchange.settings.max_numbers * BYTES_PER_CELL
    size = max(len(content), LEAST_PACKED_BYTES * (exchange.media == FILE))
    lane = lane_for("file", OPERATIONS_A_BYTE * size)
    with exchange.scheduler.place(lane):
        return await exchange.unless_left(
            exchange.scheduler.run(
                lane, lambda: read_table(io.BytesIO(content), memory=memory, **reading)
            )
        )


async def read(exchange: Exchange) -> dict[str, Any]:
    """What a fit would read in a file: its size, first cells, and what is set aside."""
    content, options = await exchange.read(None, FileOptions, FILES)
    table = await read_file(exchange, content, options)
    return await exchange.scheduler.convert(8 * table.values.size, _described, table)


def _described(table: Table) -> dict[str, Any]:
    first = table.values[(0,) * (table.values.ndim - 2)] if table.values.ndim > 2 else table.values
    corner = first[:PREVIEW_ROWS, :PREVIEW_COLUMNS]
    corner = corner.toarray() if sparse.issparse(corner) else corner
    return {
        "shape": table.values.shape,
        "columns": list(table.columns),
        "first_rows": list(map(str, table.row_names()[:PREVIEW_ROWS])),
        "first_cells": [
            ["" if np.isnan(x) else f"{x:.6g}" for x in row] for row in corner.tolist()
        ],
        "set_aside": table.set_aside,
        "notes": table.report(),
        "parts": list(table.parts),
        "groups": group_columns(table),
    }
