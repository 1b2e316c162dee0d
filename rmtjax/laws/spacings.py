"""The gaps between neighbouring eigenvalues."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats
from rmtjax._core.either import namespace
from rmtjax.laws._law import Law
from rmtjax.laws._parameters import one_of
from rmtjax.laws._quadrature import gauss_legendre
from rmtjax.laws._special import log_normal_tail, logit_from_tail
from rmtjax.linalg.hermitian import failed_alone


class WignerSurmise(Law):
    """The gap between neighbouring eigenvalues, in units of its mean.

    The density is proportional to s^beta exp(-b s^2). It is exact for 2 x 2 Gaussian matrices,
    and close in the bulk of large ones (Wigner 1957).

    >>> print(f"{WignerSurmise().sf(2):.6f} {np.exp(-np.pi):.6f}")
    0.043214 0.043214
    """

    _static = ("beta",)

    def __init__(self, beta: int = 1) -> None:
        self.beta = one_of(beta, "beta", (1, 2, 4))

    def _gamma_law(self) -> tuple[float, float]:
        """k and b, where b s^2 has the gamma law of shape k."""
        k = (self.beta + 1) / 2
        return k, (math.gamma(k + 0.5) / math.gamma(k)) ** 2

    def _support(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def _typical(self) -> Array:
        return 1.0

    def _moments(self) -> tuple[Array, Array]:
        k, b = self._gamma_law()
        return 1.0, k / b - 1

    def _log_density(self, x: Array) -> Array:
        k, b = self._gamma_law()
        return math.log(2 * b**k / math.gamma(k)) + self.beta * jnp.log(x) - b * x**2

    def _logit(self, x: Array) -> Array:
        # The incomplete gamma function: a series on the left, a finite sum on the right.
        k, b = self._gamma_law()
        near, far = jnp.where(x < 1, x, 1), jnp.where(x < 1, 1, x)
        series: Array = 1.0
        for n in range(26, 0, -1):
            series = 1 + series * b * near**2 / (k + n)
        logcdf = self._log_density(near) + jnp.log(near * series / (2 * k))
        logsf = -b * far**2
        if self.beta > 1:
            # In falling powers of b s^2, which may overflow.
            terms = sum((far**-2 / b) ** j / math.gamma(k - j) for j in range(self.beta // 2))
            log_powers = (k - 1) * (math.log(b) + 2 * jnp.log(far)) + jnp.log(terms)
            log_erfc = math.log(2) + log_normal_tail(math.sqrt(2 * b) * far)
            logsf = jnp.logaddexp(log_erfc, logsf + log_powers)
        return logit_from_tail(x < 1, jnp.where(x < 1, logcdf, logsf))


class SpacingRatio(Law):
    """The smaller of two neighbouring gaps over the larger; see `spacing_ratios`.

    On (0, 1) the density is proportional to (r + r^2)^beta / (1 + r + r^2)^(1 + 3 beta / 2). It is
    exact for 3 x 3 Gaussian matrices, and close for large ones (Atas, Bogomolny, Giraud and Roux
    2013). Independent points have the mean 2 log 2 - 1 = 0.386.

    >>> print(f"{SpacingRatio().mean():.4f}")
    0.5359
    """

    _static = ("beta",)

    def __init__(self, beta: int = 1) -> None:
        self.beta = one_of(beta, "beta", (1, 2, 4))

    def _support(self) -> tuple[Array, Array]:
        return 0.0, 1.0

    def _typical(self) -> Array:
        return 0.5

    def _log_density(self, x: Array) -> Array:
        constant = {1: 27 / 4, 2: 81 * 3**0.5 / (2 * math.pi), 4: 729 * 3**0.5 / (2 * math.pi)}
        logs = self.beta * jnp.log(x + x**2) - (1 + 1.5 * self.beta) * jnp.log(1 + x + x**2)
        return math.log(constant[self.beta]) + logs

    def _logit(self, x: Array) -> Array:
        # The density is smooth up to both ends, so a short Gauss rule is exact to rounding.
        nodes, weights = gauss_legendre(24, x.dtype)
        start, length = jnp.stack([0 * x, x])[..., None], jnp.stack([x, 1 - x])[..., None]
        logs = self._log_density(start + length * nodes) + jnp.log(length * weights)
        below, above = jax.nn.logsumexp(logs, -1)
        return below - above


def spacing_ratios(eigenvalues: ArrayLike) -> Array:
    """For each two neighbouring gaps along the last axis, the smaller over the larger.

    Unlike the gaps themselves, these do not depend on the local density of eigenvalues.

    >>> spacing_ratios([0, 4, 1, 3])
    array([0.5, 0.5])
    """
    (values,) = as_floats(eigenvalues=eigenvalues)
    if values.ndim == 0 or values.shape[-1] < 3 or np.iscomplexobj(values):
        raise ValueError(f"Pass three or more real eigenvalues, not {values.dtype} {values.shape}.")
    xp = namespace(values)
    finite = xp.isfinite(values).all(-1, keepdims=True)
    gaps = xp.diff(xp.sort(xp.where(finite, values, np.nan), axis=-1), axis=-1)
    smaller, larger = (pick(gaps[..., 1:], gaps[..., :-1]) for pick in (xp.minimum, xp.maximum))
    ratios = smaller / (larger + (larger == 0))  # a triple tie counts as no repulsion at all
    if failed_alone(ratios, 1):
        raise ValueError("Every eigenvalue must be finite.")
    return ratios
