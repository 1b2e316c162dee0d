"""Wachter's law."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.laws._bulk import Bulk, bulk_logit
from rmtjax.laws._parameters import positive


class Wachter(Bulk):
    """The limit law of the p eigenvalues of inv(A + B) A, for independent white Wisharts.

    `gamma1` is p over the degrees of freedom of A, and `gamma2` the same for B. With
    f = gamma2 / (gamma1 + gamma2) and s = gamma1 f, the density is

        sqrt((b - x) (x - a)) / (2 pi s x (1 - x)),   a, b = (sqrt(f (1 - s)) -+ sqrt(s (1 - f)))^2.

    For gamma1 > 1 an atom at zero holds the other 1 - 1 / gamma1. Wachter (1980).

    >>> print(f"{Wachter(1, 120 / 379).support()[1]:.2f}")  # top r^2: 120 and 120 columns, 500 rows
    0.73
    """

    _leaves: ClassVar = {"gamma1": 0, "gamma2": 0}
    gamma1: Array
    gamma2: Array

    def __init__(self, gamma1: ArrayLike, gamma2: ArrayLike) -> None:
        self._store(gamma1=gamma1, gamma2=gamma2)

    def _requirements(self) -> dict[str, Array]:
        return {
            "gamma1 must be positive and finite": positive(self.gamma1),
            "gamma2 must be positive and at most 1 (or B is singular)": (self.gamma2 > 0)
            & (self.gamma2 <= 1),
        }

    def _shares(self) -> tuple[Array, Array, Array]:
        """f, 1 - f and s."""
        total = self.gamma1 + self.gamma2
        return self.gamma2 / total, self.gamma1 / total, self.gamma1 * self.gamma2 / total

    def _support(self) -> tuple[Array, Array]:
        f, rest, s = self._shares()
        root = jnp.sqrt(f * (1 - s)) + jnp.sqrt(s * rest)
        return (f * (1 - self.gamma1) / root) ** 2, jnp.where(self.gamma2 < 1, root**2, 1)

    def _continuous_mass(self) -> Array:
        return jnp.where(self.gamma1 > 1, 1 / self.gamma1, 1)

    def _moments(self) -> tuple[Array, Array]:
        f, rest, s = self._shares()
        return f, f * rest * s

    def _log_density(self, x: Array) -> Array:
        low, high = self._support()
        height = jnp.sqrt(high - x) / (1 - x) * jnp.sqrt(x - low) / x
        return jnp.log(height / (2 * np.pi * self._shares()[2]))

    def _logit(self, x: Array) -> Array:
        # 1 / (x (1 - x)) = 1 / x + 1 / (1 - x): a pole beyond each edge.
        (low, high), (f, rest, s) = self._support(), self._shares()
        pair = f * (1 - s), s * rest
        lesser, greater = (jnp.where(self.gamma1 > 1, *order) for order in (pair, pair[::-1]))
        poles = jnp.sqrt(lesser / greater), -jnp.sqrt(f * s / (rest * (1 - s)))
        return bulk_logit(x - low, high - x, [lesser, f * s], poles)
