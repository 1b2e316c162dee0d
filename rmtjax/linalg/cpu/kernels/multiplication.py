"""Matrix products in the cache, where the right factor and the result are a panel wide."""

from typing import Any

from rmtjax.linalg.cpu.simd.arithmetic import conj, real, where
from rmtjax.linalg.cpu.simd.pointers import column, filled, numbers, prefetch, tiles, width
from rmtjax.linalg.cpu.simd.system import CACHE_LINE, inlined, stage


@stage
def multiply(
    left: Any,
    pitch: int,
    adjoint: bool,
    right: Any,
    depth: int,
    result: Any,
    rows: int,
    add: bool,
    ahead: int,
) -> None:
    """`result[:rows]` = L `right[:depth]`, or if `add`, plus what it holds.

    L, or its adjoint, lies at `left` in rows `pitch` numbers apart; whole fours of L's rows are
    read. Meanwhile memory from the address `ahead` on is fetched, a line for every other step.
    """
    down, along = (1, pitch) if adjoint else (pitch, 1)
    plain = real(filled(left, 1 if adjoint else 0)) == 0
    for part in range(width(right) // width(tiles(right))):
        factor, target = column(right, tiles(right), part), column(result, tiles(right), part)
        for i in range(0, rows, 4):
            x, sum0 = left + i * down, filled(factor, 0)
            sum1 = sum2 = sum3 = sum0
            for k in range(depth):
                prefetch(ahead)
                ahead += CACHE_LINE // 2
                y = factor[k]
                sum0 += where(plain, x[0], conj(x[0])) * y
                sum1 += where(plain, x[down], conj(x[down])) * y
                sum2 += where(plain, x[2 * down], conj(x[2 * down])) * y
                sum3 += where(plain, x[3 * down], conj(x[3 * down])) * y
                x += along
            _put(target + i, sum0, add, True)
            _put(target + (i + 1), sum1, add, i + 1 < rows)
            _put(target + (i + 2), sum2, add, i + 2 < rows)
            _put(target + (i + 3), sum3, add, i + 3 < rows)


@inlined
def _put(target: Any, value: Any, add: bool, wanted: bool) -> None:
    if wanted:
        target[0] = value + target[0] if add else value


@stage
def adjoint_of(square: Any, pitch: int, factor: float, result: Any) -> None:
    """`factor` times the adjoint of a square whose rows are `pitch` panels apart."""
    size = width(square)
    for i in range(size):
        row, target = numbers(square + i * pitch), column(result, numbers(square), i)
        for j in range(size):
            target[j] = conj(row[j]) * factor
