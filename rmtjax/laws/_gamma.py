"""Gamma-function combinations whose large terms are cancelled analytically."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, xlog1py, xlogy

from rmtjax._arrays import Array


def stirling_error(z: Array) -> Array:
    """log z! - (z log z - z)."""
    small, large = jnp.minimum(z, 16), jnp.maximum(z, 16)
    series = 0.0
    for coefficient in (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12):
        series = series / large**2 + coefficient
    direct = gammaln(small + 1) - xlogy(small, small) + small
    return jnp.where(z < 16, direct, jnp.log(2 * np.pi * large) / 2 + series / large)


def poisson_exponent(k: Array, x: Array, excess: Array = None) -> Array:
    """k log(x / k) - (x - k). Less `stirling_error(k)`, it is log(x^k e^-x / k!).

    Pass `excess` if x - k is known better than x is.
    """
    excess = x - k if excess is None else excess
    v = excess / jnp.where(k == 0, 1, x + k)
    series = 0.0
    for odd in range(29, 1, -2):  # of log(x / k) = 2 artanh v, past its first term (Loader 2000)
        series = (series + 2 / odd) * v**2
    direct = k * jnp.log(jnp.where(k == 0, 1, x / jnp.where(k == 0, 1, k))) - excess
    return jnp.where((jnp.abs(v) < 0.3) & (k > 0), v * (k * series - excess), direct)


def log_half_ratio(z: Array) -> Array:
    """log(Gamma(z) / Gamma(z + 1/2)), for z >= 1/2."""
    errors = stirling_error(jnp.stack([z, z - 0.5]))
    return errors[0] - errors[1] - xlog1py(z - 0.5, -0.5 / z) - (jnp.log(z) + 1) / 2
