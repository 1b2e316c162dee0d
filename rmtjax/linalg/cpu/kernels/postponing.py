"""What stands in for `divide` when a thread has many matrices, and only their values are wanted.

Each tridiagonal waits in a lane until the panel is full, and then the QL iteration solves them all.
A call is as in `conquering`. One with no target solves those that are left.
"""

from collections.abc import Callable

from rmtjax.linalg.cpu.kernels import ql
from rmtjax.linalg.cpu.kernels.conquering import BANDS, BLOCK, ROOM, SIZE, TARGET, WAITING
from rmtjax.linalg.cpu.kernels.rotations import Log, most_rows
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.cpu.simd.packs import Pack
from rmtjax.linalg.cpu.simd.pointers import at, column, runs
from rmtjax.linalg.cpu.simd.system import CACHE_LINE, carve, carve_bytes, local_words, words


def entry(dtype: str) -> Callable[[int], int]:
    span = PANEL_REGISTERS * register_lanes(dtype)
    Number, Panel = Pack(dtype, 1), Pack(dtype, span)

    def solve(address: int) -> int:
        call, cursor = words(address), words(local_words(1))
        p, cursor[0] = call[SIZE], call[ROOM]
        d, values = carve(cursor, Panel, 2 * p + 4), carve(cursor, Panel, p)
        work, targets = carve(cursor, Panel, 2 * p + 2), words(carve_bytes(cursor, 8 * span))
        tops = words(carve_bytes(cursor, 8 * (most_rows(p) + 2)))
        log = Log(runs(carve(cursor, Panel, 3)), tops, 0, 3)
        if not call[BLOCK]:
            call[BLOCK], call[ROOM] = CACHE_LINE, cursor[0]
            return 0
        if call[TARGET]:
            lane, given = call[WAITING], at(Number, call[BANDS], 0)
            for i in range(2 * p + 4):
                if lane == 0:
                    d[i] = 0
                column(d, Number, lane)[i] = given[i]
            targets[lane], call[WAITING] = call[TARGET], lane + 1
        if call[WAITING] >= (span if call[TARGET] else 1):
            ql.eigenvalues(d, d + p, p, d[2 * p], values, work, log)
            for lane in range(call[WAITING]):
                target, unit = at(Number, targets[lane], 0), column(d, Number, lane)[2 * p + 3]
                for i in range(p):
                    target[i] = column(values, Number, lane)[i] * unit
            call[WAITING] = 0
        return 0

    return solve
