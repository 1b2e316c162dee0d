"""Random numbers as one elementwise program of the draw's number and the entry's.

The generator is JAX's, Threefry (Salmon and others 2011). `jax.random` runs it on a CPU as a loop
over whole arrays, and its float64 logarithm keeps what follows off the vector units.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.polynomial import Chebyshev, Polynomial

from rmtjax._core.arrays import Array
from rmtjax._core.either import polynomial

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
# Degrees that put a normal within 2e-6 and 1e-13 of its quantile, by the size of a float.
QUANTILE_DEGREE = {4: 9, 8: 21}


class Source(NamedTuple):
    """The random numbers of a chunk of draws. Results have shape `(draws, *shape)`.

    Different `stream` numbers are independent. A longer first axis only appends to an array.
    """

    words: Array  # two uint32 of key
    numbers: Array  # uint32, one for each draw

    def uniform(self, stream: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Never 0."""
        return abs(self._signed_uniform(stream, shape, dtype))

    def exponential(self, stream: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return -log(self.uniform(stream, shape, dtype))

    def normal(self, stream: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """A complex normal has variance 1/2 in each part."""
        if dtype.kind == "c":
            parts = self.normal(stream, (*shape, 2), np.finfo(dtype).dtype) * 0.5**0.5
            return lax.complex(parts[..., 0], parts[..., 1])
        uniform = self._signed_uniform(stream, shape, dtype)
        size = half_normal_quantile(abs(uniform))
        return jnp.where(uniform < 0, -size, size)

    def _signed_uniform(self, stream: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        # An offset key also keeps these numbers apart from what `jax.random` makes of the same key.
        key = self.words[0] + np.uint32(0x9E3779B9 * (stream + 1) % 2**32), self.words[1]
        entry = jnp.arange(math.prod(shape), dtype=np.uint32)
        high, low = threefry(key, self.numbers[:, None], entry)
        coarse, fine = ((word >> 1).astype(np.int32).astype(dtype) for word in (high, low))
        # XLA does not repeat a division for each reader, and so does not repeat the rounds either.
        span = jnp.where(low & 1 == 1, dtype.type(-(2.0**31)), dtype.type(2.0**31))
        return ((coarse + (fine + 0.5) * 2.0**-31) / span).reshape(len(self.numbers), *shape)


def key_words(key: Array) -> Array:
    """Two words from a typed key of any generator."""
    words = jax.random.key_data(key)
    return words if words.shape == (2,) else jax.random.bits(key, (2,), np.uint32)


def threefry(key: Array, x: Array, y: Array) -> tuple[Array, Array]:
    schedule = key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    x, y = x + schedule[0], y + schedule[1]
    for group in range(1, 6):
        for bits in ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = x ^ (y << bits | y >> (32 - bits))
        x, y = x + schedule[group % 3], y + (schedule[(group + 1) % 3] + np.uint32(group))
    return x, y


def log(x: Array) -> Array:
    """For x from 2^-126 to 2^126: log m = 2 artanh((m - 1) / (m + 1)), with m near 1."""
    if x.dtype == np.float32:
        return jnp.log(x)
    bits = lax.bitcast_convert_type(x.astype(np.float32), np.int32)  # a TPU has no 64-bit one
    exponent = (bits - np.float32(0.5**0.5).view(np.int32)) >> 23
    mantissa = x * lax.bitcast_convert_type((127 - exponent) << 23, np.float32).astype(x.dtype)
    t = (mantissa - 1) / (mantissa + 1)
    series = polynomial([2 / odd for odd in range(1, 21, 2)], t * t)
    return exponent.astype(x.dtype) * math.log(2) + t * series


def half_normal_quantile(tail: Array) -> Array:
    """The z with P(|Z| > z) = `tail`, for tails down to 2^-63."""
    radius = jnp.sqrt(2 * math.log(2) - 2 * log(tail))
    coefficients, (offset, scale) = _quantile_fit(QUANTILE_DEGREE[tail.dtype.itemsize])
    return radius + polynomial(coefficients, offset + scale / (radius + 2))


@functools.cache
def _quantile_fit(degree: int) -> tuple[list[Array], list[float]]:
    """z - r, where exp(-r^2 / 2) is the tail beyond z, is smooth in 1 / (r + 2)."""
    from scipy.special import ndtri_exp

    def excess(x: np.ndarray) -> np.ndarray:
        radius = 1 / x - 2
        return -ndtri_exp(-(radius**2) / 2) - radius

    domain = 1 / (2 + np.sqrt(2 * np.log([2.0**64, 2])))
    nodes = domain.mean() + np.ptp(domain) / 2 * np.polynomial.chebyshev.chebpts1(200)
    fit = Chebyshev.fit(nodes, excess(nodes), degree, domain)
    return fit.convert(domain, Polynomial).coef.tolist(), [float(x) for x in fit.mapparms()]
