"""The shape of every law of one real variable.

A law supplies its support, its log density, and the logit of its cdf, log(cdf / sf): one
number that keeps both tails to full relative precision. The public methods follow from those.
"""

from collections.abc import Iterable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, is_jax
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary, host_arithmetic
from rmtjax.laws._parameters import Parameterised, draws_shape
from rmtjax.laws._quadrature import gauss_legendre
from rmtjax.laws._quantile import inverse_logit
from rmtjax.simulate._checks import as_key, draws_dtype


class Law(Parameterised):
    # Host input is cut and padded to these lengths, so that a new shape compiles nothing.
    _block_sizes: ClassVar[tuple[int, ...]] = (16, 1024, 65536)
    # Whether one law goes through the program for a stack of them, to save compiling another.
    _always_stacked: ClassVar[bool] = False

    def pdf(self, x: ArrayLike) -> Array:
        """The density (of the continuous part, if there is an atom at zero)."""
        return self._evaluate("_pdf", x=x)

    def logpdf(self, x: ArrayLike) -> Array:
        """The log of `pdf`, finite where that underflows."""
        return self._evaluate("_logpdf", x=x)

    def cdf(self, x: ArrayLike) -> Array:
        """P(X <= x)."""
        return self._evaluate("_cdf", x=x)

    def logcdf(self, x: ArrayLike) -> Array:
        """log P(X <= x), finite where `cdf` underflows."""
        return self._evaluate("_logcdf", x=x)

    def sf(self, x: ArrayLike) -> Array:
        """P(X > x), the p-value of x."""
        return self._evaluate("_sf", x=x)

    def logsf(self, x: ArrayLike) -> Array:
        """log P(X > x), finite where `sf` underflows."""
        return self._evaluate("_logsf", x=x)

    def ppf(self, q: ArrayLike) -> Array:
        """The least x with `cdf(x) >= q`."""
        return self._evaluate("_ppf", q=q)

    def isf(self, q: ArrayLike) -> Array:
        """The least x with `sf(x) <= q`: the critical value at level q."""
        return self._evaluate("_isf", q=q)

    def mean(self) -> Array:
        return self._describe("_moments")[0]

    def var(self) -> Array:
        return self._describe("_moments")[1]

    def support(self) -> tuple[Array, Array]:
        """The ends of the continuous part."""
        return self._describe("_support")

    @boundary
    def sample(self, key: Any, shape: int | Iterable[int] = ()) -> Array:
        """Draws of shape `shape`, followed by the parameters' shape. `key` may be a seed."""
        return self._sample(key, draws_shape(shape, self._shape))

    # What a law supplies. `x` lies strictly inside the support.

    def _support(self) -> tuple[Array, Array]:
        raise NotImplementedError

    def _log_density(self, x: Array) -> Array:
        raise NotImplementedError

    def _logit(self, x: Array) -> Array:
        raise NotImplementedError

    def _typical(self) -> Array:
        """A point well inside the support."""
        raise NotImplementedError

    # What a law may improve on.

    def _moments(self) -> tuple[Array, Array]:
        """By quadrature between far quantiles, in an angle that smooths square-root edges."""
        typical = jnp.broadcast_to(self._typical(), self._shape)
        across = (-1,) + (1,) * typical.ndim
        far = np.log(jnp.finfo(typical.dtype).eps) * np.array([1, -1], typical.dtype)
        low, high = inverse_logit(*jax.lax.stop_gradient((self, far.reshape(across) + 0 * typical)))
        nodes, weights = (part.reshape(across) for part in gauss_legendre(96, typical.dtype))
        x = low + (high - low) * np.sin(np.pi / 2 * nodes) ** 2
        mass = weights * np.sin(np.pi * nodes) * self._pdf(x)
        mass /= mass.sum(0)
        mean = jnp.sum(mass * x, 0)
        return mean, jnp.sum(mass * (x - mean) ** 2, 0)

    def _logit_and_slope(self, x: Array) -> tuple[Array, Array]:
        logit = self._logit(x)
        return logit, jnp.exp(self._log_density(x) - log_sigmoid(logit) - log_sigmoid(-logit))

    def _logit_and_rough_slope(self, x: Array) -> tuple[Array, Array]:
        """For the search for a quantile, where three digits of the slope are plenty."""
        return self._logit_and_slope(x)

    def _sample(self, key: Any, shape: tuple[int, ...]) -> Array:
        logit = jax.random.logistic(as_key(key), shape, draws_dtype(key, self))
        return _apply(*self._with(logit=logit), method="_draw")

    # What follows.

    def _inside(self, x: Array) -> tuple[Array, Array]:
        """Where x is in the support, and x with a harmless value elsewhere."""
        low, high = self._support()
        inside = (low < x) & (x < high)
        return inside, jnp.where(inside, x, jax.lax.stop_gradient(self._typical()))

    def _logit_everywhere(self, x: Array) -> Array:
        inside, safe = self._inside(x)
        outside = jax.lax.stop_gradient((x - self._typical()) * jnp.inf)
        return jnp.where(inside, self._logit(safe), outside)

    def _logpdf(self, x: Array) -> Array:
        inside, safe = self._inside(x)
        outside = jax.lax.stop_gradient(jnp.minimum(x, -jnp.inf))  # NaN stays NaN
        return jnp.where(inside, self._log_density(safe), outside)

    def _pdf(self, x: Array) -> Array:
        return jnp.exp(self._logpdf(x))

    def _cdf(self, x: Array) -> Array:
        return sigmoid(self._logit_everywhere(x))

    def _sf(self, x: Array) -> Array:
        return sigmoid(-self._logit_everywhere(x))

    def _logcdf(self, x: Array) -> Array:
        return log_sigmoid(self._logit_everywhere(x))

    def _logsf(self, x: Array) -> Array:
        return log_sigmoid(-self._logit_everywhere(x))

    def _ppf(self, q: Array) -> Array:
        return self._quantile(q, 1 - q)

    def _isf(self, q: Array) -> Array:
        return self._quantile(1 - q, q)

    def _draw(self, logit: Array) -> Array:
        return self._quantile(sigmoid(logit), sigmoid(-logit))

    def _quantile(self, below: Array, above: Array) -> Array:
        """The point that splits the mass in the ratio `below` to `above`."""
        inside = (below > 0) & (above > 0)
        logit = jnp.log(jnp.where(inside, below, 1)) - jnp.log(jnp.where(inside, above, 1))
        low, high = self._support()
        end = jnp.where(below == 0, low, jnp.where(above == 0, high, jnp.nan))
        return jnp.where(inside, inverse_logit(self, jnp.where(inside, logit, jnp.nan)), end)

    def _evaluate(self, method: str, **argument: ArrayLike) -> Array:
        law, x = self._with(**argument)
        (name,) = argument
        if np.iscomplexobj(x):
            raise ValueError(f"{name} must be real.")
        try:
            shape = np.broadcast_shapes(x.shape, law._shape)
        except ValueError:
            message = f"{name} has shape {x.shape}, which does not fit the law's {law._shape}."
            raise ValueError(message) from None
        if is_jax(law, x) or 0 in shape:
            return boundary(_apply)(law, x, method=method)
        if name == "q" and shape == () and not 0 <= x <= 1:
            raise ValueError(f"q must be a probability, from 0 to 1, not {x}.")
        return law._on_host(np.broadcast_to(x, shape), method).reshape(shape)[()]

    def _on_host(self, x: np.ndarray, method: str) -> np.ndarray:
        return _apply_in_blocks(self, x, method)

    def _describe(self, method: str) -> tuple[Array, ...]:
        return boundary(_describe)(*self._with(), method=method)


class LogitLaw(Law):
    """A law whose density is found by differentiating its logit."""

    def _log_density(self, x: Array) -> Array:
        logit, slope = self._logit_and_slope(x)
        return jnp.log(slope) + log_sigmoid(logit) + log_sigmoid(-logit)

    def _logit_and_slope(self, x: Array) -> tuple[Array, Array]:
        return jax.jvp(self._logit, (x,), (jnp.ones_like(x),))


def log_sigmoid(z: Array) -> Array:
    return -jnp.logaddexp(0, -z)


@jax.custom_jvp
def sigmoid(z: Array) -> Array:
    """Unlike JAX's, its derivative keeps its relative precision in both tails."""
    return 1 / (1 + jnp.exp(-z))


sigmoid.defjvps(lambda tangent, value, z: tangent * (value * sigmoid(-z)))


@compiled
def _apply(law: Law, x: Array, *, method: str) -> Array:
    x = jnp.broadcast_to(x, np.broadcast_shapes(x.shape, law._shape))
    return law._nan_if_invalid(getattr(law, method)(x)).astype(x.dtype)


@compiled
def _describe(law: Law, *, method: str) -> tuple[Array, ...]:
    dtype = jnp.result_type(*jax.tree.leaves(law), 1.0)
    values = getattr(law, method)()
    return tuple(law._nan_if_invalid(jnp.full(law._shape, value, dtype)) for value in values)


def _apply_in_blocks(law: Law, x: np.ndarray, method: str) -> np.ndarray:
    # The smallest block that needs only a few calls.
    size = next((size for size in law._block_sizes if x.size <= 8 * size), law._block_sizes[-1])

    def blocks(array: np.ndarray, own_axes: int) -> list[np.ndarray]:
        own = array.shape[array.ndim - own_axes :]
        rows = np.broadcast_to(array, x.shape + own).reshape(-1, *own)
        *full, rest = (rows[start : start + size] for start in range(0, x.size, size))
        return [*full, np.concatenate([rest, np.full((size - len(rest), *own), np.nan)])]

    leaves, static = law._flatten()
    laws = [law] * -(-x.size // size)
    if law._shape or law._always_stacked:
        columns = map(blocks, leaves, law._leaves.values())
        laws = [law._unflatten(static, row) for row in zip(*columns, strict=True)]
    with host_arithmetic():
        results = [_apply(*row, method=method) for row in zip(laws, blocks(x, 0), strict=True)]
        return np.concatenate(results)[: x.size]
