"""The Marchenko-Pastur law."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.laws._bulk import Bulk, bulk_logit
from rmtjax.laws._parameters import positive


class MarchenkoPastur(Bulk):
    """The limit law of the p eigenvalues of a white sample covariance, with gamma = p / dof.

    Between the edges a, b = variance (1 -+ sqrt(gamma))^2 the density is

        sqrt((b - x) (x - a)) / (2 pi gamma variance x).

    For gamma > 1 an atom at zero holds the other 1 - 1 / gamma: `pdf` leaves it out, and every
    other method counts it. Marchenko and Pastur (1967).

    >>> law = MarchenkoPastur(4)
    >>> print(*law.support(), law.cdf(0).round(12))
    1.0 9.0 0.75
    """

    _leaves: ClassVar = {"gamma": 0, "variance": 0}
    gamma: Array
    variance: Array

    def __init__(self, gamma: ArrayLike, variance: ArrayLike = 1.0) -> None:
        self._store(gamma=gamma, variance=variance)

    def _requirements(self) -> dict[str, Array]:
        return {
            "gamma must be positive and finite": positive(self.gamma),
            "variance must be positive and finite": positive(self.variance),
        }

    def _support(self) -> tuple[Array, Array]:
        root = 1 + jnp.sqrt(self.gamma)
        return self.variance * ((1 - self.gamma) / root) ** 2, self.variance * root**2

    def _continuous_mass(self) -> Array:
        return jnp.where(self.gamma > 1, 1 / self.gamma, 1)

    def _moments(self) -> tuple[Array, Array]:
        return self.variance, self.gamma * self.variance**2

    def _log_density(self, x: Array) -> Array:
        low, high = self._support()
        height = jnp.sqrt(high - x) / self.variance * jnp.sqrt(x - low) / x
        return jnp.log(height / (2 * np.pi * self.gamma))

    def _logit(self, x: Array) -> Array:
        low, high = self._support()
        r = jnp.sqrt(jnp.where(self.gamma > 1, 1 / self.gamma, self.gamma))
        return bulk_logit(x - low, high - x, [1], [r])
