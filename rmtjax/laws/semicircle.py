"""Wigner's semicircle law."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.laws._bulk import bulk_logit
from rmtjax.laws._law import Law
from rmtjax.laws._parameters import positive


class Semicircle(Law):
    """The limit law of the eigenvalues of a symmetric p x p matrix with entries of variance
    `variance` / p. Its density is sqrt(4 variance - x^2) / (2 pi variance). Wigner (1958).

    >>> print(f"{Semicircle().cdf(1):.4f}")
    0.8045
    """

    _leaves: ClassVar = {"variance": 0}
    variance: Array

    def __init__(self, variance: ArrayLike = 1.0) -> None:
        self._store(variance=variance)

    def _requirements(self) -> dict[str, Array]:
        return {"variance must be positive and finite": positive(self.variance)}

    def _support(self) -> tuple[Array, Array]:
        return -2 * jnp.sqrt(self.variance), 2 * jnp.sqrt(self.variance)

    def _typical(self) -> Array:
        return 0.0

    def _moments(self) -> tuple[Array, Array]:
        return 0.0, self.variance

    def _log_density(self, x: Array) -> Array:
        low, high = self._support()
        return jnp.log(jnp.sqrt(high - x) * jnp.sqrt(x - low) / (2 * np.pi * self.variance))

    def _logit(self, x: Array) -> Array:
        low, high = self._support()
        return bulk_logit(x - low, high - x, [1], [0])
