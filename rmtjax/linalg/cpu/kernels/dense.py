"""Eigenvalues and eigenvectors of a stack of Hermitian matrices.

The reduction takes `lanes` matrices at a time, which must fit the cache. The QL iteration is bound
by latency, and takes a whole panel of them, unless `lanes` is 1. If `paired`, a second input holds
the B of A v = w B v.

The job's sizes are p, the iterations allowed, the sizes for `gram`, and the bytes in a table.
Unless the last five are zero, the input is tables, and `gram` makes the matrices.
"""

from collections.abc import Callable
from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import CHUNK, COUNT, FAILED, SIZES
from rmtjax.linalg.cpu.kernels import ql
from rmtjax.linalg.cpu.kernels.congruence import divide_by_adjoint, factorize, whiten
from rmtjax.linalg.cpu.kernels.inverse_iteration import eigenvectors, prepare
from rmtjax.linalg.cpu.kernels.reduction import block_size, lay_out, load, tridiagonalize
from rmtjax.linalg.cpu.kernels.reflection import find_overlaps, normalize, reflect_back, store
from rmtjax.linalg.cpu.kernels.rescue import STEQR
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.kernels.sweeps import sweep_one, sweep_panel
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import sqrt, where
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import column, filled, members, panels, real_parts, size_of
from rmtjax.linalg.cpu.simd.system import allocate, inlined, linked, local_words, reserve, words

TABLE, INPUT = SIZES + 2, SIZES + 7
GRAM = 1  # among the links


def entry(dtype: str, lanes: int, vectors: bool, paired: bool) -> Callable[[int], int]:
    Cell = Pack(dtype, lanes)
    RealCell, RealPanel = Cell.real, Cell.real.resized(PANEL_REGISTERS * register_lanes(dtype))
    Band, Sweep, sweep = RealPanel, RealPanel, sweep_panel
    if lanes == 1:
        Band, Sweep, sweep = RealCell, Pack("float64", 1), sweep_one
    most_groups, VALUES, VECTORS = Band.width // lanes, INPUT + paired + 1, INPUT + paired + 2

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, patience = job[SIZES], job[SIZES + 1]
        starts, taus = words(reserve(arena, 8 * (p + 1))), allocate(arena, Cell, most_groups * p)
        block = block_size(taus)
        size = 0 if arena[1] else lay_out(starts, p, block)
        kept = min(most_groups, (job[CHUNK] + lanes - 1) // lanes) if vectors else 1
        a, work = allocate(arena, Cell, kept * size), allocate(arena, Cell, 4 * (p + 2 * block))
        d, units = allocate(arena, Band, 3 * p), allocate(arena, RealCell, most_groups)
        e, values, sweep_work = d + p, d + 2 * p, allocate(arena, Sweep, 2 * p)
        made = reserve(arena, p * p * size_of(Cell) if paired or job[TABLE] else 0)
        if vectors or paired:
            z, count, scales = prepare(arena, a, p)
            b, b_units = (
                allocate(arena, Cell, paired * kept * size),
                allocate(arena, RealCell, most_groups),
            )

        while True:
            start, stop = take(job, arena, taken, most_groups * lanes)
            if start >= stop:
                break
            groups = (stop - start + lanes - 1) // lanes
            if groups < most_groups:
                for i in range(2 * p):
                    d[i] = 0
            for g in range(groups):
                first, place = start + g * lanes, g * size if vectors else 0
                source, unit = members(Cell, job[INPUT], p * p, first, stop), filled(RealCell, 1)
                if paired:
                    metric = members(Cell, job[INPUT + 1], p * p, first, stop)
                    b_units[g] = load(metric, p, b + place, starts)
                    unit = load(source, p, a + place, starts) / b_units[g]
                    factorize(b + place, starts, p)
                    whiten(b + place, a + place, starts, p, z)
                    source = members(Cell, made, p * p, 0, lanes)
                    store(z, p, source)
                elif job[TABLE]:
                    tables = min(lanes, stop - first)
                    arena[1] |= _make_moments(job, first, tables, made)
                    source = members(Cell, made, p * p, 0, tables)
                units[g] = load(source, p, a + place, starts) * unit
                ahead = (
                    made
                    if job[TABLE]
                    else job[INPUT] + (first // lanes + 1) * p * p * size_of(Cell)
                )
                dg, eg = column(d, Cell, g), column(e, Cell, g)
                tridiagonalize(a + place, starts, p, work, dg, eg, taus + g * p, ahead)
            ql.eigenvalues(sweep, d, e, p, values, sweep_work, patience)
            for g in range(groups):
                first, found, unit = start + g * lanes, column(values, Cell, g), units[g]
                target = members(RealCell, job[VALUES], p, first, stop)
                for i in range(p):
                    target[i] = found[i] * unit
                if vectors:
                    dg, eg = column(d, Cell, g), column(e, Cell, g)
                    eigenvectors(dg, eg, found, p, real_parts(z), scales, patience // 4, STEQR)
                    find_overlaps(a + g * size, starts, p, work)
                    scale = 1 / sqrt(b_units[g]) if paired else filled(RealCell, 1)
                    scale = where(unit > -1, scale, unit)  # NaN for a bad member
                    for k in range(count):
                        normalize(z + k * p, p, panels(scales)[k], scale)
                        reflect_back(a + g * size, starts, p, taus + g * p, work, z + k * p)
                        if paired:
                            divide_by_adjoint(b + g * size, starts, p, z + k * p)
                    store(z, p, members(Cell, job[VECTORS], p * p, first, stop))
        return finish(job, arena)

    return solve


@inlined
def _make_moments(job: Any, first: int, count: int, target: int) -> int:
    address = local_words(12)
    inner = words(address)
    inner[COUNT] = inner[CHUNK] = count
    for i in range(4):
        inner[SIZES + i] = job[TABLE + i]
    inner[SIZES + 4] = job[INPUT] + first * job[TABLE + 4]
    inner[SIZES + 5] = target
    ffi.call(linked(GRAM), (address,))
    return inner[FAILED]
