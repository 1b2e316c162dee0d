"""Householder's reduction of Hermitian matrices to real tridiagonal form.

A cell holds one entry of each matrix in hand: a register of them, or just one. A run is as many
consecutive cells as fill a register. So one source serves a matrix in each lane, and one matrix
along the lanes.

The lower triangle is packed by rows, `starts[i]` apart from its beginning, with whole square
blocks on the diagonal, so that no run is cut short.
"""

import math
from typing import Any

from rmtjax.linalg.cpu.kernels.team import TASK, claim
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
from rmtjax.linalg.cpu.simd.pointers import (
    address_of,
    filled,
    max_exponent,
    prefetch,
    runs,
    size_of,
    width,
)
from rmtjax.linalg.cpu.simd.system import CACHE_LINE, inlined, stage
from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT

PREFETCH_BYTES = 2**17
BAND_BYTES, MOST_BANDS = 2**18, 8  # a pass over one matrix is cut into these, for a team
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
    u, v, w, y = _cleared(work, p)
    stride = 4 * size_of(a) if p * p * size_of(a) <= PREFETCH_BYTES else 0
    for k in range(p - 1, 0, -1):
        _start_step(a + starts[k], k, u, v, w, d, e, taus)
        _update_and_multiply(a, starts, 0, (k + 1) >> 1, u, v, w, y, ahead, stride)
        ahead += (k + 1) // 2 * stride
        _end_step(a + starts[k], k, u, w, y, taus[k])
        u, v = v, u
    d[0], e[p - 1] = _diagonal(a, 0, v, w), 0


@stage
def tridiagonalize_in_team(
    team: Any, a: Any, starts: Any, p: int, work: Any, d: Any, e: Any, taus: Any
) -> None:
    """The same for one matrix, whose passes are cut into bands of equal area while it is large.

    Each band has its own row of `work` for its term of the product, the first being the fourth.
    """
    length, top = _row_length(work, p), p - 1
    w, y = work + 2 * length, work + 3 * length
    while top >= 0:
        bands = _bands(top, a)
        bottom = top if bands > 1 else 0  # one thread takes all the steps that have one band
        while claim(team, 1):
            if top == p - 1:
                _cleared(work, p)
            for k in range(top, bottom - 1, -1):
                u, v = work + k % 2 * length, work + (k + 1) % 2 * length
                if k < p - 1:
                    for band in range(1, _bands(k + 1, a)):
                        for j in range(k // width(runs(a)) + 1):
                            runs(y)[j] += runs(y + band * length)[j]
                    _end_step(a + starts[k + 1], k + 1, v, w, y, taus[k + 1])
                if k == 0:
                    d[0], e[p - 1] = _diagonal(a, 0, v, w), 0
                else:
                    _start_step(a + starts[k], k, u, v, w, d, e, taus)
                    if bands == 1:
                        _pass_over_band(a, starts, k, 0, 1, work, length)
        while claim(team, bands if bands > 1 else 0):
            _pass_over_band(a, starts, top, team[TASK], bands, work, length)
        top = bottom - 1


@inlined
def _bands(k: int, a: Any) -> int:
    """One, or an even number."""
    return max(1, min(k * k // 2 * size_of(a) // BAND_BYTES, MOST_BANDS) & -2)


@stage
def _pass_over_band(
    a: Any, starts: Any, k: int, band: int, bands: int, work: Any, length: int
) -> None:
    pairs, y = (k + 1) >> 1, work + (3 + band) * length
    first, stop = int(pairs * (band / bands) ** 0.5), int(pairs * ((band + 1) / bands) ** 0.5)
    for j in range(k // width(runs(a)) + 1 if bands > 1 else 0):
        runs(y)[j] = 0
    u, v = work + k % 2 * length, work + (k + 1) % 2 * length
    _update_and_multiply(a, starts, first, stop, u, v, work + 2 * length, y, address_of(a), 0)


@inlined
def _row_length(work: Any, p: int) -> int:
    return (p + 2 * block_size(work) - 1) & -block_size(work)


@inlined
def _cleared(work: Any, p: int) -> tuple[Any, Any, Any, Any]:
    length = _row_length(work, p)
    for j in range(4 * length * width(work) // width(runs(work))):
        runs(work)[j] = 0
    return work, work + length, work + 2 * length, work + 3 * length


@inlined
def _diagonal(row: Any, k: int, v: Any, w: Any) -> Any:
    return (real(row[k]) - 2 * real(v[k] * conj(w[k]))) * (1 / TOP)


@inlined
def _start_step(row: Any, k: int, u: Any, v: Any, w: Any, d: Any, e: Any, taus: Any) -> None:
    """Make row k's reflector."""
    run, is_real = width(runs(row)) // width(row), size_of(row) == size_of(d)
    vk, wk, squares = conj(v[k]), conj(w[k]), real(filled(runs(row), 0))
    d[k] = _diagonal(row, k, v, w)
    u[k] = u[k + 1] = 0
    for j in range((k + run - 1) // run):
        x = conj(runs(row)[j]) - vk * runs(w)[j] - wk * runs(v)[j]
        runs(u)[j] = x = leading(x, vk, k - j * run)
        squares += abs2(x)
    alpha = u[k - 1]
    beta, tau = reflector(folded(squares, vk), alpha, k > 1 or not is_real)
    u[k - 1], taus[k], e[k - 1] = alpha - beta, tau, beta * (1 / TOP)


@inlined
def _end_step(row: Any, k: int, u: Any, w: Any, y: Any, tau: Any) -> None:
    """Make w from y = A u, and keep u in the row."""
    run, products = width(runs(row)) // width(row), real(filled(runs(row), 0))
    count = (k + run - 1) // run
    for j in range(count):
        products += real(conj(runs(u)[j]) * runs(y)[j])
    half = 0.5 * real(conj(tau) * (tau * folded(products, tau)))
    w[k] = 0
    for j in range(count):
        runs(row)[j] = x = runs(u)[j]
        runs(w)[j] = leading(tau * runs(y)[j] - half * x, tau, k - j * run)


@inlined
def _update_and_multiply(
    a: Any,
    starts: Any,
    first: int,
    stop: int,
    u: Any,
    v: Any,
    w: Any,
    y: Any,
    ahead: int,
    stride: int,
) -> None:
    """A -= v w* + w v*, then y = A u, on the pairs of rows from `first` to `stop`."""
    block, run = block_size(a), width(runs(a)) // width(a)
    us, vs, ws, ys = runs(u), runs(v), runs(w), runs(y)
    for pair in range(first, stop):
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
