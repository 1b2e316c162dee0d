"""Limit laws of a whole spectrum: a square-root density between two edges, and an atom at zero."""

import functools
import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import polynomial
from rmtjax.laws._law import Law

# (angle - sin angle) / angle^3 in powers of angle^2, to rounding up to pi.
SINE_REMAINDER = [(-1) ** k / math.factorial(2 * k + 3) for k in range(13)]


class Bulk(Law):
    """`_logit` and `_support` describe the continuous part alone, as if its mass were 1."""

    def _continuous_mass(self) -> Array:
        return 1.0

    def _typical(self) -> Array:
        low, high = self._support()
        return (low + high) / 2

    def _logit_and_slope(self, x: Array) -> tuple[Array, Array]:
        logit, slope = super()._logit_and_slope(x)
        return logit, slope / self._continuous_mass()

    def _logit_everywhere(self, x: Array) -> Array:
        logit, mass = super()._logit_everywhere(x), self._continuous_mass()
        counted = (mass < 1) & (x >= 0)
        mass = jnp.where(counted, mass, 0.5)
        return jnp.where(counted, jnp.logaddexp(jnp.log1p(-mass), logit) - jnp.log(mass), logit)

    def _quantile(self, below: Array, above: Array) -> Array:
        atom = 1 - self._continuous_mass()
        on_atom = (atom > 0) & (below >= 0) & (below <= atom)
        return jnp.where(on_atom, 0, super()._quantile(below - atom, above))


def _sine_remainder(angle: Array) -> Array:
    return polynomial(SINE_REMAINDER, angle**2) * angle**3


def bulk_logit(left: Array, right: Array, masses: Sequence[Array], poles: Sequence[Array]) -> Array:
    """The logit at distances `left` and `right` from the edges, for a mixture of the densities of
    `_mass_from_edge`. All go through it as one stack, which compiles faster."""
    left, right, *parts = jnp.broadcast_arrays(left, right, *masses, *poles)
    mass, r = jnp.stack(parts).astype(left.dtype).reshape(2, len(masses), *left.shape)
    near = jnp.stack([left, right])[:, None]
    tails: Array = mass * _mass_from_edge(near, near[::-1], jnp.stack([r, -r]))
    below, above = functools.reduce(jnp.add, jnp.unstack(tails, axis=1))
    return jnp.log(below / above)


def _mass_from_edge(near: Array, far: Array, r: Array) -> Array:
    """(2 / pi) int_0^angle sin^2 t / (1 + r^2 - 2 r cos t) dt, for |r| <= 1.

    That is the mass between an edge and a point at distances `near` and `far` from the two
    edges, under the density sqrt(near far) / |x - pole|. The pole lies beyond the near edge for
    r > 0, beyond the far one for r < 0, and at infinity for r = 0. The usual closed form is
    regrouped so that nothing cancels near the edge or for small r.
    """
    near, far = (jnp.maximum(d / (near + far), jnp.finfo(d.dtype).tiny) for d in (near, far))
    angle, sine = 2 * jnp.arctan2(jnp.sqrt(near), jnp.sqrt(far)), 2 * jnp.sqrt(near * far)
    one_less_r_cosine = (1 + r) * near + (1 - r) * far
    tangent = r * sine / one_less_r_cosine
    turn = jnp.arctan(tangent)
    tangent_remainder = 2 * tangent * jnp.sin(turn / 2) ** 2 - _sine_remainder(turn)
    return (
        _sine_remainder(angle)
        + 2 * (1 + r) * sine * (near / one_less_r_cosine)
        + (1 - r) * (1 + r) * tangent_remainder / jnp.where(r == 0, 1, r**2)
    ) / np.pi
