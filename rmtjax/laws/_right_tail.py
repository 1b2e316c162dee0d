"""The right tail of the largest root, as a Fredholm determinant on (t, end).

For complex data the cdf is det(I - K), with K the sum of phi_k(x) phi_k(y) over k < size. For
real data it is the square root of the same, with the last term replaced by
phi_(size-1)(x) chi(y) (Adler, Forrester, Nagao and van Moerbeke 2000). The work is linear in the
size, for a fixed Gauss rule resolves the few oscillations that lie above t.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import constant, fold, matmul, namespace
from rmtjax.laws._quadrature import gauss_legendre, integrals_to_the_end
from rmtjax.laws._weights import HermiteWeight, Weight, exponent_of, power_of_two

NODES = 48
E_FOLDS = 36  # the window ends where the functions have fallen by this many


class Sums(NamedTuple):
    """After n steps. At each node the values are divided by phi_0 2^exponent."""

    previous: Array  # psi_n: see `_weights`
    current: Array  # phi_n
    products: Array  # the sum of phi_k times its value at the partner node, k < n
    projection: Array  # the sum of c_k phi_k, k < n, which chi takes from R / sqrt(sigma)
    exponent: Array
    off: Array  # off_(n-1)
    c: Array  # c_n, the integral of R phi_n / sqrt(sigma); R is the cdf of phi_0 / sqrt(sigma)


def first_sums(x: Array, c: Array = 1.0) -> Sums:
    zero, scalar = namespace(x).zeros_like(x), x.dtype.type(0)
    return Sums(zero, zero + 1, zero, zero, exponent_of(zero + 1, zero), scalar, scalar + c)


def next_sums(
    weight: Weight | HermiteWeight,
    x: Array,
    k: Array,
    sums: Sums,
    partner: Callable[[Array], Array] = lambda values: values,
) -> Sums:
    """Step k of the recurrence at the nodes x. By default each node is its own partner."""
    k, shift = k.astype(x.dtype), exponent_of(sums.previous, sums.current)
    scale = power_of_two(-shift, x.dtype)
    phi = sums.current * scale
    previous, current, off = weight.step(k, x, phi, sums.off * scale * sums.previous)
    return Sums(
        previous=previous,
        current=current,
        products=sums.products * scale * partner(scale) + phi * partner(phi),
        projection=sums.projection * scale + sums.c * phi,
        exponent=sums.exponent + shift,
        off=off,
        c=1 / (weight.raising(k) * off * sums.c),
    )


def right_logit(weight: Weight, size: Array, y: Array, room: Array, beta: int) -> Array:
    """log(cdf / sf) at the place (y, room), for a cdf above about 0.01."""
    xp, (_, edge, margin) = namespace(y), weight.bulk(size)
    steep = xp.where(y > edge, E_FOLDS / weight.decay(size, y, room), xp.inf)
    reach = xp.minimum(xp.maximum(edge - y, 0) + margin, steep)
    window = xp.minimum(room, constant(reach))
    nodes, weights = gauss_legendre(NODES, y.dtype)
    x, root_sigma, log_phi = weight.at(y + window * nodes, room - window * nodes)
    root_dx = xp.sqrt(2 * weights * root_sigma) * xp.sqrt(window)

    whole = weight.first_integral()
    steps = size.astype(np.int32) - (beta == 1)
    sums = fold(functools.partial(next_sums, weight, x), steps, first_sums(x, whole / 2))
    common = constant(xp.max(log_phi))  # may be so large as to absorb the rest
    log_scale = (
        (log_phi - common) + np.log(2).item() * sums.exponent.astype(y.dtype) + xp.log(root_dx)
    )
    # Once the functions are below rounding, sf is proportional to their power beta. So lift them
    # to that level, out of reach of underflow, and take the lift off the log.
    leading = abs(sums.current) if beta == 1 else xp.sqrt(sums.products)
    peak = constant(xp.max(log_scale + xp.log(leading)))
    floor = 1.2 * np.log(np.finfo(y.dtype).eps).item()
    level = xp.maximum(common, floor - peak)
    scale, lift = xp.exp(log_scale + level), level - common
    previous, last = scale * sums.previous, scale * sums.current

    gaps = x[:, None] - x
    crossed = sums.off * (last[:, None] * previous - previous[:, None] * last)
    apart = (abs(gaps) > np.finfo(y.dtype).eps * (abs(x) + sums.off)) & ~np.eye(NODES, dtype=bool)
    kernel = xp.where(apart, crossed / gaps, 0)  # Christoffel-Darboux
    diagonal = scale**2 * sums.products
    factor = xp.linalg.cholesky(xp.diag(1 - diagonal) - kernel)
    # Each pivot's distance from 1 is a sum of positive terms, so a tiny sf keeps its digits.
    logcdf = xp.sum(xp.log1p(-diagonal - xp.sum(xp.tril(factor, -1) ** 2, 1)))
    if beta == 1:
        above = matmul(integrals_to_the_end(NODES, y.dtype), xp.exp(log_phi)) * 2 * window
        chi = (root_dx * (1 - above / whole) / root_sigma - scale * sums.projection) / sums.c
        solved = _solve_lower(factor, xp.stack([last, chi], 1))
        logcdf = (logcdf + xp.log1p(-xp.sum(solved[:, 0] * solved[:, 1]))) / 2
    return logcdf - xp.log(-xp.expm1(logcdf)) + beta * lift


def _solve_lower(factor: Array, columns: Array) -> Array:
    if is_jax(factor):
        return jax.scipy.linalg.solve_triangular(factor, columns, lower=True)
    return np.linalg.solve(factor, columns)
