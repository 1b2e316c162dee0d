"""The right tail of the largest root, as a Fredholm determinant on (t, end).

For complex data the cdf is det(I - K), with K the sum of phi_k(x) phi_k(y) over k < size. For
real data it is the square root of the same, with the last term replaced by
phi_(size-1)(x) chi(y) (Adler, Forrester, Nagao and van Moerbeke 2000). The work is linear in the
size, for a fixed Gauss rule resolves the few oscillations that lie above t.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._arrays import Array, matmul
from rmtjax.laws._quadrature import gauss_legendre, integrals_to_the_end
from rmtjax.laws._weights import HermiteWeight, Weight, exponent_of, power_of_two

NODES = 48
E_FOLDS = 36  # the window ends where the functions have fallen by this many


class Sums(NamedTuple):
    """After n steps. At each node the values are divided by phi_0 2^exponent."""

    previous: Array  # phi_(n-1)
    current: Array  # phi_n
    products: Array  # the sum of phi_k times its value at the partner node, k < n
    projection: Array  # the sum of c_k phi_k, k < n, which chi takes from R / sqrt(sigma)
    exponent: Array
    off: Array  # off_(n-1)
    c: Array  # c_n, the integral of R phi_n / sqrt(sigma); R is the cdf of phi_0 / sqrt(sigma)


def kernel_sums(
    weight: Weight | HermiteWeight,
    x: Array,
    steps: Array,
    c: Array = 1.0,
    partner: Callable[[Array], Array] = lambda values: values,
) -> Sums:
    """Run the recurrence at the nodes x. By default each node is its own partner."""

    def step(k: Array, sums: Sums) -> Sums:
        shift = exponent_of(sums.previous, sums.current)
        scale = power_of_two(-shift, x.dtype)
        phi = sums.current * scale
        diagonal, off = weight.recurrence(k.astype(x.dtype))
        return Sums(
            previous=phi,
            current=((x - diagonal) * phi - sums.off * scale * sums.previous) / off,
            products=sums.products * scale * partner(scale) + phi * partner(phi),
            projection=sums.projection * scale + sums.c * phi,
            exponent=sums.exponent + shift,
            off=off,
            c=1 / (weight.raising(k.astype(x.dtype)) * off * sums.c),
        )

    zero, scalar = jnp.zeros_like(x), jnp.zeros((), x.dtype)
    start = Sums(zero, zero + 1, zero, zero, exponent_of(zero + 1, zero), scalar, scalar + c)
    return jax.lax.fori_loop(0, steps, step, start)


def right_logit(weight: Weight, size: Array, y: Array, room: Array, beta: int) -> Array:
    """log(cdf / sf) at the place (y, room), for a cdf above about 0.01."""
    _, edge, margin = weight.bulk(size)
    steep = jnp.where(y > edge, E_FOLDS / weight.decay(size, y, room), jnp.inf)
    reach = jnp.minimum(jnp.maximum(edge - y, 0) + margin, steep)
    window = jnp.minimum(room, jax.lax.stop_gradient(reach))
    nodes, weights = gauss_legendre(NODES, y.dtype)
    x, root_sigma, log_phi = weight.at(y + window * nodes, room - window * nodes)
    root_dx = jnp.sqrt(2 * weights * root_sigma) * jnp.sqrt(window)

    whole = weight.first_integral()
    sums = kernel_sums(weight, x, size.astype(np.int32) - (beta == 1), whole / 2)
    common = jax.lax.stop_gradient(jnp.max(log_phi))  # may be so large as to absorb the rest
    log_scale = (
        (log_phi - common) + np.log(2).item() * sums.exponent.astype(y.dtype) + jnp.log(root_dx)
    )
    # Once the functions are below rounding, sf is proportional to their power beta. So lift them
    # to that level, out of reach of underflow, and take the lift off the log.
    leading = jnp.abs(sums.current if beta == 1 else sums.previous)
    peak = jax.lax.stop_gradient(jnp.max(log_scale + jnp.log(leading)))
    floor = 1.2 * np.log(jnp.finfo(y.dtype).eps).item()
    level = jnp.maximum(common, floor - peak)
    scale, lift = jnp.exp(log_scale + level), level - common
    previous, last = scale * sums.previous, scale * sums.current

    gaps = x[:, None] - x
    crossed = sums.off * (last[:, None] * previous - previous[:, None] * last)
    apart = (jnp.abs(gaps) > jnp.finfo(y.dtype).eps * (jnp.abs(x) + sums.off)) & ~np.eye(
        NODES, dtype=bool
    )
    kernel = jnp.where(apart, crossed / gaps, 0)  # Christoffel-Darboux
    diagonal = scale**2 * sums.products
    factor = jax.lax.linalg.cholesky(jnp.diag(1 - diagonal) - kernel, symmetrize_input=False)
    # Each pivot's distance from 1 is a sum of positive terms, so a tiny sf keeps its digits.
    logcdf = jnp.sum(jnp.log1p(-diagonal - jnp.sum(jnp.tril(factor, -1) ** 2, 1)))
    if beta == 1:
        above = matmul(integrals_to_the_end(NODES, y.dtype), jnp.exp(log_phi)) * 2 * window
        chi = (root_dx * (1 - above / whole) / root_sigma - scale * sums.projection) / sums.c
        solved = jax.scipy.linalg.solve_triangular(factor, jnp.stack([last, chi], 1), lower=True)
        logcdf = (logcdf + jnp.log1p(-jnp.sum(solved[:, 0] * solved[:, 1]))) / 2
    return logcdf - jnp.log(-jnp.expm1(logcdf)) + beta * lift
