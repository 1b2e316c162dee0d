"""A large Hermitian matrix times a few vectors, reading only its lower triangle.

Memory sets the pace, so each entry is used for its mirror image too. A member is cut into bands
of rows of equal area, and each band writes its own term of the result. The job's sizes are p, the
number of vectors, and the number of bands.
"""

from collections.abc import Callable
from typing import Any

from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.machine import register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import conj, real
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import (
    entries,
    filled,
    members,
    numbers,
    prefetch,
    size_of,
    width,
)
from rmtjax.linalg.cpu.simd.system import CACHE_LINE, allocate, inlined, local_words, stage, words

MATRIX, FACTOR, RESULT = range(SIZES + 3, SIZES + 6)
ROWS, VECTORS = 6, 4  # taken at once; they fill the registers


def entry(dtype: str) -> Callable[[int], int]:
    # A pack is `span` consecutive entries of one vector, then the same of the next.
    span = max(1, register_lanes(dtype) // VECTORS)
    Number, Span, Both = Pack(dtype, 1), Pack(dtype, span), Pack(dtype, span * VECTORS)

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, count, bands = job[SIZES], job[SIZES + 1], job[SIZES + 2]
        length = (p + ROWS) // span + 1
        x, y = allocate(arena, Both, length), allocate(arena, Both, length)
        own = allocate(arena, Both, ROWS)
        while True:
            task, stop = take(job, arena, taken, 1)
            if task >= stop:
                break
            member, band = task // bands, task % bands
            matrix = job[MATRIX] + member * p * p * size_of(Number)
            factor = members(Number, job[FACTOR], count * p, member, member + 1)
            result = members(Number, job[RESULT], count * p, task, stop)
            top, bottom = _edge(p, band, bands), _edge(p, band + 1, bands)
            for first in range(0, count, VECTORS):
                for j in range(length):
                    x[j] = y[j] = 0
                for c in range(min(VECTORS, count - first)):
                    for j in range(min(bottom, p)):
                        numbers(x)[_place(x, j, c)] = factor[(first + c) * p + j]
                for i in range(top, bottom, ROWS):
                    _add_rows(Span, matrix, p, i, x, y, own)
                for c in range(min(VECTORS, count - first)):
                    for j in range(p):
                        result[(first + c) * p + j] = numbers(y)[_place(y, j, c)]
        return finish(job, arena)

    return solve


@inlined
def _edge(p: int, band: int, bands: int) -> int:
    return (int(p * (band / bands) ** 0.5) + ROWS - 1) // ROWS * ROWS


@inlined
def _place(like: Any, j: int, vector: int) -> int:
    span = width(like) // VECTORS
    return (j & -span) * VECTORS + vector * span + (j & span - 1)


@stage
def _add_rows(Span: Any, matrix: int, p: int, i: int, x: Any, y: Any, own: Any) -> None:
    span, xs, ys = width(Span), numbers(x), numbers(y)
    for r in range(ROWS):
        for lane in range(width(x)):
            numbers(own + r)[lane] = xs[_place(x, i + r, lane // span)]
    stride, last = p * size_of(xs), p - 1 - i  # rows past the last repeat it, times zero
    start = matrix + i * stride
    a0, a1 = entries(Span, start), entries(Span, start + min(1, last) * stride)
    a2 = entries(Span, start + min(2, last) * stride)
    a3 = entries(Span, start + min(3, last) * stride)
    a4 = entries(Span, start + min(4, last) * stride)
    a5 = entries(Span, start + min(5, last) * stride)
    x0, x1, x2, x3, x4, x5 = own[0], own[1], own[2], own[3], own[4], own[5]
    s0 = s1 = s2 = s3 = s4 = s5 = filled(x, 0)
    for j in range(i // span):
        if j * size_of(Span) % CACHE_LINE == 0:
            for r in range(ROWS, 2 * ROWS):
                prefetch(start + r * stride + j * size_of(Span))
        xj, yj = x[j], y[j]
        s0, yj = s0 + a0[j] * xj, yj + conj(a0[j]) * x0
        s1, yj = s1 + a1[j] * xj, yj + conj(a1[j]) * x1
        s2, yj = s2 + a2[j] * xj, yj + conj(a2[j]) * x2
        s3, yj = s3 + a3[j] * xj, yj + conj(a3[j]) * x3
        s4, yj = s4 + a4[j] * xj, yj + conj(a4[j]) * x4
        s5, y[j] = s5 + a5[j] * xj, yj + conj(a5[j]) * x5
    own[0], own[1], own[2], own[3], own[4], own[5] = s0, s1, s2, s3, s4, s5
    for r in range(min(ROWS, p - i)):
        row = entries(xs, start + r * stride)
        for c in range(VECTORS):
            here = _place(x, i + r, c)
            total = ys[here] + real(row[i + r]) * xs[here]
            for lane in range(span):
                total += numbers(own + r)[c * span + lane]
            for j in range(i & -span, i + r):
                total += row[j] * xs[_place(x, j, c)]
                ys[_place(x, j, c)] += conj(row[j]) * xs[here]
            ys[here] = total
