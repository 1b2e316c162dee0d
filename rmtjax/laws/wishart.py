"""The Wishart law of a matrix of sums of squares and products."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import gammaln

from rmtjax._core.arrays import Array, ArrayLike, as_numbers, is_jax, is_traced, matmul
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax.laws._parameters import Parameterised, draws_shape, one_of, positive
from rmtjax.linalg.hermitian import (
    adjoint,
    as_square,
    failed_alone,
    hermitian_part,
    is_sound,
    raise_if_unsound,
)
from rmtjax.simulate._checks import as_key, draws_dtype
from rmtjax.simulate._random import Source, key_words
from rmtjax.simulate.chi import LEAST_DEGREES, TERMS, Chis, quantile_coefficients, thinning_rates


class Wishart(Parameterised):
    """The sum of x x* over `dof` Gaussian vectors x with covariance `scale`, shape `(..., p, p)`.

    For dof > p - 1 the density is proportional to

        det(W)^(beta (dof - p + 1) / 2 - 1) exp(-beta tr(inv(scale) W) / 2),

    where `beta` is 1 for real vectors and 2 for complex; by default the dtype of `scale` decides.
    A smaller whole `dof` gives singular matrices, which can be drawn and have no density.
    Wishart (1928), Goodman (1963).

    >>> law = Wishart(10, np.eye(2))
    >>> print(f"{law.logpdf(law.mean()):.4f}", law.sample(0, 5).shape)
    -7.0175 (5, 2, 2)
    """

    _leaves: ClassVar = {"dof": 0, "scale": 2}
    _static = ("beta",)
    dof: Array
    scale: Array

    def __init__(self, dof: ArrayLike, scale: ArrayLike, beta: int | None = None) -> None:
        scale = as_square(scale, "scale")
        options = (2,) if np.iscomplexobj(scale) else (1, 2)
        self.beta = one_of(options[0] if beta is None else beta, "beta", options)
        self._store(dof=dof, scale=scale)
        if self._shape == () and not is_traced(self):
            raise_if_unsound(scale.astype(np.result_type(scale.dtype, np.float32)), "scale")
            if failed_alone(boundary(_factor)(self._with()[0].scale), 2):
                raise ValueError("scale must be positive definite.")

    def _requirements(self) -> dict[str, Array]:
        dof, p = self.dof.real, self.scale.shape[-1]
        exists = positive(dof) & ((dof > p - 1) | (dof % 1 == 0))
        return {f"dof must be a positive whole number, or above p - 1 = {p - 1}": exists}

    @boundary
    def mean(self) -> Array:
        (law,) = self._with()
        return law._nan_if_invalid(law.dof[..., None, None] * law.scale, 2)

    @boundary
    def logpdf(self, W: ArrayLike) -> Array:
        """The log density of matrices `(..., p, p)`; minus infinity unless positive definite."""
        W, p = as_numbers(W, "W"), self.scale.shape[-1]
        if W.shape[-2:] != (p, p):
            raise ValueError(f"W must have shape (..., {p}, {p}), not {W.shape}.")
        if np.iscomplexobj(W) and self.beta == 1:
            raise ValueError("W is complex and the law is real. Pass beta=2.")
        law, W = self._with(W=W)
        result = _logpdf(law, W)
        if failed_alone(result, 0):
            raise_if_unsound(W, "W")
            raise ValueError(
                f"With dof = {self.dof} and p = {p}, W is singular and has no density."
            )
        return result

    @boundary
    def sample(self, key: Any, shape: int | Iterable[int] = ()) -> Array:
        """Matrices of shape `(*shape, ..., p, p)`, by Bartlett's decomposition."""
        like = jnp.zeros((), draws_dtype(key, self)) if is_jax(key) else 0.0
        law, _ = self._with(like=like)
        return _sample(law, as_key(key), shape=draws_shape(shape, self._shape))


@compiled
def _factor(matrices: Array) -> Array:
    """Cholesky's; NaN for a matrix that is not Hermitian and positive definite."""
    return jnp.where(is_sound(matrices)[..., None, None], jnp.linalg.cholesky(matrices), jnp.nan)


@compiled
def _logpdf(law: Wishart, W: Array) -> Array:
    p, half, dof = W.shape[-1], law.beta / 2, law.dof.real
    root, scale_root = jnp.broadcast_arrays(_factor(W), _factor(law.scale))
    log_det, log_det_scale = (
        2 * jnp.log(jnp.linalg.diagonal(factor).real).sum(-1) for factor in (root, scale_root)
    )
    whitened = solve_triangular(scale_root, root, lower=True)
    trace = (whitened * whitened.conj()).real.sum((-2, -1))
    log_gamma = gammaln(half * (dof[..., None] - jnp.arange(p))).sum(-1)
    constant = half * (p * dof * math.log(half) - p * (p - 1) / 2 * math.log(math.pi)) - log_gamma
    result = (half * (dof - p + 1) - 1) * log_det - half * (trace + dof * log_det_scale) + constant
    sound = is_sound(W) & ~jnp.isnan(log_det_scale) & (dof > p - 1)
    return jnp.where(sound, jnp.where(jnp.isnan(log_det), -jnp.inf, result), jnp.nan)


@compiled
def _sample(law: Wishart, key: Array, *, shape: tuple[int, ...]) -> Array:
    p, real = law.scale.shape[-1], law.dof.real.dtype
    dtype = real if law.beta == 1 else np.promote_types(real, np.complex64)
    degrees = law.dof.real[..., None] - jnp.arange(p)
    draws = math.prod(shape[: len(shape) - len(law._shape)])
    source = Source(key_words(key), jnp.arange(draws, dtype=np.uint32))
    flat = jnp.broadcast_to(law.beta * jnp.where(degrees > 0, degrees, 1), (*law._shape, p)).ravel()
    chis = Chis(
        quantile_coefficients(flat + LEAST_DEGREES, max(TERMS.values())), thinning_rates(flat)
    )
    diagonal = chis.draw(source, stream=1).reshape(*shape, p, 1) * law.beta**-0.5
    below = source.normal(0, (*law._shape, p, p), dtype)
    bartlett = jnp.tril(below.reshape(*shape, p, p), -1) + diagonal * jnp.eye(p, dtype=real)
    root = matmul(_factor(law.scale), bartlett * (degrees > 0)[..., None, :])
    return law._nan_if_invalid(hermitian_part(matmul(root, adjoint(root))), 2)
