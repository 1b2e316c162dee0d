"""Covariance matrices of a stack of tables, or the Gram matrices of their rows.

Data is centred on its way into the cache, a block at a time, and multiplied there in tiles that
fill the registers. The job's sizes are n, p, whether to centre, and whether to take rows.
"""

from collections.abc import Callable
from typing import Any

from rmtjax.linalg.cpu.jobs import SIZES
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
from rmtjax.linalg.cpu.simd.system import (
    CACHE_LINE,
    allocate,
    inlined,
    local_words,
    stage,
    words,
)

DEPTH = 128  # terms of each product in a block
TILE_ROWS = 4


def entry(dtype: str) -> Callable[[int], int]:
    Number = Pack(dtype, 1)
    # A strip is as many of the variables as a tile has columns: two registers.
    strip = max(TILE_ROWS, 2 * register_lanes(dtype) // Number.part_count)
    Strip = Number.resized(strip)

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        n, p, center, of_rows = job[SIZES], job[SIZES + 1], job[SIZES + 2], job[SIZES + 3]
        m, terms = (n, p) if of_rows else (p, n)
        strips, across = (m + strip - 1) // strip, (p + strip - 1) // strip
        origin, mean = allocate(arena, Strip, across), allocate(arena, Strip, across)
        block = allocate(arena, Strip, strips * DEPTH)
        sums = allocate(arena, Strip, strips * strips * strip)
        dof = real(filled(Number, n - center))
        scale = 1 / power_of_two(sqrt(dof))  # so that only a result too large can overflow
        while True:
            start, stop = take(job, arena, taken, 1)
            if start >= stop:
                break
            size = n * p * size_of(Number)
            table = job[SIZES + 4] + start * size
            _find_mean(table, n, p, center, origin, mean)
            for i in range(strips * strips * strip):
                sums[i] = 0
            for first in range(0, terms, DEPTH):
                depth = min(DEPTH, terms - first)
                if of_rows:
                    _copy_columns(table, n, p, first, depth, origin, mean, scale, block)
                else:
                    _copy_rows(table, p, first, depth, origin, mean, scale, block)
                ahead = table + size + first * m * size_of(Number)
                _multiply(block, m, depth, sums, ahead, ahead + depth * m * size_of(Number))
            target = members(Number, job[SIZES + 5], m * m, start, stop)
            _store(numbers(sums), m, strips * strip, 1 / (dof * scale * scale), target)
        return finish(job, arena)

    return solve


@stage
def _find_mean(table: int, n: int, p: int, center: int, origin: Any, mean: Any) -> None:
    """Taking off one row first keeps a large mean's rounding out, and constants exactly zero."""
    whole, rest = p // width(mean), p % width(mean)
    for j in range(whole + (rest > 0)):
        origin[j] = mean[j] = 0
    for i in range(n * center):
        row, tail = _row(table, p, i, mean)
        if i == 0:
            for j in range(p):
                numbers(origin)[j] = members(numbers(mean), table, 0, 0, 1)[j]
        for j in range(whole):
            mean[j] += row[j] - origin[j]
        if rest:
            mean[whole] += tail[0] - origin[whole]
    for j in range(whole + (rest > 0)):
        mean[j] = mean[j] / n


@inlined
def _row(table: int, p: int, i: int, like: Any) -> tuple[Any, Any]:
    """The whole strips of a row, and the one that its end cuts short."""
    address = table + i * p * size_of(numbers(like))
    return entries(like, address), members(like, address, 1, p - p % width(like), p)


@stage
def _copy_rows(
    table: int, p: int, first: int, depth: int, origin: Any, mean: Any, scale: Any, block: Any
) -> None:
    whole = p // width(block)
    for k in range(depth):
        row, tail = _row(table, p, first + k, block)
        for j in range(whole):
            block[j * DEPTH + k] = (row[j] - origin[j] - mean[j]) * scale
        if p % width(block):
            block[whole * DEPTH + k] = (tail[0] - origin[whole] - mean[whole]) * scale


@stage
def _copy_columns(
    table: int,
    n: int,
    p: int,
    first: int,
    depth: int,
    origin: Any,
    mean: Any,
    scale: Any,
    block: Any,
) -> None:
    origins, means = numbers(origin) + first, numbers(mean) + first
    for j in range((n + width(block) - 1) // width(block)):
        columns = members(block, table, p, j * width(block), n) + first
        for k in range(depth):
            block[j * DEPTH + k] = (columns[k] - origins[k] - means[k]) * scale


@stage
def _multiply(block: Any, m: int, depth: int, sums: Any, ahead: int, end: int) -> None:
    """Add to the lower triangle, and meanwhile fetch the next table's bytes up to `end`."""
    strip = width(block)
    strips = (m + strip - 1) // strip
    for j in range(strips):
        right = block + j * DEPTH
        for i in range(j * strip, m, TILE_ROWS):
            left = block + i // strip * DEPTH
            x0, x1 = (
                column(left, numbers(left), i % strip),
                column(left, numbers(left), i % strip + 1),
            )
            x2 = column(left, numbers(left), i % strip + 2)
            x3 = column(left, numbers(left), i % strip + 3)
            sum0 = sum1 = sum2 = sum3 = filled(block, 0)
            for k in range(depth):
                y = conj(right[k])
                sum0, sum1 = sum0 + x0[k] * y, sum1 + x1[k] * y
                sum2, sum3 = sum2 + x2[k] * y, sum3 + x3[k] * y
                prefetch(ahead + k * (CACHE_LINE // 4))
            ahead = min(ahead + depth * (CACHE_LINE // 4), end)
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
