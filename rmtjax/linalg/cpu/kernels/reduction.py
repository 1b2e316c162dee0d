"""Householder's reduction of Hermitian matrices to real tridiagonal form.

A cell holds one entry of each matrix in hand: a register of them, or just one. A run is as many
consecutive cells as fill a register. So one source serves a matrix in each lane, and one matrix
along the lanes.

The lower triangle is packed by rows, `starts[i]` apart from its beginning, with whole square
blocks on the diagonal, so that no run is cut short.
"""

import math
from typing import Any

from rmtjax.linalg.cpu.simd.arithmetic import (
    abs2,
    conj,
    copysign,
    folded,
    larger,
    leading,
    magnitude,
    power_of_two,
    real,
    sqrt,
    where,
)
from rmtjax.linalg.cpu.simd.pointers import filled, max_exponent, prefetch, runs, size_of, width
from rmtjax.linalg.cpu.simd.system import CACHE_LINE, inlined, stage
from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT

PREFETCH_BYTES = 2**17
# Matrices are scaled to this. A step forms cubes, which must hold entries far below the largest.
TOP = 2.0**20


@inlined
def reflector(norm2: Any, alpha: Any, needed: bool) -> tuple[Any, Any]:
    """beta and tau for a vector x with this squared norm, and `alpha` as its last entry.

    For u = x less beta in that entry, (I - tau u u*)* x is beta there and zero elsewhere.
    """
    beta = -copysign(sqrt(norm2), real(alpha))
    turns = norm2 > (2.0 ** (4 - max_exponent(alpha) / 2) if needed else math.inf)
    return where(turns, beta, real(alpha)), where(turns, 1 / (beta * conj(beta - alpha)), 0)


@inlined
def block_size(cells: Any) -> int:
    return max(2, width(runs(cells)) // width(cells))


@inlined
def lay_out(starts: Any, p: int, block: int) -> int:
    """Fill in where each row starts, and return the number of cells."""
    starts[0] = 0
    for i in range(p):
        starts[i + 1] = starts[i] + ((i + block) & -block)
    return starts[p]


@stage
def load(source: Any, p: int, a: Any, starts: Any, top: float) -> Any:
    """Pack the Hermitian part, scaled to about `top`, and return the unit: NaN for a bad member."""
    size = skew = poison = real(filled(a, 0))
    for i in range(p):
        row, given = a + starts[i], source + i * p
        for j in range(i, p):  # the upper triangle waits in the lower, so that reads are in order
            a[starts[j] + i] = conj(given[j])
        for j in range(i + 1):
            difference = given[j] - row[j]
            row[j] = mean = row[j] + difference * 0.5
            size, skew = larger(magnitude(mean), size), larger(magnitude(difference), skew)
            poison += real(difference * filled(a, 0))  # NaN, unless both parts are finite
    sound = skew + poison <= ASYMMETRY_LIMIT * size
    unit, block = power_of_two(size), block_size(a)
    scale = 1 / unit
    for i in range(p):
        row = a + starts[i]
        for j in range(i + 1):
            row[j] = where(sound, row[j] * scale * top, 0)
        for j in range(i + 1, (i + block) & -block):
            row[j] = 0
        for j in range(i & -block, i):
            a[starts[j] + i] = conj(row[j])
    return where(sound, unit, math.nan)


@stage
def tridiagonalize(
    a: Any, starts: Any, p: int, work: Any, d: Any, e: Any, taus: Any, ahead: int
) -> None:
    """Clear the rows from the last up. Row k is left holding u, of the reflector I - tau u u*.

    `a` is scaled to `TOP`, and the diagonals `d` and `e` come out scaled to 1.
    Each step's update, A - v w* - w v*, waits for the next step's product with u: then the matrix
    is read and written once a step. `work` has room for four rows, and for a block after each.
    Meanwhile the next matrices, at the address `ahead`, are fetched if the cache has room.
    """
    block, run = block_size(a), width(runs(a)) // width(a)
    length = (p + 2 * block - 1) & -block
    for j in range(4 * length // run):
        runs(work)[j] = 0
    u, v, w, y = work, work + length, work + 2 * length, work + 3 * length
    is_real = size_of(a) == size_of(d)
    stride = 4 * size_of(a) if p * p * size_of(a) <= PREFETCH_BYTES else 0
    for k in range(p - 1, 0, -1):
        row, count = a + starts[k], (k + run - 1) // run
        vk, wk, squares = conj(v[k]), conj(w[k]), real(filled(runs(a), 0))
        d[k] = (real(row[k]) - 2 * real(v[k] * wk)) * (1 / TOP)
        u[k] = u[k + 1] = 0
        for j in range(count):
            x = conj(runs(row)[j]) - vk * runs(w)[j] - wk * runs(v)[j]
            runs(u)[j] = x = leading(x, vk, k - j * run)
            squares += abs2(x)
        alpha = u[k - 1]
        beta, tau = reflector(folded(squares, vk), alpha, k > 1 or not is_real)
        u[k - 1], taus[k], e[k - 1] = alpha - beta, tau, beta * (1 / TOP)

        _update_and_multiply(a, starts, k, u, v, w, y, ahead, stride)
        ahead += (k + 1) // 2 * stride

        products = real(filled(runs(a), 0))
        for j in range(count):
            products += real(conj(runs(u)[j]) * runs(y)[j])
        half = 0.5 * real(conj(tau) * (tau * folded(products, vk)))
        w[k] = 0
        for j in range(count):
            runs(row)[j] = x = runs(u)[j]
            runs(w)[j] = leading(tau * runs(y)[j] - half * x, vk, k - j * run)
        u, v = v, u
    d[0], e[p - 1] = (real(a[0]) - 2 * real(v[0] * conj(w[0]))) * (1 / TOP), 0


@inlined
def _update_and_multiply(
    a: Any, starts: Any, k: int, u: Any, v: Any, w: Any, y: Any, ahead: int, stride: int
) -> None:
    """A -= v w* + w v*, then y = A u, on the first k rows, two at a time."""
    block, run = block_size(a), width(runs(a)) // width(a)
    us, vs, ws, ys = runs(u), runs(v), runs(w), runs(y)
    for pair in range((k + 1) >> 1):
        for line in range(0, 4 * size_of(a), CACHE_LINE):
            prefetch(ahead + pair * stride + line)
        i = 2 * pair
        upper, lower = runs(a + starts[i]), runs(a + starts[i + 1])
        u0, v0, w0, u1, v1, w1 = u[i], v[i], w[i], u[i + 1], v[i + 1], w[i + 1]
        sum0 = sum1 = filled(us, 0)
        before = (i & -block) // run
        for j in range(before, before + block // run):
            vj, wj, uj = conj(vs[j]), conj(ws[j]), us[j]
            x0, x1 = upper[j] - v0 * wj - w0 * vj, lower[j] - v1 * wj - w1 * vj
            upper[j], lower[j] = x0, x1
            sum0, sum1 = sum0 + x0 * uj, sum1 + x1 * uj
        for j in range(before):
            vj, wj, uj = conj(vs[j]), conj(ws[j]), us[j]
            x0, x1 = upper[j] - v0 * wj - w0 * vj, lower[j] - v1 * wj - w1 * vj
            upper[j], lower[j] = x0, x1
            sum0, sum1 = sum0 + x0 * uj, sum1 + x1 * uj
            ys[j] = ys[j] + conj(x0) * u0 + conj(x1) * u1
        y[i], y[i + 1] = folded(sum0, u0), folded(sum1, u0)
