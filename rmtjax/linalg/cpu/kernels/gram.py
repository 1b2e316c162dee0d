"""Covariance matrices of a stack of tables, or the Gram matrices of their rows.

Data is read once. A slab of rows, or of columns, is centred on its way into the cache, and
multiplied there in tiles that fill the registers. The job's sizes are n, p, whether to centre,
and whether to take the Gram matrix of the rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import CHUNK, COUNT, FAILED, SIZES
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.machine import register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import conj, power_of_two, real, sqrt
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import (
    column,
    entries,
    filled,
    members,
    numbers,
    prefetch,
    size_of,
    width,
)
from rmtjax.linalg.cpu.simd.system import CACHE_LINE, allocate, inlined, local_words, stage, words

DEPTH = 128  # terms of each product in a slab
TILE_ROWS = 4


class Slab(NamedTuple):
    address: int
    rows: int
    columns: int
    stride: int  # bytes from a row to the next


def entry(dtype: str, given: str) -> Callable[[int], int]:
    """The tables are of the dtype `given`, which may be the narrower."""
    Number = Pack(dtype, 1)
    # A strip is as many of the variables as a tile has columns: two registers.
    strip = max(TILE_ROWS, 2 * register_lanes(dtype) // Number.part_count)
    Strip, Given = Number.resized(strip), Pack(given, strip)
    itemsize = Given.scalar.itemsize

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        n, p, center, of_rows = job[SIZES], job[SIZES + 1], job[SIZES + 2], job[SIZES + 3]
        m, terms = (n, p) if of_rows else (p, n)
        strips = (m + strip - 1) // strip
        across = DEPTH // strip if of_rows else strips
        origin, block = allocate(arena, Strip, 3 * across), allocate(arena, Strip, strips * DEPTH)
        shift, mean = origin + across, origin + 2 * across
        sums = allocate(arena, Strip, strips * strips * strip)
        dof = real(filled(Number, n - center))
        scale = 1 / power_of_two(sqrt(dof))  # so that only a result too large can overflow
        while True:
            start, stop = take(job, arena, taken, 1)
            if start >= stop:
                break
            table = job[SIZES + 4] + start * n * p * itemsize
            for i in range(strips * strips * strip):
                sums[i] = 0
            for i in range(3 * across):
                origin[i] = 0
            for first in range(0, terms, DEPTH):
                slab = _slab(table, n, p, itemsize, of_rows, first)
                if center:
                    _find_shift(Given, slab, 0 if of_rows else first, origin, shift, mean)
                if of_rows:
                    _copy_columns(Given, slab, origin, shift, scale, block)
                else:
                    _copy_rows(Given, slab, origin, shift, scale, block)
                ahead = _slab(table, n, p, itemsize, of_rows, first + DEPTH)
                _multiply(block, m, min(DEPTH, terms - first), sums, ahead, itemsize)
            target = members(Number, job[SIZES + 5], m * m, start, stop)
            _store(numbers(sums), m, strips * strip, 1 / (dof * scale * scale), target)
        return finish(job, arena)

    return solve


@inlined
def moments_of(kernel: int, sizes: Any, tables: int, count: int, target: int) -> int:
    """Call this kernel from another, on one thread. `sizes` are the job's; 1 means failure."""
    address = local_words(12)
    job = words(address)
    job[COUNT] = job[CHUNK] = count
    for i in range(4):
        job[SIZES + i] = sizes[i]
    job[SIZES + 4], job[SIZES + 5] = tables, target
    ffi.call(kernel, (address,))
    return job[FAILED]


@inlined
def _slab(table: int, n: int, p: int, itemsize: int, of_rows: int, first: int) -> Slab:
    """The one from this column or row on; past the last, the first of the next table."""
    stride = p * itemsize
    if first >= (p if of_rows else n):
        table, first = table + n * stride, 0
    if of_rows:
        return Slab(table + first * itemsize, n, min(DEPTH, p - first), stride)
    return Slab(table + first * stride, min(DEPTH, n - first), p, stride)


@inlined
def _strip(slab: Slab, i: int, j: int, like: Any) -> Any:
    """Strip j of row i. One that the row's end cuts short repeats its last entry."""
    address = slab.address + i * slab.stride
    if (j + 1) * width(like) <= slab.columns:
        return entries(like, address)[j]
    return members(like, address, 1, j * width(like), slab.columns)[0]


@stage
def _find_shift(Given: Any, slab: Slab, seen: int, origin: Any, shift: Any, mean: Any) -> None:
    """What to take off a slab that follows `seen` rows, after `origin`: the first row.

    That keeps a large mean's rounding out, and constants exactly zero. The slab keeps the part of
    its mean that adds the spread between the means (Chan, Golub and LeVeque, 1983).
    """
    share = real(filled(numbers(mean), slab.rows)) / (seen + slab.rows)
    for j in range((slab.columns + width(mean) - 1) // width(mean)):
        if not seen:
            origin[j], mean[j] = _strip(slab, 0, j, Given), 0
        total, zero = filled(mean, 0), origin[j]
        for i in range(slab.rows):
            total += _strip(slab, i, j, Given) - zero
        own = total / slab.rows
        step = own - mean[j]
        shift[j], mean[j] = own - step * sqrt(1 - share), mean[j] + step * share


@stage
def _copy_rows(Given: Any, slab: Slab, origin: Any, shift: Any, scale: Any, block: Any) -> None:
    for j in range((slab.columns + width(block) - 1) // width(block)):
        zero, rest = origin[j], shift[j]
        for k in range(slab.rows):
            block[j * DEPTH + k] = (_strip(slab, k, j, Given) - zero - rest) * scale


@stage
def _copy_columns(Given: Any, slab: Slab, origin: Any, shift: Any, scale: Any, block: Any) -> None:
    size = slab.stride * width(Given) // size_of(Given)
    for j in range((slab.rows + width(block) - 1) // width(block)):
        columns = members(Given, slab.address, size, j * width(block), slab.rows)
        for k in range(slab.columns):
            block[j * DEPTH + k] = (columns[k] - numbers(origin)[k] - numbers(shift)[k]) * scale


@stage
def _multiply(block: Any, m: int, depth: int, sums: Any, ahead: Slab, itemsize: int) -> None:
    """Add to the lower triangle, and with each tile fetch a few rows of the slab ahead."""
    strip, one = width(block), numbers(block)
    strips, fetched = (m + strip - 1) // strip, 0
    rows_a_tile = 2 * TILE_ROWS * ahead.rows // (strips * (m + strip)) + 1
    for j in range(strips):
        right = block + j * DEPTH
        for i in range(j * strip, m, TILE_ROWS):
            for row in range(fetched, min(fetched + rows_a_tile, ahead.rows)):
                for offset in range(0, ahead.columns * itemsize, CACHE_LINE):
                    prefetch(ahead.address + row * ahead.stride + offset)
            fetched += rows_a_tile
            left, lane = block + i // strip * DEPTH, i % strip
            x0, x1 = column(left, one, lane), column(left, one, lane + 1)
            x2, x3 = column(left, one, lane + 2), column(left, one, lane + 3)
            sum0 = sum1 = sum2 = sum3 = filled(block, 0)
            for k in range(depth):
                y = conj(right[k])
                sum0, sum1 = sum0 + x0[k] * y, sum1 + x1[k] * y
                sum2, sum3 = sum2 + x2[k] * y, sum3 + x3[k] * y
            tile = sums + (i * strips + j)
            tile[0] += sum0
            tile[strips] += sum1
            tile[2 * strips] += sum2
            tile[3 * strips] += sum3


@stage
def _store(sums: Any, m: int, stride: int, factor: Any, target: Any) -> None:
    poison = filled(factor, 0)  # one entry that is not finite spoils them all
    for i in range(m):
        poison += real(sums[i * stride + i]) * factor * 0
    factor += poison
    for i in range(m):
        for j in range(i):
            target[i * m + j] = entry = sums[i * stride + j] * factor
            target[j * m + i] = conj(entry)
        target[i * m + i] = filled(sums, real(sums[i * stride + i])) * factor
