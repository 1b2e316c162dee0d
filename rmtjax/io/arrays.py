"""NumPy's own formats. Pickles are never loaded."""

import functools
import io
import math
import tokenize
import zipfile
from typing import IO

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from rmtjax._core.arrays import Array
from rmtjax.io.choice import Parts
from rmtjax.io.table import BYTES_PER_CELL, ReadOptions

NUMERIC_KINDS = "biufc"
LONGEST_HEADER = 2**12


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, the Fortran order flag and the dtype. `file` is left at the data."""
    try:
        old = npy.read_magic(file) == (1, 0)
        return (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise ValueError("This is not a .npy array: its header cannot be read.") from error


@functools.lru_cache(1024)
def _known_header(head: bytes) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """Parsing a header takes longer than solving a small matrix."""
    file = io.BytesIO(head)
    return *npy_header(file), file.tell()


def view_npy(content: bytes | memoryview) -> np.ndarray:
    """The array in the bytes of a .npy file, without a copy."""
    head = bytes(content[:LONGEST_HEADER])
    shape, fortran, dtype, start = _known_header(head[: head.find(b"\n", 10) + 1])
    check_npy(shape, dtype, len(content) - start)
    return np.ndarray(shape, dtype, content, start, order="F" if fortran else "C")


def check_npy(shape: tuple[int, ...], dtype: np.dtype, held: int) -> None:
    if dtype.kind not in NUMERIC_KINDS:
        raise ValueError(f"The array must hold numbers, not {dtype}.")
    if min(shape, default=1) < 1:
        raise ValueError(f"The array is empty: its shape is {shape}.")
    if (promised := math.prod(shape) * dtype.itemsize) > held:
        raise ValueError(f"The .npy header promises {promised} bytes, but {held} follow it.")


def read_mtx(content: bytes, options: ReadOptions) -> Array:
    from scipy.io import mminfo, mmread

    options.check_room(mminfo(io.BytesIO(content))[2] * BYTES_PER_CELL)
    matrix = mmread(io.BytesIO(content), spmatrix=False)
    return _by_rows(matrix, options) if sparse.issparse(matrix) else matrix


def _by_rows(matrix: Array, options: ReadOptions) -> sparse.csr_array:
    options.check_room(sum(matrix.shape) * BYTES_PER_CELL)
    if hasattr(matrix, "check_format"):  # SciPy would follow a damaged index out of the array
        matrix.check_format(full_check=True)
    return sparse.csr_array(matrix)


def read_npz(file: IO[bytes], options: ReadOptions, parts: Parts) -> Array:
    """The named array, or else the largest; or the sparse matrix that SciPy saved."""
    with zipfile.ZipFile(file) as archive:
        sizes = {}
        for member in archive.infolist():
            with archive.open(member) as stored:
                shape, _, dtype = npy_header(stored)
            if dtype.kind in NUMERIC_KINDS:
                sizes[member.filename.removesuffix(".npy")] = math.prod(shape), member
        if "format.npy" in archive.namelist() and {"data", "shape"} <= sizes.keys():
            options.check_room(3 * sum(member.file_size for _, member in sizes.values()))
            file.seek(0)
            return _by_rows(sparse.load_npz(file), options)
        if not sizes:
            raise ValueError("The archive holds no array of numbers.")
        name = parts.pick(sorted(sizes, key=lambda name: -sizes[name][0]), "array")
        options.check_room(3 * sizes[name][1].file_size)
        return view_npy(archive.read(sizes[name][1]))
