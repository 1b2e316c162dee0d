"""One QL sweep with no square roots, for a panel of matrices or for one.

Both are the sweep of Pal, Walker and Kahan (Parlett, The Symmetric Eigenvalue Problem, section
8.15), rearranged to need one division a step. `squares[i]` is the square of the entry above
`d[i]`, and the first is zero.
"""

from typing import Any

from rmtjax.linalg.cpu.simd.arithmetic import (
    as_panel,
    lanes_set,
    power_of_two,
    registers,
    sqrt,
    where,
)
from rmtjax.linalg.cpu.simd.pointers import column, epsilon, filled, fresh
from rmtjax.linalg.cpu.simd.system import inlined

RANGE = 2.0**300


@inlined
def working_range(like: Any) -> tuple[float, float]:
    """The size to scale matrices to, and a size far below their rounding error.

    A step forms fourth powers of both, and single precision has little room for them.
    """
    return (2.0**24, 0.7 * 2.0**-8) if epsilon(like) > 1e-10 else (1.0, 0.7 * 2.0**-150)


@inlined
def sweep_panel(d: Any, squares: Any, p: int, shift: Any, busy: Any) -> None:
    """Lanes that are not `busy` keep every bit. Four registers cover each other's latency."""
    gamma = d[p - 1] - shift + working_range(d)[1]
    shifts, masks, g = registers(shift), registers(busy), registers(gamma)
    state = (g[0], g[0] * g[0]), (g[1], g[1] * g[1]), (g[2], g[2] * g[2]), (g[3], g[3] * g[3])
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
    gamma, pivot2 = state
    d, squares = column(row, shift, register), column(square_row, shift, register)
    square, diagonal = squares[0], d[-1]
    inverse = 1 / ((pivot2 + square) * pivot2)
    # The last term keeps the next pivot from being zero.
    t = pivot2 * (diagonal - shift) - square * gamma + pivot2 * working_range(d)[1]
    share = inverse * pivot2
    following, pivot2 = t * share, t * (t * inverse)
    d[0] = where(busy, gamma + (diagonal - following), fresh(d, 0))
    squares[0] = square * where(busy, share * (pivot2 + squares[-1]), 1)
    return following, pivot2


@inlined
def sweep_one(d: Any, squares: Any, p: int, shift: Any, _: Any) -> None:
    """With no other lanes to cover its latency, the division is taken out of the recurrence.

    The pivots are ratios of the trailing minors of T - shift to the root of `total`, a sum of
    their squares. These need the range of double precision.
    """
    floor2 = working_range(d)[1] ** 2
    minor = gamma = d[p - 1] - shift
    previous = filled(d, 1)
    carried = square = squares[p - 1] + floor2
    total = minor * minor + carried
    for i in range(p - 1, 0, -1):
        diagonal, inverse = d[i - 1], 1 / total
        minor, previous = (diagonal - shift) * minor - square * previous, minor
        following, sin2 = minor * (previous * inverse), carried * inverse
        square = squares[i - 1] + floor2
        carried = square * total
        total = minor * minor + carried
        d[i], squares[i] = gamma + (diagonal - following), sin2 * (total * inverse)
        gamma = following
        if lanes_set((total < 1 / RANGE) | (total > RANGE)):
            scale = 1 / power_of_two(sqrt(total))
            minor, previous = minor * scale, previous * scale
            carried, total = carried * scale * scale, total * scale * scale
    d[0] = gamma + shift
