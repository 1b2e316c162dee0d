"""The likelihood ratio of a spiked population against the identity, given the eigenvalues."""

import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax.inference.sphere import log_sphere_integral
from rmtjax.laws._parameters import one_of, positive
from rmtjax.laws.hciz import LIMIT, stacked_log_hciz
from rmtjax.linalg.hermitian import failed_alone


@boundary
def james_log_ratio(
    eigenvalues: ArrayLike, spikes: ArrayLike, dof: ArrayLike, beta: int = 1
) -> Array:
    """The log of the eigenvalues' density under a covariance Sigma, over that under the identity.

    With S the sample covariance and U a Haar rotation, the ratio is (James 1960, 1964)

        det(Sigma)^(-beta dof / 2) E exp(beta dof tr((I - inv(Sigma)) U S U*) / 2).

    Args:
        eigenvalues: all p eigenvalues of S, zeros included, shape `(..., p)`.
        spikes: the eigenvalues of Sigma that are not 1, shape `(..., k)`. They may be below 1.
        dof: the degrees of freedom.
        beta: 1 for real data, where k must be 1; 2 for complex data, with any k up to p.

    >>> print(james_log_ratio([5.0, 1.2, 0.8], [5.0], dof=50) > 0)
    True
    """
    beta = one_of(beta, "beta", (1, 2))
    values, spikes, dof = as_floats(eigenvalues=eigenvalues, spikes=spikes, dof=dof)
    spikes = spikes.reshape(spikes.shape or (1,))
    if values.ndim == 0 or np.iscomplexobj(values) or not 1 <= spikes.shape[-1] <= values.shape[-1]:
        raise ValueError(
            f"Pass p real eigenvalues and 1 to p spikes, not {values.shape} and {spikes.shape}."
        )
    if beta == 1 and spikes.shape[-1] > 1:
        raise ValueError(
            "For real data the ratio is exact only with one spike. spiked_log_likelihood "
            "approximates it for more."
        )
    result = _log_ratio(values, spikes, dof, beta=beta)
    if failed_alone(result, 0):
        raise ValueError(
            "The eigenvalues must be finite, and dof and the spikes positive. With several spikes, "
            f"for a = 1 - 1 / spikes and b = dof * eigenvalues, {LIMIT}."
        )
    return result


@compiled
def _log_ratio(values: Array, spikes: Array, dof: Array, *, beta: int) -> Array:
    p, k, samples = values.shape[-1], spikes.shape[-1], beta / 2 * dof[..., None]
    pulls, weights = 1 - 1 / spikes, samples * values
    if k == 1 and p > 1:
        exponents = jnp.sort(pulls * weights, axis=-1)
        gaps = exponents[..., -1:] - exponents[..., :-1]
        mean = exponents[..., -1] + log_sphere_integral(
            gaps, jnp.full_like(gaps, beta / 2), beta / 2
        )
    else:
        rest = jnp.zeros((*pulls.shape[:-1], p - k), pulls.dtype)
        mean = stacked_log_hciz(jnp.concatenate([pulls, rest], -1), weights)
    sound = positive(spikes).all(-1) & positive(dof) & jnp.isfinite(values).all(-1)
    return jnp.where(sound, mean - (samples * jnp.log(spikes)).sum(-1), jnp.nan)
