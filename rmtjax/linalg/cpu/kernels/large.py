"""Matrices too large for the cache, reduced and turned back by LAPACK's threaded routines.

The tridiagonal problem between is solved as for small ones. One thread runs this kernel. The
job's sizes are p and the iterations allowed.
"""

from collections.abc import Callable

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels import ql
from rmtjax.linalg.cpu.kernels.inverse_iteration import close_pairs, eigenvectors, prepare
from rmtjax.linalg.cpu.kernels.reduction import block_size, lay_out, load
from rmtjax.linalg.cpu.kernels.reflection import normalize, store
from rmtjax.linalg.cpu.kernels.rescue import STEDC
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.kernels.sweeps import sweep_one
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import address_of, members, panels, real_parts, size_of
from rmtjax.linalg.cpu.simd.system import (
    allocate,
    fortran_integers,
    linked,
    local_words,
    reserve,
    words,
)

INPUT, VALUES, VECTORS = range(SIZES + 2, SIZES + 5)
SYTRD, ORMTR = 2, 3  # among the links; `hetrd` and `unmtr` if complex


def entry(dtype: str, vectors: bool) -> Callable[[int], int]:
    Number, Double = Pack(dtype, 1), Pack("float64", 1)
    Real, modes = Number.real, tuple(b"RUC" if Number.part_count == 2 else b"RUT")

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, patience, length = job[SIZES], job[SIZES + 1], 64 * job[SIZES] + 8192
        right, upper, adjoint, size, room, info = fortran_integers((*modes, p, length, 0))
        starts, values = words(reserve(arena, 8 * (p + 1))), allocate(arena, Real, 3 * p)
        d, e, doubles = values + p, values + 2 * p, allocate(arena, Double, 2 * p)
        a = allocate(arena, Number, 0 if arena[1] else lay_out(starts, p, block_size(values)))
        full, taus = reserve(arena, p * p * size_of(Number)), reserve(arena, p * size_of(Number))
        work = reserve(arena, length * size_of(Number)), room, info
        if vectors:
            z, count, scales = prepare(arena, a, p)
        while True:
            start, stop = take(job, arena, taken, 1)
            if start >= stop:
                break
            unit = load(members(Number, job[INPUT], p * p, start, stop), p, a, starts)
            # Fortran sees the upper triangle of the transpose, and so do the vectors come back.
            for i in range(p):
                for j in range(i + 1):
                    members(Number, full, 0, 0, 1)[i * p + j] = a[starts[i] + j]
            bands = address_of(d), address_of(e)
            ffi.call(linked(SYTRD), (upper, size, full, size, *bands, taus, *work))
            e[p - 1] = 0
            ql.eigenvalues(sweep_one, d, e, p, values, doubles, patience)
            target = members(Real, job[VALUES], p, start, stop)
            for i in range(p):
                target[i] = values[i] * unit
            if vectors:
                # Divide and conquer is faster than Gram-Schmidt on a crowd of eigenvalues.
                rounds = 0 if close_pairs(values, p) > p * p // 16 else patience // 15
                eigenvectors(d, e, values, p, real_parts(z), scales, rounds, STEDC)
                for k in range(count):
                    normalize(z + k * p, p, panels(scales)[k], 1 + 0 * unit)
                matrix = members(Number, job[VECTORS], p * p, start, stop)
                store(z, p, matrix)
                product = right, upper, adjoint, size, size, full, size, taus
                ffi.call(linked(ORMTR), (*product, address_of(matrix), size, *work))
        return finish(job, arena)

    return solve
