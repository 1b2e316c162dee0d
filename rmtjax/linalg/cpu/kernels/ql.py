"""All eigenvalues of tridiagonal matrices, one in each lane of a panel.

This is the square-root-free QL iteration of Pal, Walker and Kahan (Parlett, The Symmetric
Eigenvalue Problem, section 8.15), rearranged to need one division a step.
"""

import math
from typing import Any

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
from rmtjax.linalg.cpu.simd.pointers import epsilon, filled, max_exponent
from rmtjax.linalg.cpu.simd.system import inlined, stage


@inlined
def _top(like: Any) -> float:
    """Matrices are scaled to this size. A step forms fourth powers, and they must stay in range."""
    return 2.0 ** (max_exponent(like) * 3 / 16)


@inlined
def _floor(like: Any) -> float:
    """Added to each pivot, so that none is zero. It is far below the rounding error."""
    return 0.7 * 2.0 ** (-max_exponent(like) / 16)


@stage
def eigenvalues(d: Any, e: Any, p: int, values: Any, squares: Any, patience: int) -> int:
    """Write them in ascending order, and return a bit for each lane that failed.

    A lane that has converged stands still until the others have, so they do not affect it.
    """
    size = filled(d, 0)
    for i in range(p):
        size = larger(larger(magnitude(d[i]), magnitude(e[i])), size)
    unit, top, floor = power_of_two(size), _top(d), _floor(d)
    scale = 1 / unit
    for i in range(p):
        off = e[i] * scale * top
        values[i], squares[i] = d[i] * scale * top, off * off

    for first in range(p - 1):
        for sweep in range(patience + 1):
            here, below = values[first], values[first + 1]
            tolerance = (magnitude(here) + magnitude(below)) * (epsilon(d) / 2) + 2 * floor
            busy = squares[first] > tolerance * tolerance
            if not lanes_set(busy):
                break
            if sweep == patience:
                values[first] = where(busy, math.nan, here)
                break
            half = (below - here) * 0.5
            radius = copysign(sqrt(half * half + squares[first]), half)
            shift = where(busy, here - squares[first] / (half + radius), here)  # Wilkinson's
            _sweep(values + first, squares + first, p - first, shift, busy)

    poison = filled(d, 0)
    for i in range(p):
        x = values[i] * (1 / top) * unit
        poison += values[i] * 0
        for j in range(i):  # insertion, with no branch
            values[j], x = smaller(values[j], x), larger(x, values[j])
        values[i] = x
    return lanes_set(~(poison == 0))


@inlined
def _sweep(d: Any, squares: Any, p: int, shift: Any, busy: Any) -> None:
    floor = _floor(d)
    gamma = d[p - 1] - shift + floor
    pivot2, sin2 = gamma * gamma, filled(d, 0)
    for i in range(p - 2, -1, -1):
        square, diagonal = squares[i], d[i]
        radius2 = pivot2 + square
        inverse = 1 / (radius2 * pivot2)
        t = pivot2 * (diagonal - shift) - square * gamma + pivot2 * floor
        squares[i + 1] = where(busy, sin2 * radius2 + floor * floor, squares[i + 1])
        share = inverse * pivot2
        following = t * share
        d[i + 1] = where(busy, gamma + (diagonal - following), d[i + 1])
        gamma, pivot2, sin2 = following, t * (t * inverse), square * share
    squares[0] = where(busy, sin2 * pivot2, squares[0])
    d[0] = where(busy, gamma + shift, d[0])
