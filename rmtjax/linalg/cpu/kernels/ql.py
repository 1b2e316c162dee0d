"""All eigenvalues of tridiagonal matrices, one in each lane of a panel.

This is the square-root-free QL iteration of Pal, Walker and Kahan (Parlett, The Symmetric
Eigenvalue Problem, section 8.15), rearranged to need one division a step.
"""

import math
from typing import Any

from rmtjax.linalg.cpu.simd.arithmetic import (
    as_panel,
    copysign,
    lanes_set,
    larger,
    magnitude,
    power_of_two,
    registers,
    smaller,
    sqrt,
    where,
)
from rmtjax.linalg.cpu.simd.pointers import column, epsilon, filled, fresh, max_exponent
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
        off = e[max(i - 1, 0)] * scale * top
        values[i], squares[i] = d[i] * scale * top, off * off

    for first in range(p - 1):
        squares[first] = 0
        for sweep in range(patience + 1):
            here, below = values[first], values[first + 1]
            tolerance = (magnitude(here) + magnitude(below)) * (epsilon(d) / 2) + 2 * floor
            busy = squares[first + 1] > tolerance * tolerance
            if not lanes_set(busy):
                break
            if sweep == patience:
                values[first] = where(busy, math.nan, here)
                break
            half = (below - here) * 0.5
            radius = copysign(sqrt(half * half + squares[first + 1]), half)
            shift = where(busy, here - squares[first + 1] / (half + radius), here)  # Wilkinson's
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
    """`squares[i]` is that of the entry above `d[i]`, and the first is zero."""
    shifts, masks = registers(shift), registers(busy)
    gamma = d[p - 1] - shift + _floor(d)
    pivot2 = gamma * gamma
    g, q, r = (
        registers(gamma),
        registers(pivot2),
        registers(1 / ((pivot2 + squares[p - 1]) * pivot2)),
    )
    state = (g[0], q[0], r[0]), (g[1], q[1], r[1]), (g[2], q[2], r[2]), (g[3], q[3], r[3])
    # A register at a time: written for the whole panel, a step's terms would spill to memory.
    for i in range(p - 1, 0, -1):
        state = (
            _step(d + i, squares + i, 0, state[0], shifts[0], masks[0]),
            _step(d + i, squares + i, 1, state[1], shifts[1], masks[1]),
            _step(d + i, squares + i, 2, state[2], shifts[2], masks[2]),
            _step(d + i, squares + i, 3, state[3], shifts[3], masks[3]),
        )
    gamma = as_panel((state[0][0], state[1][0], state[2][0], state[3][0]))
    d[0] = where(busy, gamma + shift, fresh(d, 0))


@inlined
def _step(row: Any, square_row: Any, register: int, state: Any, shift: Any, busy: Any) -> Any:
    gamma, pivot2, inverse = state
    d, squares = column(row, shift, register), column(square_row, shift, register)
    square, diagonal = squares[0], d[-1]
    t = pivot2 * (diagonal - shift) - square * gamma + pivot2 * _floor(d)
    share = inverse * pivot2
    following, pivot2 = t * share, t * (t * inverse)
    radius2 = pivot2 + squares[-1]
    inverse = 1 / (radius2 * pivot2)  # for the next step, which need not wait for it then
    d[0] = where(busy, gamma + (diagonal - following), fresh(d, 0))
    squares[0] = square * where(busy, share * radius2, 1)
    return following, pivot2, inverse
