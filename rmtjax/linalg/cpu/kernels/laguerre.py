"""The few largest eigenvalues of tridiagonal matrices, one in each lane of a panel, in O(p) each.

Laguerre's iteration proposes points, and Sturm's count keeps a bracket that decides when to stop
(Li and Zeng, 1994). Where the iteration is slow, as at ties, bisection takes over.
"""

from typing import Any

from rmtjax.linalg.cpu.simd.arithmetic import lanes_set, larger, magnitude, smaller, sqrt, where
from rmtjax.linalg.cpu.simd.pointers import epsilon, filled
from rmtjax.linalg.cpu.simd.system import inlined, stage

MOST_LAGUERRE_STEPS = 14


@stage
def largest(d: Any, e: Any, p: int, top: int, values: Any, squares: Any) -> None:
    """Write the last `top` of the p ascending `values`. The matrices are scaled to about 1."""
    bottom = ceiling = d[0]
    previous = filled(d, 0)
    for i in range(p):
        radius, squares[i] = previous + magnitude(e[i]), previous * previous
        bottom, ceiling = smaller(d[i] - radius, bottom), larger(d[i] + radius, ceiling)
        previous = magnitude(e[i])
    norm = larger(ceiling, -bottom)
    rounding, x = epsilon(d) * norm, ceiling
    for rank in range(top):
        degree, low, high, value = p - rank, bottom, ceiling, ceiling
        busy, steps = high - low > 3 * rounding, 0
        while lanes_set(busy):
            above, first, second = _sturm(d, squares, p, x)
            for found in range(degree, p):  # divide out the roots that are known
                inverse = 1 / (x - values[found])
                first, second = first - inverse, second - inverse * inverse
            descend = above <= rank
            low, high = where(busy & ~descend, x, low), where(busy & descend, x, high)
            root = sqrt(magnitude((degree - 1) * (degree * second - first * first)))
            x -= degree / (first + where(descend, root, -root))
            value = where(busy, smaller(larger(x, low), high), value)
            x += where(descend, -rounding, rounding)  # step just past, to close the bracket
            steps += 1
            adjacent = above <= (rank + 1 if steps < MOST_LAGUERRE_STEPS else -1)
            x = where(adjacent & (low < x) & (x < high), x, 0.5 * (low + high))
            busy &= high - low > 3 * rounding
        values[degree - 1] = value
        # Start again just far enough below for the root's removal not to cancel.
        x = value - smaller(0.25 * epsilon(d) ** (1 / 3) * norm, 0.5 * (ceiling - value) + rounding)
        ceiling = value


@inlined
def _sturm(d: Any, squares: Any, p: int, x: Any) -> tuple[Any, Any, Any]:
    """How many eigenvalues w exceed x, and the sums of 1 / (x - w) and of its square."""
    above = first = second = inverse = slope = bend = filled(d, 0)
    floor = epsilon(d) ** 2
    for i in range(p):
        ratio = squares[i] * inverse
        pivot = x - d[i] - ratio
        inverse = 1 / where(magnitude(pivot) < floor, floor, pivot)
        above += where(inverse < 0, filled(d, 1), 0)
        # The pivot's first derivative over the pivot, and minus the derivative of that.
        carried = ratio * inverse * (bend + slope * slope)
        slope = (1 + ratio * slope) * inverse
        bend = carried + slope * slope
        first, second = first + slope, second + bend
    return above, first, second
