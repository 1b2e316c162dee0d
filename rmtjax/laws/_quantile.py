"""Quantiles by safeguarded Newton steps on the logit of the cdf, with implicit derivatives."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp

from rmtjax._core.arrays import Array

MOST_STEPS = 100


class Invertible(Protocol):
    """What the search needs of a law."""

    def _support(self) -> tuple[Array, Array]: ...
    def _typical(self) -> Array: ...
    def _logit(self, x: Array) -> Array: ...
    def _logit_and_slope(self, x: Array) -> tuple[Array, Array]: ...
    def _logit_and_rough_slope(self, x: Array) -> tuple[Array, Array]: ...


@jax.custom_jvp
def inverse_logit(law: Invertible, target: Array) -> Array:
    """The x inside the support where `law._logit` equals `target`. NaN costs no steps."""
    low, high = law._support()
    precision = jnp.finfo(target.dtype).eps

    def improve(state: tuple[Any, ...]) -> tuple[Any, ...]:
        x, below, above, done, steps = state
        logit, slope = law._logit_and_rough_slope(jnp.where(done, jnp.nan, x))
        below, above = jnp.where(logit < target, x, below), jnp.where(logit < target, above, x)
        # In a tail the logit is a power of x, or of the log distance to an edge: flatten both.
        move = (jnp.arcsinh(target) - jnp.arcsinh(logit)) * jnp.hypot(1, logit) / slope
        room = jnp.where(move < 0, x - low, high - x)
        shrink = jnp.exp(-jnp.abs(move) / room)
        near_edge = jnp.where(move < 0, low + room * shrink, high - room * shrink)
        newton = jnp.where(jnp.abs(move) > 0.01 * room, near_edge, x + move)
        close = jnp.abs(logit - target) < precision**0.6 * (1 + jnp.abs(target))
        close |= jnp.abs(move) <= precision * jnp.abs(x)
        outwards = x + jnp.where(logit < target, 1, -1) * jnp.abs(x)
        halfway = jnp.where(jnp.isfinite(above - below), (below + above) / 2, outwards)
        # A step that rounds onto the lower edge goes nearly all the way instead.
        halfway = jnp.where((newton == low) & (below == low), low + 1e-4 * room, halfway)
        new = jnp.where((below < newton) & (newton < above), newton, jnp.where(close, x, halfway))
        stuck = ~((below < new) & (new < above))
        return jnp.where(done, x, new), below, above, done | close | stuck, steps + 1

    start = [jnp.full_like(target, value) for value in (law._typical(), low, high)]
    state: tuple[Array, ...] = (*start, jnp.isnan(target), 0)
    return jax.lax.while_loop(lambda s: ~s[3].all() & (s[4] < MOST_STEPS), improve, state)[0]


@inverse_logit.defjvp
def _implicit_tangent(
    primals: tuple[Any, Array], tangents: tuple[Any, Array]
) -> tuple[Array, Array]:
    (law, target), (law_tangent, target_tangent) = primals, tangents
    x = inverse_logit(law, target)
    if jax.tree.leaves(law):
        target_tangent -= jax.jvp(lambda law: law._logit(x), (law,), (law_tangent,))[1]
    return x, target_tangent * (1 / law._logit_and_slope(x)[1])
