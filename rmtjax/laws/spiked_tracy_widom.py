"""The largest eigenvalue near the phase transition, from tools/spiked_tracy_widom_tables.py.

The table holds the probit of the cdf over rho^1.5, on an even grid of mu and v, where

    x = mu^-2 - 9 mu^2,     rho = sqrt(mu^-2 + 4),     w = rho (3 / v - 6).

So it reaches infinite x at mu = 0, and infinite w at v = 0. Its other two sides lie where the cdf
is below 1e-30, and beyond them the probit follows its leading term.
"""

import functools
from importlib import resources
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.laws._law import LogitLaw
from rmtjax.laws._parameters import one_of

LAST_MU = 1.25
LEAST_W = -10_000
STENCIL = 10  # grid points on each axis of an interpolation


class SpikedTracyWidom(LogitLaw):
    """The limit law of the standardised largest eigenvalue, with a spike near the transition.

    The centre and scale are `LargestWishartRoot`'s, and for a spike of 1 + theta sqrt(p / dof)
    over unit noise

        w = (dof^(-1/2) + p^(-1/2))^(-2/3) (1 - theta) / sqrt(theta).

    So `w` is 0 at the transition. As it grows the spike sinks, and the law becomes `TracyWidom`.
    As it falls the spike emerges, and the law becomes Gaussian with mean w^2 and variance
    4 |w| / beta. `beta` is 1 for real and 2 for complex data. Baik, Ben Arous and Péché (2005);
    Bloemendal and Virág (2013).

    >>> print(f"{SpikedTracyWidom(0, beta=2).cdf(1):.6f} {rj.TracyWidom(1).cdf(1) ** 2:.6f}")
    0.905202 0.905202
    """

    _leaves: ClassVar = {"w": 0}
    _static = ("beta",)
    w: Array

    def __init__(self, w: ArrayLike, beta: int = 1) -> None:
        self.beta = one_of(beta, "beta", (1, 2))
        self._store(w=w)

    def _requirements(self) -> dict[str, Array]:
        return {f"w must be at least {LEAST_W}; further out, use SampleSpike": self.w >= LEAST_W}

    def _support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def _typical(self) -> Array:
        return jnp.minimum(self.w, 0) ** 2 - 1

    def _logit(self, x: Array) -> Array:
        largest = float(jnp.finfo(x.dtype).max) ** 0.25  # keeps derivatives finite
        x, w = jnp.clip(x, -largest, largest), jnp.clip(self.w, -largest, largest)
        near_x = jnp.maximum(x, LAST_MU**-2 - 9 * LAST_MU**2)
        square = (near_x + jnp.sqrt(near_x**2 + 36)) / 2
        rho = jnp.sqrt(square + 4)
        near_w = jnp.maximum(w, -3 * rho)
        table = _tables()[f"probit{self.beta}"].astype(x.dtype)
        probit = rho**1.5 * _interpolate(table, square**-0.5 / LAST_MU, 3 / (near_w / rho + 6))
        beyond = (x < near_x) | (w < near_w)
        far, near = (
            far_probit(*(jnp.where(beyond, part, -1) for part in point))
            for point in ((x, w), (near_x, near_w))
        )
        probit += self.beta**0.5 * (far - near)
        return log_ndtr(probit) - log_ndtr(-probit)


def far_probit(x: Array, w: Array) -> Array:
    """The probit at beta = 1, to leading order in either tail."""
    root = jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0)
    start, depth = jnp.minimum(w, root), jnp.minimum(x, 0)
    barrier = (start + root) * abs(start + root) * (2 * root - start) / 6
    logit = barrier + depth**3 / 24 - depth * jnp.minimum(w, 0) / 2
    return jnp.sign(logit) * jnp.sqrt(2 * abs(logit))


@functools.cache
def _tables() -> dict[str, np.ndarray]:
    with (resources.files(__package__) / "spiked_tracy_widom.npz").open("rb") as file:
        return dict(np.load(file))


def _interpolate(table: np.ndarray, down: Array, across: Array) -> Array:
    """The polynomial through the nearest entries, at places from 0 to 1 along each axis."""
    (rows, left), (columns, right) = map(_stencil, (down, across), table.shape)
    entries = jnp.asarray(table)[rows[..., :, None], columns[..., None, :]]
    return jnp.sum(left * jnp.sum(entries * right[..., None, :], -1), -1)


def _stencil(place: Array, size: int) -> tuple[Array, Array]:
    """The indices of the nearest grid points, and Lagrange's weights for them."""
    k, place = np.arange(STENCIL), (size - 1) * place[..., None]
    first = jnp.clip(place.astype(np.int32) - (STENCIL // 2 - 1), 0, size - STENCIL)
    weights = jnp.ones(STENCIL, place.dtype)
    for shift in range(1, STENCIL):
        other = np.roll(k, shift)
        weights *= (place - (first + other)) / (k - other).astype(place.dtype)
    return first + k, weights
