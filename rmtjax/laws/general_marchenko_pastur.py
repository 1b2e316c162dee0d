"""The Marchenko-Pastur law for a population that is not white."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, is_jax
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax.laws._bulk import Bulk
from rmtjax.laws._parameters import positive
from rmtjax.laws._silverstein import Equation, bisect


class GeneralMarchenkoPastur(Bulk):
    """The limit law of the sample eigenvalues, for the population eigenvalues t and p / dof.

    `population`, shape `(..., p)`, is for example `eigvalsh` of a Toeplitz or block-diagonal
    covariance. The density is Im m / (pi gamma), where (Marchenko and Pastur 1967)

        x = -1 / m + gamma mean(t / (1 + t m)).

    For gamma > 1 an atom at zero holds 1 - 1 / gamma. The support may have gaps: see `edges`.

    >>> GeneralMarchenkoPastur(0.05, [1, 5]).edges().round(2)
    array([[0.68, 1.3 ],
           [3.58, 6.74]])
    """

    _leaves: ClassVar = {"gamma": 0, "population": 1}
    _block_sizes = (16, 256)
    gamma: Array
    population: Array

    def __init__(self, gamma: ArrayLike, population: ArrayLike) -> None:
        self._store(gamma=gamma, population=population)

    def edges(self) -> Array:
        """The intervals of the support, ascending: shape `(intervals, 2)`.

        For a stack or JAX input the shape is `(..., p, 2)`, with NaN after the last interval.
        """
        edges = boundary(_edges)(*self._with())
        return edges if is_jax(self) or self._shape else edges[~np.isnan(edges[:, 0])]

    def center_and_scale(self, dof: ArrayLike = None) -> tuple[Array, Array]:
        """With these the largest sample eigenvalue is nearly Tracy-Widom (El Karoui 2007).

        The centre is the upper edge x(u), and scale^3 = u^3 (1 + gamma mean(t^3 / (u - t)^3))
        / dof^2. By default `dof` is p / gamma. It needs many population eigenvalues near the top:
        a lone one follows `SampleSpike`.
        """
        if dof is None:
            dof = self.population.shape[-1] / self._with()[0].gamma
        return boundary(_center_and_scale)(*self._with(dof=dof))

    def _requirements(self) -> dict[str, Array]:
        return {
            "gamma must be positive and finite": positive(self.gamma),
            "population eigenvalues must be positive and finite": positive(self.population).all(-1),
        }

    def _equation(self) -> tuple[Equation, Array]:
        """In units of the largest population eigenvalue, and that unit."""
        unit = jax.lax.stop_gradient(self.population.max(-1))
        t = jnp.broadcast_to(self.population, self._shape + self.population.shape[-1:])
        return Equation(jnp.asarray(self.gamma), t / unit[..., None]), unit

    def _support(self) -> tuple[Array, Array]:
        equation, unit = self._equation()
        low, high = unit * equation.edge_at(equation.outer_crossings())
        return jnp.where(self.gamma == 1, 0, low), high

    def _continuous_mass(self) -> Array:
        return jnp.where(self.gamma > 1, 1 / self.gamma, 1)

    def _moments(self) -> tuple[Array, Array]:
        mean = self.population.mean(-1)
        return mean, self.population.var(-1) + self.gamma * mean**2

    def _log_density(self, x: Array) -> Array:
        equation, unit = self._equation()
        u = equation.solve(x / unit)
        density = u.imag / (u.real**2 + u.imag**2) / (np.pi * self.gamma * unit)
        return jnp.where(density <= 0, -np.inf, jnp.log(jnp.where(density <= 0, 1, density)))

    def _logit(self, x: Array) -> Array:
        # The integral of m dx has a closed form in u, and the two tails are its imaginary part.
        equation, unit = self._equation()
        u = equation.solve(x / unit)
        height, gaps = jnp.abs(u.imag), u.real[..., None] - equation.t
        shared = -equation.mean(u, 1, 1).imag / self.gamma
        angle = (1 / self.gamma - 1) * jnp.arctan2(height, u.real)
        from_left = jnp.where(
            self.gamma > 1, (1 - 1 / self.gamma) * jnp.arctan2(height, -u.real), angle
        )
        below = jnp.arctan2(height[..., None], -gaps).mean(-1) + shared - from_left
        above = jnp.arctan2(height[..., None], gaps).mean(-1) - shared + angle
        least = jnp.finfo(x.dtype).eps ** 2  # within rounding of an edge either may fall below 0
        return jnp.log(jnp.maximum(below, least) / jnp.maximum(above, least))


@compiled
def _center_and_scale(law: GeneralMarchenkoPastur, dof: Array) -> tuple[Array, Array]:
    equation, unit = law._equation()
    u = equation.outer_crossings()[1]
    scale = unit * u * jnp.cbrt((1 + equation.mean(u, 3, 3)) / dof**2)
    center = jnp.where(positive(dof), unit * equation.edge_at(u), np.nan)
    return law._nan_if_invalid(center), law._nan_if_invalid(jnp.where(positive(dof), scale, np.nan))


@compiled
def _edges(law: GeneralMarchenkoPastur) -> Array:
    equation, unit = law._equation()
    # Between neighbouring population eigenvalues the pull is convex. A dip below 1 is a gap.
    fixed = jax.lax.stop_gradient(equation)
    t = jnp.moveaxis(jnp.sort(fixed.t, axis=-1), -1, 0)
    lowest = bisect(lambda u: -fixed.mean(u, 2, 3), t[:-1], t[1:])
    gap = fixed.mean(lowest, 2, 2) < 1
    # Where there is none, solve for the upper edge instead, to keep the derivatives finite.
    outside = jnp.where(gap, lowest, t[-1] * (1 + 2 * jnp.sqrt(fixed.gamma)))
    inside = jnp.where(gap, jnp.stack([t[:-1], t[1:]]), t[-1])
    inner = unit * equation.edge_at(equation.crossing(outside + 0 * inside, inside))
    ends, starts = jnp.where(gap, inner, np.nan)
    low, high = law._support()
    sides = jnp.concatenate([low[None], starts]), jnp.concatenate([ends, high[None]])
    edges = jnp.stack([jnp.moveaxis(jnp.sort(side, axis=0), 0, -1) for side in sides], -1)
    return law._nan_if_invalid(edges, 2)
