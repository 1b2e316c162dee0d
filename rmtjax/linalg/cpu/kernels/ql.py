"""The QL iteration, with a tridiagonal or bidiagonal matrix in each lane.

Each lane goes at its own pace, and is not affected by the others. `grade` is as in `grading`, and
`work` has room for 2 p + 2 packs.
"""

import math
from typing import Any

from rmtjax.linalg.cpu.kernels.ordering import sort
from rmtjax.linalg.cpu.kernels.rotations import Log, after_sweep, is_full
from rmtjax.linalg.cpu.kernels.sweeps import (
    bidiagonal_grade,
    on_both_sides,
    singular_shift,
    wilkinson_shift,
    with_rotations,
    without_roots,
    working_range,
)
from rmtjax.linalg.cpu.simd.arithmetic import (
    lanes_set,
    larger,
    magnitude,
    power_of_two,
    where,
)
from rmtjax.linalg.cpu.simd.pointers import epsilon, filled
from rmtjax.linalg.cpu.simd.system import inlined, stage


@stage
def eigenvalues(d: Any, e: Any, p: int, grade: Any, values: Any, work: Any, log: Log) -> None:
    """Write them in ascending order, for a panel.

    The sweep without roots is the quicker. The other serves lanes that need its wider range.
    """
    top, _, floor = working_range(d)
    solved = grade * (epsilon(d) * top) > floor
    if lanes_set(solved):
        found = _iterate(without_roots, wilkinson_shift, 0.5, True, d, e, p, grade, work, log)
        for i in range(p):
            values[i] = found[i]
        solved &= found[0] == found[0]
    if lanes_set(~solved):
        found = _iterate(with_rotations, wilkinson_shift, 0.5, False, d, e, p, grade, work, log)
        for i in range(p):
            values[i] = where(solved, values[i], found[i])
    sort(values, p, values)


@inlined
def diagonalize(d: Any, e: Any, p: int, grade: Any, work: Any, log: Log) -> Any:
    """The eigenvalues, unsorted and in `work`. The rotations go to `log`."""
    return _iterate(with_rotations, wilkinson_shift, 0.5, False, d, e, p, grade, work, log)


@inlined
def diagonalize_bidiagonal(d: Any, e: Any, p: int, work: Any, log: Log) -> Any:
    """The same for singular values, which come with either sign."""
    grade = filled(d, bidiagonal_grade(d))
    return _iterate(on_both_sides, singular_shift, 2.0, False, d, e, p, grade, work, log)


@inlined
def _scaled(d: Any, e: Any, p: int, squared: bool, work: Any) -> tuple[Any, Any, Any]:
    """The diagonals as the sweeps take them, in `work`, and the unit of those."""
    size, top = filled(d, 0), working_range(d)[0]
    for i in range(p):
        size = larger(larger(magnitude(d[i]), magnitude(e[i])), size)
    diagonal, off, unit = work + 1, work + (p + 1), power_of_two(size)
    scale, work[0], off[0] = 1 / unit, 0, 0
    for i in range(p):
        entry = e[i] * scale * top
        diagonal[i], off[i + 1] = d[i] * scale * top, entry * entry if squared else entry
    return diagonal, off, unit


@stage
def _iterate(
    sweep: Any,
    choose_shift: Any,
    slack: float,
    squared: bool,
    given: Any,
    e: Any,
    p: int,
    grade: Any,
    work: Any,
    log: Log,
) -> Any:
    """Entries under `slack` eps times their neighbours are dropped. A lane that fails is NaN."""
    d, off, unit = _scaled(given, e, p, squared, work)
    size, least, least_squared = working_range(d)
    floor = larger(grade * (epsilon(d) / 2 * size), 2 * (least_squared if squared else least))
    first, top, log.tops[0], log.tops[1] = filled(d, 0), 0, 0, 0
    tries = filled(d, -1)
    while True:
        searching, before = first < p, first
        here = below = square = next_entry = filled(d, 1)
        for i in range(top, p - 1):
            entry = off[i + 1]
            entry2 = entry if squared else entry * entry
            tolerance = (magnitude(d[i]) + magnitude(d[i + 1])) * (slack * epsilon(d)) + floor
            here, below = where(searching, d[i], here), where(searching, d[i + 1], below)
            square, first = where(searching, entry2, square), where(searching, i, first)
            next_entry = where(searching, off[i + 2], next_entry)
            searching &= ~(entry2 > tolerance * tolerance)
            off[i + 1] = where(searching, 0, entry)
            if not lanes_set(searching):
                break
        first = where(searching, p, first)
        tries = where((first == before) & (tries < 9), tries + 1, 0)
        while top < p and not lanes_set(first <= top):
            top += 1
        if top == p or is_full(log, p):
            break
        shift = where(searching, 0, choose_shift(here, below, square, next_entry, tries))
        sweep(d, off, top, p, shift, first, log)
        log = after_sweep(log, top, p)
    poison = where(first < p, math.nan, filled(d, 0))
    for i in range(p):
        poison += d[i] * 0
    for i in range(p):
        d[i] = d[i] * (1 / size) * unit + poison
    return d
