"""Hermitian band matrices made real and tridiagonal, one in each lane of a panel.

A plane rotation clears one entry, and makes a bulge just outside the band, which further rotations
chase off the end (Schwarz, 1968). Entry (i + d, i) of a matrix is given at [i, d], scaled to about
1. The job's sizes are p and the number of diagonals below the main one.
"""

from collections.abc import Callable
from typing import Any

from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import abs2, conj, real, sqrt, where
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import column, max_exponent, members
from rmtjax.linalg.cpu.simd.system import allocate, inlined, local_words, stage, words

BAND, DIAGONAL, BESIDE = range(SIZES + 2, SIZES + 5)


def entry(dtype: str) -> Callable[[int], int]:
    lanes = register_lanes(dtype)
    Cell, Panel = Pack(dtype, lanes), Pack(dtype, PANEL_REGISTERS * lanes)
    RealCell = Cell.real

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, width = job[SIZES], job[SIZES + 1]
        stride = width + 1  # entry (i, j) lies at i + j stride, which leaves room for the bulge
        a = allocate(arena, Panel, p * (stride + 1))
        while True:
            start, stop = take(job, arena, taken, PANEL_REGISTERS * lanes)
            if start >= stop:
                break
            for g in range(PANEL_REGISTERS):
                band = members(Cell, job[BAND], p * stride, start + g * lanes, stop)
                for j in range(p):
                    own = column(a + j * (stride + 1), Cell, g)
                    for d in range(stride):
                        own[d] = band[j * stride + d]
                    own[stride] = 0
            _chase(a, p, width)
            for g in range(PANEL_REGISTERS):
                diagonal = members(RealCell, job[DIAGONAL], p, start + g * lanes, stop)
                beside = members(RealCell, job[BESIDE], p, start + g * lanes, stop)
                for j in range(p):
                    own = column(a + j * (stride + 1), Cell, g)
                    diagonal[j], beside[j] = real(own[0]), sqrt(abs2(own[1]))
        return finish(job, arena)

    return solve


@stage
def _chase(a: Any, p: int, width: int) -> None:
    for j in range(p - 2):
        for first in range(min(j + width, p - 1), j + 1, -1):
            row, left = first, j
            while row < p:
                _rotate(a, width + 1, row, left, min(row + width + 1, p))
                row, left = row + width, row - 1


@inlined
def _rotate(a: Any, stride: int, row: int, left: int, end: int) -> None:
    """Clear entry (row, left) with the one above it. Rows from `end` on are not touched."""
    pair = a + (row - 1 + left * stride)
    square = abs2(pair[0]) + abs2(pair[1])
    needed = square > 2.0 ** (4 - max_exponent(a))
    inverse = 1 / sqrt(square)
    c, s = where(needed, pair[0] * inverse, 1), where(needed, pair[1] * inverse, 0)
    pair[0], pair[1] = where(needed, square * inverse, pair[0]), 0
    for _ in range(left + 1, row - 1):
        pair += stride
        x, y = pair[0], pair[1]
        pair[0], pair[1] = conj(c) * x + conj(s) * y, c * y - s * x
    first, second = a + (row - 1) * stride, a + row * stride
    top, corner, bottom = real(first[row - 1]), first[row], real(second[row])
    cross = conj(s) * corner * c
    shift = abs2(s) * (bottom - top) + 2 * real(cross)
    first[row - 1], second[row] = top + shift, bottom - shift
    first[row] = c * (s * (bottom - top) + c * corner) - s * s * conj(corner)
    for i in range(row + 1, end):
        x, y = first[i], second[i]
        first[i], second[i] = x * c + y * s, y * conj(c) - x * conj(s)
