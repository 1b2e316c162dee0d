"""Products with a few long rows: their inner products with others, and combinations of others.

BLAS would do, but its threads spin after each call, on the cores that `product` needs next.
A member is cut into bands. The job's sizes are the rows of the two factors, the length of the
second's rows, and the number of bands.
"""

from collections.abc import Callable
from typing import Any

from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.simd.arithmetic import conj, folded
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import (
    address_of,
    entries,
    filled,
    halves,
    prefetch,
    runs,
    size_of,
    width,
)
from rmtjax.linalg.cpu.simd.system import inlined, local_words, stage, words

FEW, MANY, RESULT = range(SIZES + 4, SIZES + 7)


def entry(dtype: str, inner: bool) -> Callable[[int], int]:
    Number, multiply = Pack(dtype, 1), _inner_products if inner else _combinations

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        count, m, p, bands = job[SIZES], job[SIZES + 1], job[SIZES + 2], job[SIZES + 3]
        given, made = (p, m) if inner else (m, p)
        while True:
            task, stop = take(job, arena, taken, 1)
            if task >= stop:
                break
            member, band = task // bands, task % bands
            few = entries(Number, job[FEW]) + member * count * given
            many = entries(Number, job[MANY]) + member * m * p
            result = entries(Number, job[RESULT]) + member * count * made
            first, last = made * band // bands, made * (band + 1) // bands
            for c in range(0, count, 4):
                factors = _four_rows(few, c, count, given)
                multiply(factors, many, m, p, first, last, _four_rows(result, c, count, made))
        return finish(job, arena)

    return solve


@inlined
def _four_rows(array: Any, i: int, count: int, length: int) -> Any:
    """Those past the last repeat it."""
    last = count - 1
    second, third, fourth = min(i + 1, last), min(i + 2, last), min(i + 3, last)
    return (
        array + i * length,
        array + second * length,
        array + third * length,
        array + fourth * length,
    )


@inlined
def _add(sums: Any, rows: Any, j: int, factor: Any) -> Any:
    return (
        sums[0] + rows[0][j] * factor,
        sums[1] + rows[1][j] * factor,
        sums[2] + rows[2][j] * factor,
        sums[3] + rows[3][j] * factor,
    )


@stage
def _inner_products(
    few: Any, many: Any, _: int, p: int, first: int, last: int, result: Any
) -> None:
    wide, zero = (runs(few[0]), runs(few[1]), runs(few[2]), runs(few[3])), filled(runs(many), 0)
    whole = p // width(zero)
    for i in range(first, last, 2):
        rows = i, min(i + 1, last - 1)
        upper, lower = runs(many + rows[0] * p), runs(many + rows[1] * p)
        sums = others = zero, zero, zero, zero
        for j in range(whole):
            sums, others = (
                _add(sums, wide, j, conj(upper[j])),
                _add(others, wide, j, conj(lower[j])),
            )
        for r in range(2):
            for c in range(4):
                total = folded((sums, others)[r][c], many[0])
                for j in range(whole * width(zero), p):
                    total += few[c][j] * conj(many[rows[r] * p + j])
                result[c][rows[r]] = total


@stage
def _combinations(few: Any, many: Any, m: int, p: int, first: int, last: int, result: Any) -> None:
    step = width(halves(many))
    end = last - (last - first) % step
    for j in range(first, end, step):
        _combine(few, many + j, m, p, result, j, halves(many))
    for j in range(end, last):
        _combine(few, many + j, m, p, result, j, many)


@inlined
def _combine(few: Any, many: Any, m: int, p: int, result: Any, j: int, like: Any) -> None:
    zero = filled(like, 0)
    sums = zero, zero, zero, zero
    for i in range(m):
        address = address_of(many + i * p)
        prefetch(address + 2 * size_of(like))
        sums = _add(sums, few, i, entries(like, address)[0])
    for c in range(4):
        entries(like, address_of(result[c] + j))[0] = sums[c]
