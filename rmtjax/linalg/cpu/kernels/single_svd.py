"""Singular values and vectors of matrices, each in turn along the lanes.

It goes as `single` does. The bidiagonal is solved in double precision, since its secular equations
are in squares. The job's sizes are the rows, the columns, whether vectors are wanted, the size of
the team, and its shared words.
"""

from collections.abc import Callable
from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels import bidiagonal, conquering
from rmtjax.linalg.cpu.kernels.sharing import finish, next_member
from rmtjax.linalg.cpu.kernels.team import TASK, TEAM_WORDS, claim, join, leave, workspace
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import address_of, entries, epsilon, numbers, size_of
from rmtjax.linalg.cpu.simd.system import (
    allocate,
    carve,
    carve_bytes,
    inlined,
    linked,
    local_words,
    reserve,
    words,
)

WANTED, TEAM_SIZE = SIZES + 2, SIZES + 3
INPUT, VALUES, LEFT, RIGHT = range(TEAM_SIZE + 5, TEAM_SIZE + 9)
YIELD, DIVIDE = range(2)  # the links
CALL_WORDS = conquering.CALL_WORDS
GRADE = 2.0**-60  # singular values keep their digits down to this share of the largest
BAND_BYTES, MOST_BANDS = 2**18, 16  # a pass over the matrix is cut into these, for a team


def entry(dtype: str) -> Callable[[int], int]:
    span = PANEL_REGISTERS * register_lanes(dtype)
    Number, Panel, Double = Pack(dtype, 1), Pack(dtype, span), Pack("float64", 1)
    Real = Number.real

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        rows, columns, vectors = job[SIZES], job[SIZES + 1], job[WANTED] > 0
        n, m, cursor = min(rows, columns), max(rows, columns), words(local_words(1))
        count, own, call = (n + span - 1) // span, local_words(TEAM_WORDS), local_words(CALL_WORDS)
        theirs, room_bytes = conquering.bytes_needed(linked(DIVIDE), call, own, n + 1, vectors)
        words(call)[conquering.ROOM] = reserve(arena, room_bytes)
        z = allocate(arena, Panel, vectors * (m + 1))
        if arena[1]:
            return finish(job, arena)
        team = join(own, address, TEAM_SIZE, linked(YIELD))
        for laying in range(2):  # first to measure the workspace
            d, unit = carve(cursor, Double, 2 * n + 5), carve(cursor, Real, 1)
            r = bidiagonal.new_reduction(cursor, Number, n, m, MOST_BANDS)
            words(call)[conquering.BLOCK] = carve_bytes(cursor, theirs)
            if laying == 0 and not workspace(team, cursor):
                return finish(job, arena)
        e, grade, words(call)[conquering.BANDS] = d + (n + 1), d + (2 * n + 2), address_of(d)

        while True:
            member = next_member(job, arena, taken, job[TEAM_SIZE])
            if member < 0:
                break
            while claim(team, 1):
                source = entries(Number, job[INPUT]) + member * n * m
                unit[0] = bidiagonal.load(source, rows, columns, r)
                d[n - 1], d[n], e[n - 1], e[n] = bidiagonal.clear_row(r, n - 1), 0, 0, 0
                grade[0], grade[1] = GRADE, epsilon(unit)
            for k in range(n - 1, 0, -1):
                bands = _bands(k, k + m - n, z)
                while claim(team, bands):
                    bidiagonal.update(r, k, team[TASK], bands)
                while claim(team, 1):
                    e[k - 1] = bidiagonal.clear_column(r, k, bands)
                    d[k - 1] = bidiagonal.clear_row(r, k - 1)
            ffi.call(linked(DIVIDE), (call,))
            while claim(team, 1):
                for i in range(n):
                    entries(Real, job[VALUES])[member * n + i] = d[n - 1 - i] * unit[0]
                bidiagonal.prepare_way_back(r)
            while claim(team, 2 * count * vectors):
                long, first = team[TASK] < count, team[TASK] % count * span
                adjoint, extra = long == (rows < columns), long * (m - n)
                wanted = min(span, n - first)
                conquering.gather(
                    Double, words(call), 1 - long, n - 1 - first, -1, wanted, n, z + extra
                )
                result = entries(Number, job[LEFT + adjoint]) + member * n * (n + extra)
                bidiagonal.store_vectors(r, long, z, first, unit[0] * 0, result, 1, adjoint)
        leave(team)
        return finish(job, arena)

    return solve


@inlined
def _bands(rows: int, columns: int, panel: Any) -> int:
    size = rows * columns * size_of(numbers(panel))
    return max(1, min(size // BAND_BYTES, (rows + 7) // 8, MOST_BANDS))
