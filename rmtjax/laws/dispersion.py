"""The law of the spread of white Wishart eigenvalues: the null law of John's sphericity test."""

from typing import ClassVar

import jax.numpy as jnp

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.laws._law import LogitLaw
from rmtjax.laws._special import normal_logit, poisson_exponent


class Dispersion(LogitLaw):
    """The variance of the m = min(dof, p) non-zero eigenvalues over their squared mean.

    It is independent of the trace, so its moments are ratios of Wishart moments, known exactly.
    The law is the beta law that ends at m - 1, as the statistic does, and has the same first
    three moments. Its tails come from Barndorff-Nielsen's r*, which holds at any size.
    """

    _leaves: ClassVar = {"dof": 0, "p": 0}
    _static = ("beta",)

    def __init__(self, dof: ArrayLike, p: ArrayLike, beta: int) -> None:
        self.dof, self.p, self.beta = dof, p, beta

    def _sizes(self) -> tuple[Array, Array, float]:
        return jnp.minimum(self.dof, self.p), jnp.maximum(self.dof, self.p), 2 / self.beta

    def _moments(self) -> tuple[Array, Array]:
        m, n, t = self._sizes()
        mean = (m - 1) * (m + t) / (n * m + t)
        factor = (n - 1) / (n + t / m) * (n + t) / (n + 2 * t / m) / (n * m + 3 * t)
        return mean, 2 * t * mean * factor

    def _room(self) -> Array:
        """From the mean to the upper end."""
        m, n, t = self._sizes()
        return (n - 1) * (m - 1) / (n + t / m)

    def _exponents(self) -> tuple[Array, Array]:
        m, n, t = self._sizes()
        k, variance = n * m, self._moments()[1]
        lean = n + m + 4 * (t - 1) - t * (5 * (n + m) + 2 * (t - 1)) / k
        third_over_second = 4 * t * lean / (1 + t / k) / (n + 4 * t / m) / (k + 5 * t)
        reach = self._room() ** 2 / variance
        total = 2 * (reach + 1) / (third_over_second * self._room() / variance + 2) - 2
        return total * ((total + 1) / (reach + total + 1)), total * (reach / (reach + total + 1))

    def _support(self) -> tuple[Array, Array]:
        a, b = self._exponents()
        return self._typical() - self._room() * a / b, self._sizes()[0] - 1

    def _typical(self) -> Array:
        return self._moments()[0]

    def _logit(self, x: Array) -> Array:
        (a, b), (low, high) = self._exponents(), self._support()
        unit = b / self._room()
        excess = unit * (x - self._typical())
        spread = jnp.sqrt(a * (b / (a + b)))
        at_mean = jnp.abs(excess) < spread * jnp.finfo(x.dtype).eps ** (1 / 3)  # r* is 0 / 0 there
        safe = jnp.where(at_mean, spread / 10, excess)
        exponent = poisson_exponent(a, unit * (x - low), safe)
        exponent += poisson_exponent(b, unit * (high - x), -safe)
        root = jnp.sign(safe) * jnp.sqrt(-2 * exponent)
        z = root + jnp.log(safe / spread / root) / root
        z = jnp.where(at_mean, (excess + (b - a) / (b + a) / 3) / spread, z)
        return normal_logit(z)
