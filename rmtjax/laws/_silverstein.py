"""The Marchenko-Pastur equation for a general population, solved on the real line.

With t the population eigenvalues and u = -1 / (the companion Stieltjes transform),

    x(u) = u (1 + gamma mean(t / (u - t))),     x'(u) = 1 - gamma mean(t^2 / (u - t)^2).

The support is traced by the u with Im u > 0 at which gamma mean(t^2 / |u - t|^2), called the
pull here, is 1; its edges are the real u where that holds (Silverstein and Choi 1995).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rmtjax._core.arrays import Array

MOST_STEPS = 100


class Equation(NamedTuple):
    """The axes of u and x are the batch axes of `t` and `gamma`, perhaps after more."""

    gamma: Array
    t: Array

    def mean(self, u: Array, power: int, gap_power: int) -> Array:
        """gamma mean(t^power / (u - t)^gap_power)."""
        return self.gamma * jnp.mean(self.t**power / (u[..., None] - self.t) ** gap_power, -1)

    def edge_at(self, u: Array) -> Array:
        """x(u) where the pull is 1, in a form that subtracts nothing."""
        return u**2 * self.mean(u, 1, 2)

    def crossing(self, outside: Array, inside: Array) -> Array:
        """The real u with a pull of 1, between one where it is less and one where it is more."""
        return _implicit(
            lambda u: self.mean(u, 2, 2) - 1, lambda f: bisect(f, outside, inside), outside
        )

    def outer_crossings(self) -> Array:
        least, most = self.t.min(-1), self.t.max(-1)
        reach = 2 * jnp.sqrt(self.gamma) * most
        outside = jnp.stack([least - reach, most + reach])
        return self.crossing(outside, jnp.stack([least, most]) + 0 * outside)

    def solve(self, x: Array) -> Array:
        """The u with x(u) = x, for x between the outer edges. It is real in a gap."""
        fixed, target = jax.lax.stop_gradient((self, x))
        low, high = (jnp.broadcast_to(end, x.shape) for end in fixed.outer_crossings())
        root = fixed._search(target, low, high)
        return _implicit(lambda u: u * (1 + self.mean(u, 1, 1)) - x, lambda _: root, root)

    def _height_squared(self, real: Array) -> Array:
        """(Im u)^2 above `real`. Newton's steps on 1 / pull, which is concave, only ascend."""
        weights = self.gamma[..., None] * self.t**2 / self.t.shape[-1]
        distances, eps = (real[..., None] - self.t) ** 2, jnp.finfo(real.dtype).eps

        def ascend(state: tuple[Array, ...]) -> tuple[Array, ...]:
            square, _, steps = state
            inverse = 1 / (distances + square[..., None])
            pull, slope = jnp.sum(weights * inverse, -1), jnp.sum(weights * inverse**2, -1)
            going = jnp.any(pull > 1 + eps**0.6)
            return square + jnp.maximum(pull * (pull - 1) / slope, 0), going, steps + 1

        start = jnp.maximum(jnp.max(weights - distances, -1), 0), True, 0
        return jax.lax.while_loop(lambda s: s[1] & (s[2] < MOST_STEPS), ascend, start)[0]

    def _search(self, x: Array, low: Array, high: Array) -> Array:
        """x grows with Re u along the curve: Newton's method, kept within a bracket."""
        eps = jnp.finfo(x.dtype).eps

        def improve(state: tuple[Array, ...]) -> tuple[Array, ...]:
            real, low, high, root, done, steps = state
            square = self._height_squared(real)
            u = jax.lax.complex(real, jnp.sqrt(square))
            inverse = 1 / ((real[..., None] - self.t) ** 2 + square[..., None])
            pull, first = (self.gamma * jnp.mean(self.t**k * inverse, -1) for k in (2, 1))
            miss = (real**2 + square) * first + jnp.where(square > 0, 0, real * (1 - pull)) - x
            low, high = jnp.where(miss < 0, real, low), jnp.where(miss < 0, high, real)
            newton = real - miss * (1 / (1 - self.mean(u, 2, 2))).real
            new = jnp.where((low < newton) & (newton < high), newton, (low + high) / 2)
            going = (jnp.abs(miss) > 2 * eps * x) & (jnp.abs(newton - real) > 2 * eps * jnp.abs(u))
            going &= (low < new) & (new < high)
            return new, low, high, jnp.where(done, root, u), done | ~going, steps + 1

        middle = (low + high) / 2
        start = middle, low, high, jax.lax.complex(middle, middle), jnp.zeros(x.shape, bool), 0
        return jax.lax.while_loop(lambda s: ~s[4].all() & (s[5] < MOST_STEPS), improve, start)[3]


def bisect(function: Callable[[Array], Array], negative: Array, positive: Array) -> Array:
    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        below = function(middle) < 0
        return jnp.where(below, middle, ends[0]), jnp.where(below, ends[1], middle)

    steps = jnp.finfo(negative.dtype).nmant + 30
    return jax.lax.fori_loop(0, steps, halve, jax.lax.stop_gradient((negative, positive)))[0]


def _implicit(
    function: Callable[[Array], Array], solver: Callable[..., Array], like: Array
) -> Array:
    """The root that `solver(function)` finds, differentiated through the elementwise equation."""
    return jax.lax.custom_root(
        function, like, lambda f, _: solver(f), lambda linear, y: y / linear(jnp.ones_like(y))
    )
