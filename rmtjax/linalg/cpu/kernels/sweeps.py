"""One QL sweep, with a tridiagonal or an upper bidiagonal matrix in each lane.

`off[i]` is the entry above `d[i]`. A sweep goes from the last row up to row `top`. Each lane's rows
above its `first` have converged: they have zeros in `off`, and keep every bit.
"""

from typing import Any

from rmtjax.linalg.cpu.kernels.rotations import Log, record
from rmtjax.linalg.cpu.simd.arithmetic import (
    copysign,
    lanes_set,
    larger,
    magnitude,
    registers,
    sqrt,
    where,
)
from rmtjax.linalg.cpu.simd.pointers import column, epsilon, filled, fresh
from rmtjax.linalg.cpu.simd.system import inlined


@inlined
def working_range(like: Any) -> tuple[float, float, float]:
    """The size to scale matrices to, and the least whose square and fourth power have room."""
    if epsilon(like) > 1e-10:
        return 2.0**24, 2.0**-30, 0.7 * 2.0**-8
    return 1.0, 2.0**-220, 0.7 * 2.0**-200


@inlined
def givens(f: Any, g: Any) -> tuple[Any, Any, Any, Any]:
    """The length of (f, g) with f's sign; and its angle's cosine, never zero, sine and tangent."""
    size = larger(magnitude(f), working_range(f)[1])
    length, tangent = sqrt(size * size + g * g), g / copysign(size, f)
    cosine = size / length
    return copysign(length, f), cosine, tangent * cosine, tangent


@inlined
def wilkinson_shift(here: Any, below: Any, square: Any, _: Any, __: Any) -> Any:
    """The eigenvalue of the first 2 x 2 block that is nearer to its first entry."""
    half = (below - here) * 0.5
    return here - square / (half + copysign(sqrt(half * half + square), half))


@inlined
def singular_shift(here: Any, below: Any, square: Any, next_entry: Any, tries: Any) -> Any:
    """That block's smaller singular value, unless a lane has made too many `tries` with it.

    Then a zero brings up any tiny values from below, and Wilkinson's shift for B B' breaks ties.
    """
    plus, minus = here + below, here - below
    shift = (
        2 * magnitude(here * below) / (sqrt(plus * plus + square) + sqrt(minus * minus + square))
    )
    if lanes_set(tries > 3):
        top, second = here * here + square, below * below + next_entry * next_entry
        coupling = square * (below * below) + working_range(here)[1] ** 4
        other = sqrt(larger(wilkinson_shift(top, second, coupling, tries, tries), 0))
        shift = where(tries > 6, other, where(tries == 4, 0, shift))
    return shift


@inlined
def bidiagonal_grade(like: Any) -> float:
    """The least for which a bulge, as small as the cube of the least entry, does not underflow."""
    return 2.0**-15 if epsilon(like) > 1e-10 else 2.0**-60


@inlined
def on_both_sides(d: Any, off: Any, top: int, p: int, shift: Any, first: Any, log: Log) -> None:
    """Golub and Kahan's sweep for singular values. Its bulge starts anew where the matrix splits.

    A zero on the diagonal would stop the bulge too, and is lifted to the floor.
    """
    floor = working_range(d)[0] * bidiagonal_grade(d) * epsilon(d) / 4
    f = g = zero = filled(d, 0)
    left = right = zero, filled(d, 1), zero, zero
    diagonal, entry = d[p - 1], off[p - 1]
    for i in range(p - 1, top - 1, -1):
        split, size = larger(magnitude(f), magnitude(g)) < floor, larger(magnitude(diagonal), floor)
        diagonal = copysign(size, diagonal)
        f = where(split, diagonal - copysign(shift, diagonal), f)
        rotation = length, c, s, _ = givens(f, where(split, entry * (size / (size + shift)), g))
        record(log, 0, i - top, left, c)
        off[i + 1], left = where(split, 0, length), rotation
        above = copysign(larger(magnitude(d[i - 1]), floor), d[i - 1])
        f, g = c * diagonal + s * entry, s * above
        rest = c * entry - s * diagonal  # with no shift it is zero, and rounding would mislead
        entry, above = (
            where(magnitude(rest) < 2 * epsilon(d) * magnitude(c * entry), 0, rest),
            c * above,
        )
        rotation = length, c, s, _ = givens(f, g)
        record(log, 1, i - top, right, c)
        d[i], right = where(first <= i, length, fresh(d, i)), rotation
        following = off[max(i - 1, 0)]
        f, diagonal = c * entry + s * above, c * above - s * entry
        g, entry = s * following, c * following


@inlined
def with_rotations(d: Any, off: Any, top: int, p: int, shift: Any, first: Any, log: Log) -> None:
    """With an explicit shift, which no tiny entry on the way can blur."""
    gamma = pivot = d[p - 1] - shift
    zero = filled(d, 0)
    below = zero, filled(d, 1), zero, zero
    for i in range(p - 1, top - 1, -1):
        entry, diagonal = off[i], where(first < i, d[i - 1], shift)
        rotation = length, cosine, sine, _ = givens(pivot, entry)
        off[i + 1] = below[2] * length
        record(log, 0, i - top, below, cosine)
        pivot = cosine * (diagonal - shift) - sine * (below[1] * entry)
        following = cosine * pivot
        d[i] = where(first <= i, gamma + (diagonal - following), fresh(d, i))
        gamma, below = following, rotation


@inlined
def without_roots(d: Any, squares: Any, top: int, p: int, shift: Any, first: Any, _: Log) -> None:
    """For eigenvalues alone, on a panel, with the squares of `off`.

    It is the sweep of Pal, Walker and Kahan (Parlett, The Symmetric Eigenvalue Problem, section
    8.15), rearranged to need one division a step. Four registers cover each other's latency.
    """
    shifts, firsts = registers(shift), registers(first)
    g = registers(d[p - 1] - shift + working_range(d)[2])
    state = (g[0], g[0] * g[0]), (g[1], g[1] * g[1]), (g[2], g[2] * g[2]), (g[3], g[3] * g[3])
    # A register at a time: written for the whole panel, a step's terms would spill to memory.
    for i in range(p - 1, top - 1, -1):
        state = (
            _step(d, squares, i, 0, state[0], shifts[0], firsts[0]),
            _step(d, squares, i, 1, state[1], shifts[1], firsts[1]),
            _step(d, squares, i, 2, state[2], shifts[2], firsts[2]),
            _step(d, squares, i, 3, state[3], shifts[3], firsts[3]),
        )


@inlined
def _step(
    diagonals: Any, all_squares: Any, i: int, register: int, state: Any, shift: Any, first: Any
) -> Any:
    gamma, pivot2 = state
    d, squares = column(diagonals + i, shift, register), column(all_squares + i, shift, register)
    square, diagonal = squares[0], where(first < i, d[-1], shift)
    inverse = 1 / ((pivot2 + square) * pivot2)
    # The last term keeps the next pivot from being zero.
    t = pivot2 * (diagonal - shift) - square * gamma + pivot2 * working_range(d)[2]
    share = inverse * pivot2
    following, pivot2 = t * share, t * (t * inverse)
    d[0] = where(first <= i, gamma + (diagonal - following), fresh(d, 0))
    squares[0] = square * (share * (pivot2 + squares[-1]))
    return following, pivot2
