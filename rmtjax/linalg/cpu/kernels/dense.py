"""Eigenvalues and eigenvectors of a stack of small Hermitian matrices, one in each lane.

The reduction takes a register of matrices at a time, which must fit the cache. The QL iteration is
bound by latency, and takes several. If `paired`, a second input holds the B of A v = w B v.

The job's sizes are p, the sizes for `gram`, and the bytes in a table. Unless the last five are
zero, the input is tables, and `gram` makes the matrices.
"""

import math
from collections.abc import Callable

from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels import grading, ql
from rmtjax.linalg.cpu.kernels.congruence import divide_by_adjoint, factorize, is_definite, whiten
from rmtjax.linalg.cpu.kernels.gram import moments_of
from rmtjax.linalg.cpu.kernels.ordering import rank, sort
from rmtjax.linalg.cpu.kernels.reduction import TOP, block_size, lay_out, load, tridiagonalize
from rmtjax.linalg.cpu.kernels.reflection import find_overlaps, reflect_back, store
from rmtjax.linalg.cpu.kernels.rotations import new_log, rotate
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import lanes_set, sqrt, where
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import column, filled, members, panels, size_of
from rmtjax.linalg.cpu.simd.system import allocate, linked, local_words, reserve, words

TABLE, INPUT = SIZES + 1, SIZES + 6
GRAM = 0  # among the links


def entry(dtype: str, vectors: bool, paired: bool) -> Callable[[int], int]:
    lanes = register_lanes(dtype)
    Cell = Pack(dtype, lanes)
    RealCell, Band = Cell.real, Cell.real.resized(PANEL_REGISTERS * lanes)
    Pair = Band.resized(2 * Band.width)  # two panels of vectors, for each reading of the log
    VALUES, VECTORS = INPUT + paired + 1, INPUT + paired + 2
    kept, itemsize = PANEL_REGISTERS if vectors else 1, Cell.scalar.itemsize

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, is_reordered = job[SIZES], words(local_words(PANEL_REGISTERS))
        starts = words(reserve(arena, 8 * (p + 1)))
        taus = allocate(arena, Cell, PANEL_REGISTERS * p)
        block, count = block_size(taus), (p + PANEL_REGISTERS - 1) // PANEL_REGISTERS
        size = 0 if arena[1] else lay_out(starts, p, block)
        a, work = allocate(arena, Cell, kept * size), allocate(arena, Cell, 4 * (p + 2 * block))
        d, units = allocate(arena, Band, 5 * p + 3), allocate(arena, RealCell, 2 * PANEL_REGISTERS)
        e, values, grades, sweep_work = d + p, d + 2 * p, d + 3 * p, d + (3 * p + 1)
        keys, places = allocate(arena, RealCell, 2 * p), reserve(arena, 8 * kept * lanes * p)
        made = reserve(arena, 2 * p * p * size_of(Cell))
        copy, b_units = made + p * p * size_of(Cell), units + PANEL_REGISTERS
        if vectors or paired:
            z = allocate(arena, panels(a), count * p)
            b = allocate(arena, Cell, paired * kept * size)
        log, turned = new_log(arena, d, p, int(vectors)), allocate(arena, Pair, vectors * p)

        while True:
            start, stop = take(job, arena, taken, PANEL_REGISTERS * lanes)
            if start >= stop:
                break
            groups = (stop - start + lanes - 1) // lanes
            if groups < PANEL_REGISTERS:
                for i in range(2 * p):
                    d[i] = 0
            grades[0] = 1
            for g in range(groups):
                first, place = start + g * lanes, g % kept * size
                present, unit = min(lanes, stop - first), filled(RealCell, 1)
                source = job[INPUT] + first * p * p * itemsize
                ahead = source + p * p * size_of(Cell)
                if paired:
                    metric = members(Cell, job[INPUT + 1], p * p, first, stop)
                    b_units[g] = load(metric, p, b + place, starts, 1.0)
                    unit = load(members(Cell, source, p * p, 0, present), p, a + place, starts, 1.0)
                    factorize(b + place, starts, p)
                    definite = is_definite(b + place, starts, p, z, keys)
                    unit = where(definite, unit / b_units[g], math.nan)
                    whiten(b + place, a + place, starts, p, z)
                    store(z, p, members(Cell, made, p * p, 0, lanes))
                    source = made
                else:
                    if job[TABLE]:
                        tables = job[INPUT] + first * job[TABLE + 4]
                        sizes = words(address + 8 * TABLE)
                        arena[1] |= moments_of(linked(GRAM), sizes, tables, present, made)
                        source = ahead = made
                    grade, reorder = grading.measure(
                        members(Cell, source, p * p, 0, present), p, keys
                    )
                    column(grades, Cell, g)[0], is_reordered[g] = grade, lanes_set(reorder)
                    if is_reordered[g]:
                        order = words(places + 8 * (g % kept) * lanes * p)
                        grading.reorder(a, source, present, p, keys, order, copy)
                        source = copy
                matrices = members(Cell, source, p * p, 0, present)
                units[g] = load(matrices, p, a + place, starts, TOP) * unit
                dg, eg = column(d, Cell, g), column(e, Cell, g)
                tridiagonalize(a + place, starts, p, work, dg, eg, taus + g * p, ahead)
            if vectors:
                unsorted = ql.diagonalize(d, e, p, grades[0], sweep_work, log)
                sort(unsorted, p, values)
            else:
                ql.eigenvalues(d, e, p, grades[0], values, sweep_work, log)
            for g in range(groups):
                first, found, unit = start + g * lanes, column(values, Cell, g), units[g]
                target = members(RealCell, job[VALUES], p, first, stop)
                for i in range(p):
                    target[i] = found[i] * unit
                if vectors:
                    for i in range(p):
                        keys[i] = column(unsorted, Cell, g)[i]
                    rank(keys, p, keys + p)
                    find_overlaps(a + g * size, starts, p, 0, work)
                    scale = 1 / sqrt(b_units[g]) if paired else filled(RealCell, 1)
                    scale += found[0] * 0 * unit  # NaN for a bad member
                    for k in range(count):
                        panel = z + k * p
                        if k % 2 == 0:
                            rotate(log, g, keys + p, keys + p, p, k * PANEL_REGISTERS, turned)
                        for i in range(p):
                            panel[i] = column(turned, panel, k % 2)[i] * scale
                        reflect_back(a + g * size, starts, p, 0, taus + g * p, work, panel)
                        if paired:
                            divide_by_adjoint(b + g * size, starts, p, panel)
                    present = min(lanes, stop - first)
                    result = job[VECTORS] + first * p * p * itemsize
                    store(
                        z, p, members(Cell, copy if is_reordered[g] else result, p * p, 0, present)
                    )
                    if is_reordered[g]:
                        grading.restore(
                            a, copy, present, p, words(places + 8 * g * lanes * p), result
                        )
        return finish(job, arena)

    return solve
