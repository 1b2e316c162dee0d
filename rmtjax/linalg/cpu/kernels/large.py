"""Matrices too large for the cache, by LAPACK's blocked and threaded `syevd` or `heevd`.

One thread runs this kernel. The job's sizes are p and the three lengths of LAPACK's workspace.
"""

import math
from collections.abc import Callable

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels.reduction import block_size, lay_out, load
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.simd.arithmetic import conj
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import address_of, members, size_of
from rmtjax.linalg.cpu.simd.system import allocate, linked, local_words, reserve, words

# Fortran takes each argument by address, and uses the low end of these words.
MODE, TRIANGLE, ORDER, WORK, REAL_WORK, INTEGER_WORK, INFO = range(0, 56, 8)


def entry(dtype: str, vectors: bool) -> Callable[[int], int]:
    Number = Pack(dtype, 1)
    Real, is_complex, mode = Number.real, Number.part_count == 2, ord("V" if vectors else "N")
    lower = ord("L")

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, given = job[SIZES], local_words(7)
        words(given + MODE)[0], words(given + TRIANGLE)[0] = mode, lower
        for i in range(4):
            words(given + ORDER)[i] = job[SIZES + i]
        starts, values = words(reserve(arena, 8 * (p + 1))), allocate(arena, Real, p)
        a = allocate(arena, Number, 0 if arena[1] else lay_out(starts, p, block_size(values)))
        full = reserve(arena, p * p * size_of(Number))
        work = reserve(arena, job[SIZES + 1] * size_of(Number)), given + WORK
        real_work = reserve(arena, job[SIZES + 2] * size_of(Real)), given + REAL_WORK
        integer_work = reserve(arena, job[SIZES + 3] * 4), given + INTEGER_WORK
        by_column, order = members(Number, full, 0, 0, 1), given + ORDER
        while True:
            start, stop = take(job, arena, taken, 1)
            if start >= stop:
                break
            unit = load(members(Number, job[SIZES + 4], p * p, start, stop), p, a, starts)
            # In reverse order, a packed row is a column of the lower triangle.
            for i in range(p):
                for j in range(i + 1):
                    by_column[(p - 1 - i) * p + p - 1 - j] = conj(a[starts[i] + j])
            problem = given + MODE, given + TRIANGLE, order, full, order, address_of(values)
            if is_complex:
                ffi.call(linked(0), (*problem, *work, *real_work, *integer_work, given + INFO))
            else:
                ffi.call(linked(0), (*problem, *work, *integer_work, given + INFO))
            unit *= math.nan if words(given + INFO)[0] else 1
            target = members(Real, job[SIZES + 5], p, start, stop)
            for i in range(p):
                target[i] = values[i] * unit
            if vectors:
                columns = members(Number, job[SIZES + 6], p * p, start, stop)
                for band in range(0, p, 16):
                    for i in range(p):
                        for j in range(band, min(band + 16, p)):
                            columns[i * p + j] = by_column[j * p + p - 1 - i] + 0 * unit
        return finish(job, arena)

    return solve
