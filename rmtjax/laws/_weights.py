"""The classical weights w, and their orthonormal functions phi_k = sqrt(w) P_k.

    x phi_k = off_k phi_(k+1) + diagonal_k phi_k + off_(k-1) phi_(k-1).

A weight's `step(k, x, phi, behind)` takes phi_k and off_(k-1) psi_k, and gives psi_(k+1), phi_(k+1)
and off_k. Here psi_k is phi_(k-1) plus any multiple of phi_k, which Christoffel-Darboux ignores.

Integrals are taken in the coordinate y with dx = 2 sqrt(sigma) dy, in which the weights and
their square roots are smooth. A place is y together with the room left above it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import constant, namespace
from rmtjax.laws._special import log_half_ratio, poisson_exponent, stirling_error


class LaguerreWeight(NamedTuple):
    """w = x^a e^-x on x > 0, with sigma = x and y = sqrt(x)."""

    a: Array

    def off(self, k: Array) -> Array:
        return namespace(self.a).sqrt((k + 1) * (k + 1 + self.a))

    def step(self, k: Array, x: Array, phi: Array, behind: Array) -> tuple[Array, Array, Array]:
        off = self.off(k)
        return phi, ((x - (2 * k + self.a + 1)) * phi - behind) / off, off

    def raising(self, k: Array) -> Array:
        """Minus twice the coefficient of x phi_k in sqrt(sigma) (sqrt(sigma) phi_k)'."""
        return 1.0

    def first_integral(self) -> Array:
        """The integral of phi_0 / sqrt(sigma)."""
        return namespace(self.a).exp(log_half_ratio((self.a + 1) / 2) / 2) * (4 * np.pi) ** 0.25

    def at(self, y: Array, room: Array) -> tuple[Array, Array, Array]:
        """x, sqrt(sigma) and log phi_0."""
        return y**2, y, (poisson_exponent(self.a, y**2) - stirling_error(self.a)) / 2

    def bulk(self, size: Array) -> tuple[Array, Array, Array]:
        """In y: the ends of the zeros of phi_size, and a margin past which it is negligible."""
        xp = namespace(size)
        centre, half_width = xp.sqrt(size + self.a), xp.sqrt(size)
        return centre - half_width, centre + half_width, 10 * size ** (-1 / 6)

    def decay(self, size: Array, y: Array, room: Array) -> Array:
        """|d log phi_size / dy| outside its bulk, and 0 inside, by the WKB approximation."""
        xp, (low, high, _) = namespace(y), self.bulk(size)
        return y * xp.sqrt(xp.maximum((1 - (low / y) ** 2) * (1 - (high / y) ** 2), 0))


class JacobiWeight(NamedTuple):
    """w = x^a (1 - x)^b on (0, 1), with sigma = x (1 - x) and y = arcsin sqrt(x).

    With `from_top`, x is given less 1, which keeps its digits near 1.
    """

    a: Array
    b: Array
    from_top: Array = False

    def _factors(self, k: Array) -> tuple[Array, Array]:
        """up_k and off_k, where diagonal_k = up_k + off_(k-1)^2 / up_(k-1)."""
        swap = self.from_top * (self.b - self.a)
        a, b = self.a + swap, self.b - swap
        s = 2 * k + a + b
        up = (k + a + 1) / (s + 1) * (k + a + b + 1) / (s + 2)
        down = (k + 1) / (s + 2) * (k + b + 1) / (s + 3)
        return up - 2 * up * self.from_top, namespace(s).sqrt(up * down)

    def off(self, k: Array) -> Array:
        return self._factors(k)[1]

    def step(self, k: Array, x: Array, phi: Array, behind: Array) -> tuple[Array, Array, Array]:
        """In factored form: x less the diagonal would lose the digits of an x near the end."""
        up, off = self._factors(k)
        psi = (x * phi - behind) / up
        return psi, (psi - phi) * (up / off), off

    def raising(self, k: Array) -> Array:
        return 2 * k + self.a + self.b + 2

    def first_integral(self) -> Array:
        xp = namespace(self.a)
        ratios = log_half_ratio(xp.stack([self.a + 1, self.b + 1, self.a + self.b + 2]) / 2)
        return xp.exp((ratios[0] + ratios[1] - ratios[2]) / 2) * (4 * np.pi) ** 0.25

    def at(self, y: Array, room: Array) -> tuple[Array, Array, Array]:
        xp, (a, b, from_top) = namespace(y), self
        sine, cosine = xp.sin(y), xp.sin(room)
        errors = stirling_error(xp.stack([a, b, a + b]))
        log_norm = errors[2] - errors[0] - errors[1] + xp.log1p(a + b)
        log_w = poisson_exponent(a, (a + b) * sine**2) + poisson_exponent(b, (a + b) * cosine**2)
        return xp.where(from_top, -(cosine**2), sine**2), sine * cosine, (log_w + log_norm) / 2

    def bulk(self, size: Array) -> tuple[Array, Array, Array]:
        xp, total = namespace(size), 2 * size + self.a + self.b
        centre = xp.arctan2(xp.sqrt(size + self.a), xp.sqrt(size + self.b))
        half_width = xp.arcsin(xp.sqrt(size / total))
        return centre - half_width, centre + half_width, 10 * size ** (-1 / 6) / xp.sqrt(total)

    def decay(self, size: Array, y: Array, room: Array) -> Array:
        xp, total = namespace(y), 2 * size + self.a + self.b
        square = (self.a / xp.sin(y)) ** 2 + (self.b / xp.sin(room)) ** 2 - total**2
        return xp.sqrt(xp.maximum(square, 0))


class HermiteWeight(NamedTuple):
    """w = exp(-x^2 / 2), with sigma = 1. It serves the correlation kernels alone."""

    def off(self, k: Array) -> Array:
        return namespace(k).sqrt(k + 1)

    def first_integral(self) -> Array:
        return (8 * np.pi) ** 0.25

    def step(self, k: Array, x: Array, phi: Array, behind: Array) -> tuple[Array, Array, Array]:
        off = self.off(k)
        return phi, (x * phi - behind) / off, off

    def raising(self, k: Array) -> Array:
        return 1.0


Weight = LaguerreWeight | JacobiWeight


def power_of_two(exponent: Array, dtype: np.dtype) -> Array:
    """2^exponent for integers as wide as `dtype`, or 0 on underflow. `jnp.ldexp` is slower."""
    xp, info = namespace(exponent), np.finfo(dtype)
    biased = xp.minimum(xp.maximum(exponent + (info.maxexp - 1), 0), 2 * info.maxexp - 2)
    return _by_bits(
        exponent,
        lambda: (biased << info.nmant).view(dtype),
        lambda: (biased > 0) * 2 ** (biased - (info.maxexp - 1)).astype(dtype),
    )


def exponent_of(first: Array, second: Array) -> Array:
    """floor(log2) of the larger magnitude."""
    info = np.finfo(first.dtype)
    larger = constant(namespace(first).maximum(abs(first), abs(second)))
    integer = f"int{info.bits}"
    return _by_bits(
        larger,
        lambda: (larger.view(integer) >> info.nmant) - (info.maxexp - 1),
        lambda: jnp.floor(jnp.log2(jnp.maximum(larger, info.tiny))).astype(integer),
    )


def _by_bits(like: Array, by_bits: Callable[[], Array], otherwise: Callable[[], Array]) -> Array:
    """A TPU cannot reinterpret 64 bits."""
    if not isinstance(like, jax.Array) or like.dtype.itemsize < 8:
        return by_bits()
    return jax.lax.platform_dependent(tpu=otherwise, default=by_bits)
