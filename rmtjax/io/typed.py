"""Formats whose cells have types: workbooks and Parquet."""

import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineWorkbook

from rmtjax.io.cells import Cells
from rmtjax.io.choice import Parts
from rmtjax.io.table import BYTES_PER_CELL, COPIES_OF_TEXT, ReadOptions


def read_workbook(content: bytes, options: ReadOptions, parts: Parts) -> Cells:
    """The named sheet, or else the largest."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        options.check_room(sum(member.file_size for member in members) * COPIES_OF_TEXT)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False)
        for name in workbook.sheet_names
    }
    largest = sorted(sheets, key=lambda name: -sheets[name].height * sheets[name].width)
    sheet = sheets[parts.pick(largest, "sheet")]
    options.check_room((sheet.total_height + 1) * (sheet.total_width + 1) * BYTES_PER_CELL)
    grid = np.array(sheet.to_python(skip_empty_area=False) or [[""]], object)
    written = ~np.frompyfunc(lambda cell: type(cell) in (int, float), 1, 1)(grid).astype(bool)
    texts = pa.array(map(str, grid[written]), pa.large_string())
    places = np.where(written, written.cumsum().reshape(grid.shape) - 1, -1)
    return Cells.of(places, texts, options, np.where(written, np.nan, grid).astype(float))


def read_parquet(content: bytes, options: ReadOptions) -> tuple[Cells, list[str]]:
    """The cells, and the names of the columns."""
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.py_buffer(content))
    options.check_room(file.metadata.num_rows * file.metadata.num_columns * BYTES_PER_CELL)
    table = file.read()
    values, places = np.full(table.shape, np.nan), np.full(table.shape, -1)
    texts: list[pa.Array] = []
    for index, column in enumerate(table.columns):
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            values[:, index] = column.to_numpy()
            continue
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            column = pc.if_else(column.is_valid(), str(column.type), "")
        places[:, index] = len(texts) * len(table) + np.arange(len(table))
        texts.append(column.cast(pa.large_string()).combine_chunks())
    by_column = pa.chunked_array(texts, pa.large_string()).combine_chunks()
    names = ["index" if name == "__index_level_0__" else name for name in table.column_names]
    return Cells.of(places, by_column, options, values), names
