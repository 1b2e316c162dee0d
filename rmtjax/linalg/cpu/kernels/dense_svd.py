"""Singular values and vectors of a stack of small matrices, one in each lane.

It goes as `dense` does. The job's sizes are the rows and the columns.
"""

from collections.abc import Callable

from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels import bidiagonal, ql
from rmtjax.linalg.cpu.kernels.ordering import rank, sort
from rmtjax.linalg.cpu.kernels.rotations import new_log, rotate
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import magnitude
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import column, entries, members
from rmtjax.linalg.cpu.simd.system import allocate, local_words, reserve, words

INPUT, VALUES, LEFT, RIGHT = range(SIZES + 2, SIZES + 6)


def entry(dtype: str, vectors: bool) -> Callable[[int], int]:
    lanes = register_lanes(dtype)
    Number, Cell, Panel = Pack(dtype, 1), Pack(dtype, lanes), Pack(dtype, PANEL_REGISTERS * lanes)
    RealCell, Band, Pair = Cell.real, Panel.real, Panel.real.resized(2 * Panel.width)
    kept = PANEL_REGISTERS if vectors else 1

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        rows, columns, cursor = job[SIZES], job[SIZES + 1], words(local_words(1))
        n, m = min(rows, columns), max(rows, columns)
        bidiagonal.new_reduction(cursor, Cell, n, m, 1)
        size = (cursor[0] + 63) & -64
        block, d = reserve(arena, kept * size), allocate(arena, Band, 5 * n + 2)
        e, values, work = d + n, d + 2 * n, d + 3 * n
        units, keys = allocate(arena, RealCell, PANEL_REGISTERS), allocate(arena, RealCell, 3 * n)
        log, ranks, signs = new_log(arena, d, n, 2 * vectors), keys + n, keys + 2 * n
        z, turned = allocate(arena, Panel, vectors * (m + 1)), allocate(arena, Pair, vectors * n)

        while True:
            start, stop = take(job, arena, taken, PANEL_REGISTERS * lanes)
            if start >= stop:
                break
            groups = (stop - start + lanes - 1) // lanes
            for i in range(2 * n):
                d[i] = 0
            for g in range(groups):
                cursor[0] = block + g % kept * size
                r = bidiagonal.new_reduction(cursor, Cell, n, m, 1)
                source = members(Cell, job[INPUT], n * m, start + g * lanes, stop)
                units[g] = bidiagonal.load(source, rows, columns, r)
                for k in range(n - 1, -1, -1):
                    column(d, Cell, g)[k] = bidiagonal.clear_row(r, k)
                    if k:
                        bidiagonal.update(r, k, 0, 1)
                        column(e, Cell, g)[k - 1] = bidiagonal.clear_column(r, k, 1)
            signed = ql.diagonalize_bidiagonal(d, e, n, work, log)
            for i in range(n):
                values[i] = magnitude(signed[i])
            sort(values, n, values)
            for g in range(groups):
                first, found = start + g * lanes, column(values, Cell, g)
                target = members(RealCell, job[VALUES], n, first, stop)
                for i in range(n):
                    target[i] = found[n - 1 - i] * units[g]
                if vectors:
                    cursor[0] = block + g * size
                    r = bidiagonal.new_reduction(cursor, Cell, n, m, 1)
                    bidiagonal.prepare_way_back(r)
                    for i in range(n):
                        signs[i] = column(signed, Cell, g)[i]
                        keys[i] = -magnitude(signs[i])
                    rank(keys, n, ranks)
                    poison, present = found[0] * 0 * units[g], min(lanes, stop - first)
                    for long in range(2):
                        adjoint, extra = long == (rows < columns), long * (m - n)
                        result = entries(Number, job[LEFT + adjoint]) + first * n * (n + extra)
                        for j in range(0, n, PANEL_REGISTERS):
                            half, group = j // PANEL_REGISTERS % 2, g + long * PANEL_REGISTERS
                            if not half:
                                rotate(log, group, ranks, signs if long else ranks, n, j, turned)
                            for i in range(n):
                                z[extra + i] = column(turned, z, half)[i]
                            bidiagonal.store_vectors(
                                r, long > 0, z, j, poison, result, present, adjoint
                            )
        return finish(job, arena)

    return solve
