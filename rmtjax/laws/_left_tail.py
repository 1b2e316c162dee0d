"""The left tail of the largest root, from functions q_k made orthonormal on (0, t).

For complex data the cdf is the product of the ratios h_k(t) / h_k of the monic squared norms.
For real data it is de Bruijn's Pfaffian. In the basis q_0 / sqrt(sigma), (sqrt(sigma) q_k)' its
matrix is tridiagonal plus sign(k - j) b_j b_k, with b_k = sqrt(sigma) q_k at t. So the Pfaffians
of growing size, each over its value for the whole range, obey

    X_k = c_k b_k X_(k-1) + (off_(k-1)(t) / off_(k-1)) X_(k-2),     X_(-2) = 1,

with alternating signs. That solution is the minimal one, and is found backwards.
"""

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import constant, fold, matmul, namespace, put
from rmtjax.laws._quadrature import gauss_legendre
from rmtjax.laws._weights import Weight, exponent_of, power_of_two

# The backward recurrence starts this far past the size. It asks that the binomial average of
# these terms vanish, which singles out the alternating solution however slowly the two part.
RUN_UP = 36


def left_logit(
    weight: Weight, size: Array, y: Array, room: Array, beta: int, capacity: int
) -> Array:
    """log(cdf / sf) at the place (y, room), for a cdf below about 0.9 and size <= capacity."""
    xp, extra = namespace(y), RUN_UP if beta == 1 else 0
    log_mass, offs, ends = _orthonormalise(weight, size + extra, y, room, capacity + extra)
    k = xp.arange(len(offs), dtype=y.dtype)
    full_offs = weight.off(k)
    shrinkage = offs / full_offs
    # Functions that die out before t are unchanged. Leave out their rounding, which would be
    # counted size^2 times.
    cut = ends**2 > np.finfo(y.dtype).eps / 100
    log_shrinkage = xp.log(xp.where((k < size - 1) & xp.roll(cut, -1), shrinkage, 1))
    logcdf = xp.where(cut[0], size * log_mass, 0) + xp.sum(2 * (size - 1 - k) * log_shrinkage)
    if beta == 1:
        rises, c = weight.raising(k) * full_offs, xp.full_like(k, weight.first_integral() / 2)
        c = fold(lambda j, c: put(c, j + 1, 1 / (rises[j] * c[j])), len(c) - 1, c)
        logcdf = logcdf / 2 + _log_pfaffian(c * ends, shrinkage, size) - xp.sum(log_shrinkage)
    return logcdf - xp.log(-xp.expm1(logcdf))


def _orthonormalise(
    weight: Weight, count: Array, y: Array, room: Array, capacity: int
) -> tuple[Array, Array, Array]:
    """Stieltjes's procedure: the log mass of phi_0^2, then off_k(t) and b_k for k < count."""
    xp, (low, high, margin) = namespace(y), weight.bulk(count)
    # Far below the weight's mode it is nearly exponential, and the functions are Laguerre's.
    slope = weight.decay(0 * count, y, room)
    steep = (2 * count + 10 * xp.cbrt(count) + 16) / slope
    steep = xp.where(y < weight.bulk(0 * count)[0], steep, xp.inf)
    reach = xp.minimum(xp.maximum(y - low, high - low) + margin, steep)
    window = xp.minimum(y, constant(reach))
    # The first node is t itself, and has no weight.
    nodes, weights = gauss_legendre(9 * capacity // 4 + 64, y.dtype)
    nodes, weights = np.insert(nodes, 0, 0), np.insert(weights, 0, 0)
    x, root_sigma, log_phi = weight.at(y - window * nodes, room + window * nodes)
    unit = root_sigma[0] ** 2  # keeps squares in range however small t is
    z, weights = (x - x[0]) / unit, 2 * weights * window * (root_sigma / unit)
    peak = constant(xp.max(log_phi))
    log_phi -= peak
    mass = xp.sum(weights * xp.exp(2 * log_phi))
    exponent = constant(xp.floor(log_phi / np.log(2).item()))
    first = xp.exp(log_phi - exponent * np.log(2).item()) / xp.sqrt(mass)

    def step(k: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        previous, current, exponent, off, offs, ends = state
        scale = power_of_two(exponent, y.dtype)
        q = current * scale
        new = (z - matmul(weights * z, q**2)) * current - off * previous
        off = xp.sqrt(matmul(weights, (new * scale) ** 2))
        new *= 1 / off
        shift = exponent_of(current, new)
        scale = power_of_two(-shift, y.dtype)
        stored = put(offs, k, off), put(ends, k, q[0])
        return current * scale, new * scale, exponent + shift, off, *stored

    offs, ends = xp.ones((2, capacity), y.dtype)
    start = 0 * first, first, exponent.astype(f"int{np.finfo(y.dtype).bits}"), 0 * mass, offs, ends
    *_, offs, ends = fold(step, count.astype(np.int32), start)
    return xp.log(mass) + 2 * peak + xp.log(unit), offs * unit, ends


def _log_pfaffian(growth: Array, shrinkage: Array, size: Array) -> Array:
    """log |X_(size-2)|, as the sum of the logs of ratio_k = -X_k / X_(k-1)."""
    xp, last = namespace(size), (size + RUN_UP - 2).astype(np.int32)

    def step(j: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        # `pull` is the weight that the average puts on X_(k-1), relative to that on X_k.
        ratio, pull, total = state
        k, taken = last - j, j.astype(size.dtype)
        denominator = growth[k] + ratio + pull
        ratio = xp.where(k > 0, shrinkage[k - 1], 1) / denominator
        pull *= xp.maximum(RUN_UP - 1 - taken, 0) / (taken + 2) / denominator
        return ratio, pull, total + xp.where(k < size, xp.log(ratio), 0)

    return fold(step, last + 1, (0 * size, 0 * size + RUN_UP, 0 * size))[2]
