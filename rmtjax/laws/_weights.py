"""The classical weights w, and their orthonormal functions phi_k = sqrt(w) P_k.

    x phi_k = off_k phi_(k+1) + diagonal_k phi_k + off_(k-1) phi_(k-1).

Integrals are taken in the coordinate y with dx = 2 sqrt(sigma) dy, in which the weights and
their square roots are smooth. A place is y together with the room left above it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._arrays import Array
from rmtjax.laws._special import log_half_ratio, poisson_exponent, stirling_error


class LaguerreWeight(NamedTuple):
    """w = x^a e^-x on x > 0, with sigma = x and y = sqrt(x)."""

    a: Array

    def recurrence(self, k: Array) -> tuple[Array, Array]:
        return 2 * k + self.a + 1, jnp.sqrt((k + 1) * (k + 1 + self.a))

    def raising(self, k: Array) -> Array:
        """Minus twice the coefficient of x phi_k in sqrt(sigma) (sqrt(sigma) phi_k)'."""
        return 1.0

    def first_integral(self) -> Array:
        """The integral of phi_0 / sqrt(sigma)."""
        return jnp.exp(log_half_ratio((self.a + 1) / 2) / 2) * (4 * np.pi) ** 0.25

    def at(self, y: Array, room: Array) -> tuple[Array, Array, Array]:
        """x, sqrt(sigma) and log phi_0."""
        return y**2, y, (poisson_exponent(self.a, y**2) - stirling_error(self.a)) / 2

    def bulk(self, size: Array) -> tuple[Array, Array, Array]:
        """In y: the ends of the zeros of phi_size, and a margin past which it is negligible."""
        centre, half_width = jnp.sqrt(size + self.a), jnp.sqrt(size)
        return centre - half_width, centre + half_width, 10 * size ** (-1 / 6)

    def decay(self, size: Array, y: Array, room: Array) -> Array:
        """|d log phi_size / dy| outside its bulk, and 0 inside, by the WKB approximation."""
        low, high, _ = self.bulk(size)
        return y * jnp.sqrt(jnp.maximum((1 - (low / y) ** 2) * (1 - (high / y) ** 2), 0))


class JacobiWeight(NamedTuple):
    """w = x^a (1 - x)^b on (0, 1), with sigma = x (1 - x) and y = arcsin sqrt(x).

    With `from_top`, x and the diagonal are given less 1, which keeps their digits near 1.
    """

    a: Array
    b: Array
    from_top: Array = False

    def recurrence(self, k: Array) -> tuple[Array, Array]:
        a, b = jnp.where(self.from_top, self.b, self.a), jnp.where(self.from_top, self.a, self.b)
        s = 2 * k + a + b
        up = (k + a + 1) / (s + 1) * (k + a + b + 1) / (s + 2)
        down = (k + 1) / (s + 2) * (k + b + 1) / (s + 3)
        diagonal = up + k / jnp.where(k == 0, 1, s) * (k + b) / (s + 1)
        return jnp.where(self.from_top, -diagonal, diagonal), jnp.sqrt(up * down)

    def raising(self, k: Array) -> Array:
        return 2 * k + self.a + self.b + 2

    def first_integral(self) -> Array:
        ratios = log_half_ratio(jnp.stack([self.a + 1, self.b + 1, self.a + self.b + 2]) / 2)
        return jnp.exp((ratios[0] + ratios[1] - ratios[2]) / 2) * (4 * np.pi) ** 0.25

    def at(self, y: Array, room: Array) -> tuple[Array, Array, Array]:
        a, b, from_top = self
        sine, cosine = jnp.sin(y), jnp.sin(room)
        errors = stirling_error(jnp.stack([a, b, a + b]))
        constant = errors[2] - errors[0] - errors[1] + jnp.log1p(a + b)
        log_w = poisson_exponent(a, (a + b) * sine**2) + poisson_exponent(b, (a + b) * cosine**2)
        return jnp.where(from_top, -(cosine**2), sine**2), sine * cosine, (log_w + constant) / 2

    def bulk(self, size: Array) -> tuple[Array, Array, Array]:
        total = 2 * size + self.a + self.b
        centre = jnp.arctan2(jnp.sqrt(size + self.a), jnp.sqrt(size + self.b))
        half_width = jnp.arcsin(jnp.sqrt(size / total))
        return centre - half_width, centre + half_width, 10 * size ** (-1 / 6) / jnp.sqrt(total)

    def decay(self, size: Array, y: Array, room: Array) -> Array:
        total = 2 * size + self.a + self.b
        square = (self.a / jnp.sin(y)) ** 2 + (self.b / jnp.sin(room)) ** 2 - total**2
        return jnp.sqrt(jnp.maximum(square, 0))


class HermiteWeight(NamedTuple):
    """w = exp(-x^2 / 2), with sigma = 1. It serves the correlation kernel alone."""

    def recurrence(self, k: Array) -> tuple[Array, Array]:
        return 0.0, jnp.sqrt(k + 1)

    def raising(self, k: Array) -> Array:
        return 1.0


Weight = LaguerreWeight | JacobiWeight


def power_of_two(exponent: Array, dtype: np.dtype) -> Array:
    """2^exponent for integers as wide as `dtype`, or 0 on underflow. `jnp.ldexp` is slower."""
    info = jnp.finfo(dtype)
    biased = jnp.clip(exponent + info.maxexp - 1, 0, 2 * info.maxexp - 2)
    return jax.lax.bitcast_convert_type(biased << info.nmant, dtype)


def exponent_of(first: Array, second: Array) -> Array:
    """floor(log2) of the larger magnitude."""
    info = jnp.finfo(first.dtype)
    larger = jax.lax.stop_gradient(jnp.maximum(jnp.abs(first), jnp.abs(second)))
    bits = jax.lax.bitcast_convert_type(larger, f"int{info.bits}")
    return (bits >> info.nmant) - (info.maxexp - 1)
