"""The secular equation 1 + sum z[i]^2 / (poles[i] - x) = 0, for a register of roots at a time.

The `k` poles ascend strictly. A root is held as its nearest pole, the origin, and its offset from
that, so that its distance from every pole has full relative accuracy. `difference(a, b)` is a - b
for eigenvalues, and a^2 - b^2 for singular values.
"""

import math
from typing import Any, NamedTuple

from rmtjax.linalg.cpu.simd.arithmetic import (
    copysign,
    lanes_set,
    larger,
    magnitude,
    sqrt,
    where,
)
from rmtjax.linalg.cpu.simd.pointers import epsilon, filled, positions, runs
from rmtjax.linalg.cpu.simd.system import inlined, stage

MOST_STEPS = 60  # three is the rule


class Equation(NamedTuple):
    """Pointers to single numbers, with a register's room after each array."""

    poles: Any
    z: Any
    weights: Any  # the squares of z, and after them their sum
    origins: Any
    offsets: Any
    exact: Any  # the z of which the computed roots are the exact ones


@inlined
def plain_difference(a: Any, b: Any) -> Any:
    return a - b


@inlined
def squared_difference(a: Any, b: Any) -> Any:
    return (a - b) * (a + b)


@stage
def find_roots(difference: Any, equation: Equation, k: int, start: int) -> None:
    """By Gragg's iteration, which converges cubically, and from one side.

    It fits a constant and the two poles around the root to the function and two derivatives. All
    is scaled by the offset, which keeps each pole's term within its weight.
    """
    poles, weights = equation.poles, equation.weights
    inner = positions(runs(poles), poles) < k - 1 - start
    origin = where(inner, runs(poles + start)[0], poles[k - 1])
    weight = where(inner, runs(weights + start)[0], weights[k - 1])
    right, eps = runs(poles + (start + 1))[0], epsilon(poles)
    gap = where(inner, difference(right, origin), math.inf)
    offset = high = where(inner, 0.5 * gap, weights[k])
    busy, low = high > 0, filled(origin, 0)
    for step in range(MOST_STEPS):
        value = slope = bend = size = filled(origin, 0)
        for i in range(k):
            ratio = offset / (difference(poles[i], origin) - offset)
            term = weights[i] * ratio
            value, size, term = value + term, size + magnitude(term), term * ratio
            slope, bend = slope + term, bend + term * ratio
        value += offset
        if step == 0:  # halfway between the poles, the sign tells which is nearer
            turn = inner & (value < 0)
            origin, offset = where(turn, right, origin), where(turn, -offset, offset)
            value, bend = where(turn, -value, value), where(turn, -bend, bend)
            weight = where(turn, runs(weights + (start + 1))[0], weight)
        distance = magnitude(offset)
        scale, far = 1 / (size + distance), distance / (gap - distance)
        near = larger((far * slope - bend) / (1 + far) - 4 * eps * slope, weight)
        value, other, near = value * scale, larger(slope - near, 0) * scale, near * scale
        # The new offset is x times the old, where a x^2 + b x = c.
        a, c = other - far * (near + value), near * (1 + far)
        b = value * (1 + far) + near * (1 + 2 * far) - other
        root = sqrt(magnitude(b * b + 4 * a * c))
        x = where(b > 0, 2 * c, root - b) / where(b > 0, b + root, 2 * a)
        busy &= magnitude(value) > eps * (0.25 + step * step / 8)
        low, high = where(value < 0, distance, low), where(value < 0, high, distance)
        distance, settled = distance * x, magnitude(x - 1) < (eps / 4) ** (1 / 3)
        astray = busy & ~(settled | ((low < distance) & (distance < high)))
        if lanes_set(astray):  # rounding hid a pole's weight
            distance = where(astray, larger(sqrt(low) * sqrt(high), eps * high), distance)
        offset = where(busy, copysign(distance, offset), offset)
        busy &= ~settled
        if not lanes_set(busy):
            break
    runs(equation.origins + start)[0], runs(equation.offsets + start)[0] = origin, offset


@stage
def fit_weights(difference: Any, equation: Equation, k: int, start: int) -> None:
    """Loewner's formula, which makes the vectors orthogonal (Gu and Eisenstat, 1995)."""
    poles, origins, offsets = equation.poles, equation.origins, equation.offsets
    own = runs(poles + start)[0]
    product = filled(own, 1)
    for j in range(k):
        span = difference(poles[j], own)
        product *= where(span == 0, 1, (difference(origins[j], own) + offsets[j]) / span)
    product *= difference(runs(origins + start)[0], own) + runs(offsets + start)[0]
    runs(equation.exact + start)[0] = copysign(sqrt(product), runs(equation.z + start)[0])


@inlined
def component(difference: Any, equation: Equation, i: int, origin: Any, offset: Any) -> Any:
    """Entry i of the roots' eigenvectors, up to a factor."""
    return equation.exact[i] * (offset / (difference(equation.poles[i], origin) - offset))
