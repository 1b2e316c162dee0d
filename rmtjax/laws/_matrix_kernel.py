"""The 2 x 2 correlation kernel of a real ensemble, from the complex ensemble's functions phi_k.

With psi_k = phi_k / sqrt(sigma) and A_k = raising_k off_k / 2,

    (sqrt(sigma) phi_k)' = A_(k-1) psi_(k-1) - A_k psi_(k+1).

For even k, psi_k and that derivative are skew-orthonormal (Adler, Forrester, Nagao and van Moerbeke
2000), and the same identity gives their integrals against sign(x - y) / 2.
"""

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax.laws._right_tail import Sums, first_sums, next_sums
from rmtjax.laws._weights import HermiteWeight, Weight


def matrix_kernel(
    weight: Weight | HermiteWeight,
    size: int,
    points: Array,
    log_phi: Array,
    root_sigma: Array,
    below: Array,
) -> Array:
    """The kernel between `points[0]` and `points[1]`. `below` is psi_0's share of mass below each.

    Each function is held together with its integral, along a last axis.
    """

    def psi(sums: Sums) -> Array:
        log_scale = log_phi + np.log(2).item() * sums.exponent.astype(points.dtype)
        return sums.current * jnp.exp(log_scale) / root_sigma

    def rise(k: Array) -> Array:
        k = k.astype(points.dtype)
        return weight.raising(k) * weight.off(k) / 2

    def add_pair(state: tuple[Array, ...], k: Array) -> tuple[tuple[Array, ...], None]:
        sums, behind, integral, mass, total, weighted = state
        following = next_sums(weight, points, k, sums)
        here, ahead = psi(sums), psi(following)
        even = jnp.stack([here, integral], -1)
        odd = jnp.stack([behind - rise(k) * ahead, root_sigma**2 * here], -1)
        return (
            next_sums(weight, points, k + 1, following),
            rise(k + 1) * ahead,
            (rise(k) * integral - root_sigma**2 * ahead) / rise(k + 1),
            mass * rise(k) / rise(k + 1),
            total + _wedge(even, odd),
            weighted + mass * odd,
        ), None

    mass, zero = jnp.asarray(weight.first_integral(), points.dtype), jnp.zeros_like(points)
    pair = jnp.stack([zero, zero], -1)
    start = first_sums(points), zero, mass * (below - 0.5), mass, _wedge(pair, pair), pair
    sums, _, integral, mass, total, weighted = jax.lax.scan(
        add_pair, start, np.arange(0, size - 1, 2)
    )[0]
    if size % 2:  # the last function is paired with a point at infinity
        at_infinity = jnp.stack([zero, zero + 1], -1)
        total += _wedge(jnp.stack([psi(sums), integral], -1), (at_infinity - weighted) / mass)
    total = total.at[..., 1, 1].add(jnp.sign(points[1] - points[0]) / 2)
    return jnp.stack([total[..., 1], -total[..., 0]], -1)


def _wedge(f: Array, g: Array) -> Array:
    """f(x) g(y)' - g(x) f(y)'."""
    return f[0, ..., None] * g[1, ..., None, :] - g[0, ..., None] * f[1, ..., None, :]
