"""Eigenvectors from a log of the QL iteration's plane rotations.

They are applied last first, to unit vectors. So a panel of vectors stays in the cache through all
of them, and the vectors can be put in any order before they are computed.
"""

from typing import Any, NamedTuple

from rmtjax.linalg.cpu.machine import PANEL_REGISTERS
from rmtjax.linalg.cpu.simd.arithmetic import copysign, lanes_set, where
from rmtjax.linalg.cpu.simd.pointers import filled, positions, runs, scatter, width
from rmtjax.linalg.cpu.simd.system import allocate, inlined, reserve, stage, words


class Log(NamedTuple):
    entries: Any  # for each side and register, for each sweep and each of its rows, three registers
    tops: Any  # the numbers of sweeps and of their rows, then each one's top row
    pitch: int  # from a row's entries to the next's: 3, or 0 if nothing is kept
    capacity: int  # from a register's entries to the next's


@inlined
def most_rows(p: int) -> int:
    """Allowed in all sweeps together; 1.4 p^2 is the rule. A larger block would not be reused."""
    return 3 * p * p + 64 * p


@inlined
def new_log(arena: Any, like: Any, p: int, sides: int) -> Log:
    """For a panel of matrices, and the rotations of none, one or both of their sides."""
    capacity = 3 * (most_rows(p) if sides else 1)
    entries = allocate(arena, runs(like), (2 if sides != 1 else 1) * PANEL_REGISTERS * capacity)
    return Log(entries, words(reserve(arena, 8 * (most_rows(p) + 2))), 3 * (sides > 0), capacity)


@inlined
def record(log: Log, side: int, row: int, rotation: Any, cosine_above: Any) -> None:
    """Note a result of `givens`, for a row of the sweep that the log's entries start with."""
    entries = log.entries + (side * PANEL_REGISTERS * log.capacity + row * log.pitch)
    scatter(entries, log.capacity, rotation[1] * cosine_above)
    scatter(entries + 1, log.capacity, rotation[2])
    scatter(entries + 2, log.capacity, rotation[3] * cosine_above)


@inlined
def after_sweep(log: Log, top: int, p: int) -> Log:
    """Count a sweep, and return the log for the next."""
    log.tops[2 + log.tops[0]] = top
    log.tops[0], log.tops[1] = log.tops[0] + 1, log.tops[1] + p - top
    return Log(log.entries + (p - top) * log.pitch, log.tops, log.pitch, log.capacity)


@inlined
def is_full(log: Log, p: int) -> bool:
    return log.tops[1] + p > most_rows(p)


@stage
def rotate(log: Log, group: int, ranks: Any, signs: Any, p: int, start: int, z: Any) -> None:
    """Fill `z` with the vectors ranked from `start` on, for one register of the log's lanes.

    The second side's registers follow the first's. A vector takes the sign of its row in `signs`.
    The row that a sweep carries down lacks the last cosine, which saves one product in four.
    """
    wanted, stop, reach = positions(z, ranks) + start, start + width(z) // width(ranks), -1
    for i in range(p):
        z[i] = where(wanted == ranks[i], copysign(filled(z, 1), signs[i]), 0)
        reach = i if lanes_set((ranks[i] > start - 1) & (ranks[i] < stop)) else reach
    entries, count = log.entries + group * log.capacity, 0
    while count < log.tops[0] and log.tops[2 + count] <= reach:  # later sweeps meet only zeros
        entries += (p - log.tops[2 + count]) * log.pitch
        count += 1
    for sweep in range(count, 0, -1):
        top = log.tops[1 + sweep]
        entries += (top - p) * log.pitch
        row, carried = entries, z[top]
        for i in range(top, p - 1):
            following = z[i + 1]
            z[i], carried = row[0] * carried + row[1] * following, following - row[2] * carried
            row += log.pitch
        z[p - 1] = row[0] * carried
