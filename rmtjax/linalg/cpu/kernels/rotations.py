"""Eigenvectors from a log of the QL iteration's plane rotations.

They are applied last first, to unit vectors. So a panel of vectors stays in the cache through all
of them, and the vectors can be put in any order before they are computed.
"""

from typing import Any, NamedTuple

from rmtjax.linalg.cpu.simd.arithmetic import lanes_set, where
from rmtjax.linalg.cpu.simd.pointers import filled, positions, runs, scatter, width
from rmtjax.linalg.cpu.simd.system import allocate, inlined, reserve, stage, words

SWEEPS_A_ROW = 10  # allowed; two is the rule


class Log(NamedTuple):
    entries: Any  # for each register of lanes, for each sweep and each of its rows, three registers
    tops: Any  # the number of sweeps, then each one's top row
    pitch: int  # from a row's entries to the next's: 3, or 0 if nothing is kept
    capacity: int  # from a register's entries to the next's


@inlined
def new_log(arena: Any, like: Any, p: int, kept: bool) -> Log:
    """For matrices in as many lanes as `like` has."""
    capacity = 3 * (SWEEPS_A_ROW * p * p if kept else 1)
    entries = allocate(arena, runs(like), width(like) // width(runs(like)) * capacity)
    return Log(entries, words(reserve(arena, 8 * (SWEEPS_A_ROW * p + 1))), 3 * kept, capacity)


@inlined
def record(log: Log, row: int, rotation: Any, cosine_above: Any) -> None:
    """Note a result of `givens`, for a row of the sweep that the log's entries start with."""
    entries = log.entries + row * log.pitch
    scatter(entries, log.capacity, rotation[1] * cosine_above)
    scatter(entries + 1, log.capacity, rotation[2])
    scatter(entries + 2, log.capacity, rotation[3] * cosine_above)


@inlined
def after_sweep(log: Log, top: int, p: int) -> Log:
    """Count a sweep, and return the log for the next."""
    log.tops[0] += 1
    log.tops[log.tops[0]] = top
    return Log(log.entries + (p - top) * log.pitch, log.tops, log.pitch, log.capacity)


@stage
def rotate(log: Log, group: int, ranks: Any, p: int, start: int, z: Any) -> None:
    """Fill `z` with the vectors ranked from `start` on, for one register of the log's lanes.

    The row that a sweep carries down lacks the last cosine, which saves one product in four.
    """
    wanted, stop, reach = positions(z, ranks) + start, start + width(z) // width(ranks), -1
    for i in range(p):
        z[i] = where(wanted == ranks[i], filled(z, 1), 0)
        reach = i if lanes_set((ranks[i] > start - 1) & (ranks[i] < stop)) else reach
    entries, count = log.entries + group * log.capacity, 0
    while count < log.tops[0] and log.tops[count + 1] <= reach:  # later sweeps meet only zeros
        count += 1
        entries += (p - log.tops[count]) * log.pitch
    for sweep in range(count, 0, -1):
        top = log.tops[sweep]
        entries += (top - p) * log.pitch
        row, carried = entries, z[top]
        for i in range(top, p - 1):
            following = z[i + 1]
            z[i], carried = row[0] * carried + row[1] * following, following - row[2] * carried
            row += log.pitch
        z[p - 1] = row[0] * carried
