"""The Gaussian law of a sample eigenvalue above the phase transition."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax.laws._law import Law
from rmtjax.laws._parameters import one_of, positive
from rmtjax.laws._special import normal_logit


class SampleSpike(Law):
    """The sample eigenvalue of a lone population eigenvalue `spike` in noise of `variance`.

    With ell = spike / variance above 1 + sqrt(gamma), gamma = p / dof, it is asymptotically
    normal (Baik, Ben Arous and Péché 2005; Paul 2007):

        mean = spike (1 + gamma / (ell - 1)),
        var = 2 spike^2 (1 - gamma / (ell - 1)^2) / (beta dof).

    >>> print(f"{SampleSpike(4, dof=400, p=100).mean():.3f}")
    4.333
    """

    _leaves: ClassVar = {"spike": 0, "dof": 0, "p": 0, "variance": 0}
    _static = ("beta",)
    spike: Array
    dof: Array
    p: Array
    variance: Array

    def __init__(
        self,
        spike: ArrayLike,
        dof: ArrayLike,
        p: ArrayLike,
        variance: ArrayLike = 1.0,
        beta: int = 1,
    ) -> None:
        self.beta = one_of(beta, "beta", (1, 2))
        self._store(spike=spike, dof=dof, p=p, variance=variance)

    def _requirements(self) -> dict[str, Array]:
        threshold = self.variance * (1 + (self.p / self.dof) ** 0.5)
        return {
            "dof, p and variance must be positive and finite": positive(self.dof)
            & positive(self.p)
            & positive(self.variance),
            "spike must exceed variance (1 + sqrt(p / dof)), or its eigenvalue stays at the "
            "noise's edge": positive(self.spike - threshold),
        }

    def _support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def _location_and_scale(self) -> tuple[Array, Array]:
        gamma, excess = self.p / self.dof, self.spike / self.variance - 1
        scale = self.spike * jnp.sqrt(2 * (1 - gamma / excess**2) / (self.beta * self.dof))
        return self.spike * (1 + gamma / excess), scale

    def _typical(self) -> Array:
        return self._location_and_scale()[0]

    def _moments(self) -> tuple[Array, Array]:
        location, scale = self._location_and_scale()
        return location, scale**2

    def _log_density(self, x: Array) -> Array:
        location, scale = self._location_and_scale()
        return stats.norm.logpdf((x - location) / scale) - jnp.log(scale)

    def _logit(self, x: Array) -> Array:
        location, scale = self._location_and_scale()
        return normal_logit((x - location) / scale)
