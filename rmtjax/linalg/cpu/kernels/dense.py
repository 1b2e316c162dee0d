"""Eigenvalues and eigenvectors of a stack of Hermitian matrices.

The reduction takes `lanes` matrices at a time, which must fit the cache. The QL iteration is bound
by latency, and takes a whole panel of them. The job's sizes are p, the iterations allowed, and
those of `gram`. Unless these are zero, the input is tables, and `gram` makes the matrices.
"""

from collections.abc import Callable
from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import CHUNK, COUNT, FAILED, SIZES
from rmtjax.linalg.cpu.kernels import ql
from rmtjax.linalg.cpu.kernels.inverse_iteration import eigenvectors, fill_noise
from rmtjax.linalg.cpu.kernels.reduction import (
    block_size,
    lay_out,
    load,
    reflect_back,
    tridiagonalize,
)
from rmtjax.linalg.cpu.kernels.rescue import rescue_values, rescue_vectors
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import magnitude, where
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import column, epsilon, members, panels, size_of
from rmtjax.linalg.cpu.simd.system import allocate, inlined, linked, local_words, reserve, words

TABLE, INPUT, VALUES, VECTORS = SIZES + 2, SIZES + 6, SIZES + 7, SIZES + 8
GRAM = 1  # among the links


def entry(dtype: str, lanes: int, vectors: bool) -> Callable[[int], int]:
    Cell = Pack(dtype, lanes)
    Panel = Cell.resized(PANEL_REGISTERS * register_lanes(Cell.scalar))
    RealCell, RealPanel, columns = Cell.real, Panel.real, Panel.width // lanes

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, patience = job[SIZES], job[SIZES + 1]
        starts, taus = words(reserve(arena, 8 * (p + 1))), allocate(arena, Cell, columns * p)
        block = block_size(taus)
        size = 0 if arena[1] else lay_out(starts, p, block)
        kept = min(columns, (job[CHUNK] + lanes - 1) // lanes) if vectors else 1
        a, work = allocate(arena, Cell, kept * size), allocate(arena, Cell, 4 * (p + 2 * block))
        d, units = allocate(arena, RealPanel, 4 * p), allocate(arena, RealCell, columns)
        e, values, squares = d + p, d + 2 * p, d + 3 * p
        moments = reserve(arena, p * p * size_of(Cell) if job[TABLE] else 0)
        if vectors:
            count = (p + columns - 1) // columns
            z, panel = allocate(arena, RealPanel, (count + 2) * p), allocate(arena, Panel, p)
            scales = allocate(arena, RealCell, 7 * count * columns)
            noise = scales + 5 * count * columns
            fill_noise(noise, 0 if arena[1] else 2 * count * columns)

        while True:
            start, stop = take(job, arena, taken, columns * lanes)
            if start >= stop:
                break
            groups = (stop - start + lanes - 1) // lanes
            if groups < columns:
                for i in range(2 * p):
                    d[i] = 0
            for g in range(groups):
                first = start + g * lanes
                source = members(Cell, job[INPUT], p * p, first, stop)
                if job[TABLE]:
                    made = min(lanes, stop - first)
                    arena[1] |= _make_moments(job, first, made, size_of(Cell) // lanes, moments)
                    source = members(Cell, moments, p * p, 0, made)
                packed = a + (g * size if vectors else 0)
                units[g] = load(source, p, packed, starts)
                bands = column(d, Cell, g), column(e, Cell, g)
                tridiagonalize(packed, starts, p, work, bands[0], bands[1], taus + g * p)
            failed = ql.eigenvalues(d, e, p, values, squares, patience)
            if failed:
                rescue_values(failed, d, e, p, values)
            for g in range(groups):
                first, found, unit = start + g * lanes, column(values, Cell, g), units[g]
                target = members(RealCell, job[VALUES], p, first, stop)
                for i in range(p):
                    target[i] = found[i] * unit
                if vectors:
                    dg, eg, rounds = column(d, Cell, g), column(e, Cell, g), patience // 4
                    spare = z + count * p
                    failed = eigenvectors(dg, eg, found, p, z, noise, scales, spare, rounds)
                    if failed:
                        rescue_vectors(failed, dg, eg, p, z)
                    matrices = members(Cell, job[VECTORS], p * p, first, stop)
                    for k in range(count):
                        _normalize(z + k * p, p, panels(scales)[k] + 0 * unit, panel)
                        reflect_back(a + g * size, starts, p, taus + g * p, panel)
                        _store(panel, p, min(columns, p - k * columns), matrices + k * columns)
        return finish(job, arena)

    return solve


@inlined
def _make_moments(job: Any, first: int, count: int, itemsize: int, target: int) -> int:
    address = local_words(12)
    inner = words(address)
    inner[COUNT] = inner[CHUNK] = count
    for i in range(4):
        inner[SIZES + i] = job[TABLE + i]
    inner[SIZES + 4] = job[INPUT] + first * job[TABLE] * job[TABLE + 1] * itemsize
    inner[SIZES + 5] = target
    ffi.call(linked(GRAM), (address,))
    return inner[FAILED]


@inlined
def _normalize(z: Any, p: int, scale: Any, panel: Any) -> None:
    """What is left of the random start becomes an exact zero, as for a diagonal matrix."""
    for i in range(p):
        x = z[i] * scale
        panel[i] = where(magnitude(x) < epsilon(z) ** 1.5, 0, x)


@inlined
def _store(panel: Any, p: int, columns: int, matrices: Any) -> None:
    for i in range(p):
        for j in range(columns):
            matrices[i * p + j] = column(panel + i, matrices, j)[0]
