"""Chi variables without rejection: each is a polynomial in one normal variable.

The polynomial is the Cornish-Fisher series of the chi quantile at the normal's probability, taken
to rounding error. Having no loop and no branch, it fuses with the random bits into one kernel.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, einsum
from rmtjax._core.either import namespace, polynomial
from rmtjax.simulate._random import Source, log

# The series needs this many degrees of freedom. Fewer are reached by taking pairs away.
LEAST_DEGREES = 20
# From so many degrees on, so many terms put the cdf within 1e-14.
TERMS = {400: 10, 64: 16, 0: 24}


class Chis(NamedTuple):
    """Independent chi variables. Entry i of a draw does not depend on how many follow it."""

    coefficients: Array  # (terms, count), lowest power first
    rates: Array  # for the last entries, which have too few degrees: see `thinning_rates`

    @classmethod
    def of(cls, degrees: np.ndarray, dtype: np.dtype) -> "Chis":
        """`degrees` descend. Where they are not positive, the variable is zero."""
        degrees = np.maximum(degrees, 1e-30)
        few = degrees < LEAST_DEGREES
        raised = degrees + LEAST_DEGREES * few
        terms = next(terms for least, terms in TERMS.items() if raised.min() >= least)
        coefficients = quantile_coefficients(raised, terms)
        return cls(coefficients.astype(dtype), thinning_rates(degrees[few]).astype(dtype))

    def draw(self, source: Source, stream: int) -> Array:
        """Shape `(draws, count)`, from `stream` and the next."""
        values, log_shares = self._parts(source, stream)
        return values * self._pad(jnp.exp(log_shares), 1) if self.rates.size else values

    def draw_logs(self, source: Source, stream: int) -> Array:
        """The logs of `draw`, which stay finite however few the degrees."""
        values, log_shares = self._parts(source, stream)
        return log(values) + self._pad(log_shares, 0)

    def _parts(self, source: Source, stream: int) -> tuple[Array, Array]:
        dtype = self.coefficients.dtype
        normals = source.normal(stream, self.coefficients.shape[1:], dtype)
        waits = source.exponential(stream + 1, self.rates.shape, dtype)
        return polynomial(self.coefficients, normals), -einsum("dij,ij->di", waits, 1 / self.rates)

    def _pad(self, last: Array, value: float) -> Array:
        before = self.coefficients.shape[1] - len(self.rates)
        return jnp.pad(last, [(0, 0), (before, 0)], constant_values=value)


def thinning_rates(degrees: Array) -> Array:
    """chi(k) = chi(k + 2) exp(-E / k) for an exponential E. These are the k, up to the series."""
    return degrees[..., None] + np.arange(0, LEAST_DEGREES, 2, dtype=np.float32)


def quantile_coefficients(degrees: Array, terms: int) -> Array:
    """The chi quantile at the probability of a normal z, as a polynomial in z: `(terms, ...)`."""
    mode = (degrees - 1) ** 0.5
    table = _series()[:terms, : terms + 1].astype(mode.dtype)
    table = table.reshape(*table.shape, *[1] * mode.ndim)
    xp = namespace(mode)
    coefficients = polynomial(table, 1 / mode)
    return xp.concatenate([coefficients[:1] + mode, coefficients[1:]])


@functools.cache
def _series() -> np.ndarray:
    """W[j, i], where the quantile is 1/s + w and w = sum of W[j, i] s^j z^i, s = (k - 1)^(-1/2).

    Equating the densities gives (1 + s w)(w'' + z w') = (2 + s w) w w'^2. Its term in s^j is
    W_j'' - z W_j' - W_j, plus terms in the earlier W.
    """
    terms = max(TERMS.values())
    powers = np.arange(terms + 3)  # room for every product, so that flat arrays can be convolved
    slope, times_z = np.diag(powers[1:], -1), np.eye(len(powers), k=1)
    linear = slope @ slope - np.diag(powers + 1)
    w = np.zeros((terms, len(powers)))
    w[0, 1] = 0.5**0.5

    def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.convolve(a.ravel(), b.ravel())[: a.size].reshape(a.shape)

    for j in range(1, terms):
        known = w[: j + 1]
        sw, dw = np.roll(known, 1, axis=0), known @ slope
        left, right = dw @ (slope + times_z), times(known, times(dw, dw))
        residual = left - 2 * right + times(sw, left - right)
        w[j] = -np.linalg.solve(linear.T, residual[j])
    return w
