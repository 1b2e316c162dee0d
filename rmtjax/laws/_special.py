"""Special functions, in forms that neither cancel nor underflow."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from rmtjax._core.arrays import Array
from rmtjax._core.either import namespace, polynomial

HALVES = np.arange(0, 16, 0.5)
SMALL_STIRLING_ERRORS = special.gammaln(HALVES + 1) - special.xlogy(HALVES, HALVES) + HALVES


def stirling_series(z: Array) -> Array:
    """log z! - (z log z - z + log(2 pi z) / 2), to rounding from z = 16."""
    return polynomial((1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188), z**-2) / z


def stirling_error(z: Array) -> Array:
    """log z! - (z log z - z), for multiples of 1/2."""
    xp = namespace(z)
    small = xp.take(SMALL_STIRLING_ERRORS.astype(z.dtype), (2 * z).astype(np.int32), mode="clip")
    return xp.where(z < 16, small, xp.log(2 * np.pi * z) / 2 + stirling_series(z))


def poisson_exponent(k: Array, x: Array, excess: Array = None) -> Array:
    """k log(x / k) - (x - k). Less `stirling_error(k)`, it is log(x^k e^-x / k!).

    Pass `excess` if x - k is known better than x is.
    """
    xp, excess = namespace(x), x - k if excess is None else excess
    v = excess / xp.where(k == 0, 1, x + k)
    # Of log(x / k) = 2 artanh v, past its first term (Loader 2000).
    series = v**2 * polynomial([2 / odd for odd in range(3, 31, 2)], v**2)
    direct = k * xp.log(xp.where(k == 0, 1, x / xp.where(k == 0, 1, k))) - excess
    return xp.where((xp.abs(v) < 0.3) & (k > 0), v * (k * series - excess), direct)


def log_half_ratio(z: Array) -> Array:
    """log(Gamma(z) / Gamma(z + 1/2)), for positive multiples of 1/2."""
    xp = namespace(z)
    errors = stirling_error(xp.stack([z, z - 0.5]))
    power = (z - 0.5) * xp.log1p(-0.5 / xp.maximum(z, 1))
    return errors[0] - errors[1] - power - (xp.log(z) + 1) / 2


def log_normal_tail(z: Array) -> Array:
    """log P(Z > z) for z >= 0. Unlike `log_ndtr`, it keeps its derivative far out."""
    near, far = jnp.where(z < 6, z, 6), jnp.where(z < 6, 6, z)
    inverse_mills = far
    for k in range(18, 0, -1):  # Laplace's continued fraction
        inverse_mills = far + k / inverse_mills
    series = -far / 2 * far - jnp.log(inverse_mills) - math.log(2 * math.pi) / 2
    return jnp.where(z < 6, jnp.log(jax.lax.erfc(near * 0.5**0.5) / 2), series)


def logit_from_tail(on_the_left: Array, log_tail: Array) -> Array:
    """log(cdf / sf), from the log cdf where `on_the_left` and the log sf elsewhere."""
    return jnp.where(on_the_left, 1, -1) * (log_tail - jnp.log1p(-jnp.exp(log_tail)))


def normal_logit(z: Array) -> Array:
    return logit_from_tail(z < 0, log_normal_tail(jnp.where(z < 0, -z, z)))
