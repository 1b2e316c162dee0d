"""The largest eigenvalues of a stack of real tridiagonal matrices, or all of them.

The job's sizes are p, and how many eigenvalues are wanted.
"""

import math
from collections.abc import Callable
from typing import Any

from rmtjax.linalg.cpu.jobs import SIZES
from rmtjax.linalg.cpu.kernels import laguerre, ql
from rmtjax.linalg.cpu.kernels.rotations import new_log
from rmtjax.linalg.cpu.kernels.sharing import finish, take
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.arithmetic import larger, magnitude, power_of_two, where
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import column, filled, members
from rmtjax.linalg.cpu.simd.system import allocate, local_words, stage, words


def entry(dtype: str, whole: bool) -> Callable[[int], int]:
    lanes = register_lanes(dtype)
    Cell, Panel = Pack(dtype, lanes), Pack(dtype, PANEL_REGISTERS * lanes)

    def solve(address: int) -> int:
        job, arena, taken = words(address), words(local_words(2)), words(local_words(2))
        p, top = job[SIZES], job[SIZES + 1]
        d, units = allocate(arena, Panel, 5 * p + 2), allocate(arena, Cell, PANEL_REGISTERS)
        e, values, work = d + p, d + 2 * p, d + 3 * p
        log = new_log(arena, d, p, 0)
        while True:
            start, stop = take(job, arena, taken, PANEL_REGISTERS * lanes)
            if start >= stop:
                break
            for g in range(PANEL_REGISTERS):
                diagonal = members(Cell, job[SIZES + 2], p, start + g * lanes, stop)
                beside = members(Cell, job[SIZES + 3], p - 1, start + g * lanes, stop)
                units[g] = _load(diagonal, beside, p, column(d, Cell, g), column(e, Cell, g))
            if whole:
                ql.eigenvalues(d, e, p, filled(d, 1), values, work, log)
            else:
                laguerre.largest(d, e, p, top, values, work)
            for g in range(PANEL_REGISTERS):
                target = members(Cell, job[SIZES + 4], top, start + g * lanes, stop)
                for i in range(top):
                    target[i] = column(values, Cell, g)[p - top + i] * units[g]
        return finish(job, arena)

    return solve


@stage
def _load(diagonal: Any, off_diagonal: Any, p: int, d: Any, e: Any) -> Any:
    """Copy the bands, scaled to about 1, and return the unit: NaN for a bad member."""
    size = poison = e[p - 1] = filled(d, 0)
    for i in range(p):
        d[i] = diagonal[i]
        if i < p - 1:
            e[i] = off_diagonal[i]
        size = larger(larger(magnitude(d[i]), magnitude(e[i])), size)
        poison += d[i] * 0 + e[i] * 0
    sound, unit = poison == 0, power_of_two(size)
    scale = 1 / unit
    for i in range(p):
        d[i], e[i] = where(sound, d[i] * scale, 0), where(sound, e[i] * scale, 0)
    return where(sound, unit, math.nan)
