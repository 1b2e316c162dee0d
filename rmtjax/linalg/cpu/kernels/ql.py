"""All eigenvalues of tridiagonal matrices, by the QL iteration with Wilkinson's shift."""

import math
from typing import Any

from rmtjax.linalg.cpu.kernels.rescue import rescue_values
from rmtjax.linalg.cpu.kernels.sweeps import working_range
from rmtjax.linalg.cpu.simd.arithmetic import (
    copysign,
    lanes_set,
    larger,
    magnitude,
    power_of_two,
    smaller,
    sqrt,
    where,
)
from rmtjax.linalg.cpu.simd.pointers import epsilon, filled
from rmtjax.linalg.cpu.simd.system import stage


@stage
def eigenvalues(sweep: Any, d: Any, e: Any, p: int, values: Any, work: Any, patience: int) -> None:
    """Write them in ascending order. `work` is two rows, of the type that `sweep` takes.

    A lane that has converged stands still until the others have, so they do not affect it.
    """
    size = filled(work, 0)
    for i in range(p):
        size = larger(larger(magnitude(d[i]), magnitude(e[i])), size)
    diagonal, squares, (top, floor) = work, work + p, working_range(work)
    unit = power_of_two(size)
    scale = 1 / unit
    for i in range(p):
        off = e[max(i - 1, 0)] * scale * top
        diagonal[i], squares[i] = d[i] * scale * top, off * off

    for first in range(p - 1):
        squares[first] = 0
        for attempt in range(patience + 1):
            here, below, square = diagonal[first], diagonal[first + 1], squares[first + 1]
            tolerance = (magnitude(here) + magnitude(below)) * (epsilon(d) / 2) + 2 * floor
            busy = square > tolerance * tolerance
            if not lanes_set(busy):
                break
            if attempt == patience:
                diagonal[first] = where(busy, math.nan, here)
                break
            half = (below - here) * 0.5
            shift = here - square / (half + copysign(sqrt(half * half + square), half))
            sweep(diagonal + first, squares + first, p - first, where(busy, shift, here), busy)

    poison = filled(work, 0)
    for i in range(p):
        x = filled(values, diagonal[i] * (1 / top) * unit)
        poison += diagonal[i] * 0
        for j in range(i):  # insertion, with no branch
            values[j], x = smaller(values[j], x), larger(x, values[j])
        values[i] = x
    failed = lanes_set(~(poison == 0))
    if failed:
        rescue_values(failed, d, e, p, values)
