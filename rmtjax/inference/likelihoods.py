"""Log-likelihoods of a spectrum, for users' own models and optimisers."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_traced
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax._core.either import epsilon, first
from rmtjax.inference.sphere import log_sphere_integral, stirling_remainder
from rmtjax.inference.spiked_model import Evidence, divergence, geometry, pair_integral
from rmtjax.laws.largest_wishart_root import edge_and_scale
from rmtjax.laws.tracy_widom import TracyWidom
from rmtjax.linalg import Spectrum


@boundary
def mp_log_likelihood(spectrum: Spectrum, variance: ArrayLike) -> Array:
    """The exact joint log density of the ordered eigenvalues of white noise.

    With m and M the smaller and larger of `dof` and `p`, the density is proportional to

        prod l^(beta (M - m + 1) / 2 - 1) exp(-beta dof l / (2 variance)) prod |l - l'|^beta.

    Its mode for large p is the Marchenko-Pastur law. Unlike a sum of Marchenko-Pastur log
    densities, it is finite past the edge and its maximum is unbiased. James (1964).

    >>> print(f"{mp_log_likelihood(Spectrum([3.0], dof=2), 1.0):.4f}")  # an exponential law
    -3.0000
    """
    return _white(*checked_arrays(spectrum, variance=variance), beta=spectrum.beta)


@boundary
def tw_log_likelihood(spectrum: Spectrum, variance: ArrayLike) -> Array:
    """The Tracy-Widom log density of the largest eigenvalue of white noise.

    It is the density of s = (dof l / variance - centre) / scale, times ds / dl. Johnstone (2001).

    >>> white = Spectrum([2.0, 1.0, 0.5], dof=20)
    >>> bool(tw_log_likelihood(white, 1.2) > tw_log_likelihood(white, 0.3))
    True
    """
    return _largest(*checked_arrays(spectrum, variance=variance), beta=spectrum.beta)


@boundary
def spiked_log_likelihood(spectrum: Spectrum, spikes: ArrayLike, variance: ArrayLike) -> Array:
    """The joint log density of the eigenvalues, with the spikes' directions integrated out.

    The population eigenvalues are `spikes`, of shape `(..., k)` and in any order, and `variance`
    for the other p - k. It is exact for one spike (Onatski, Moreira and Hallin 2013) and an
    approximation for more. Where every spike equals `variance` it is `mp_log_likelihood`.
    A spike below `variance` is outside the model: there a smooth penalty leads an optimiser back.

    >>> spiked = Spectrum([5.0, 1.2, 0.8], dof=50)
    >>> bool(spiked_log_likelihood(spiked, [5.0], 1.0) > mp_log_likelihood(spiked, 7 / 3))
    True
    """
    values, dof, p, spikes, variance = checked_arrays(spectrum, spikes=spikes, variance=variance)
    spikes = spikes.reshape(spikes.shape or (1,))
    if spikes.shape[-1] >= (count := spectrum.eigenvalues.shape[-1]):
        raise ValueError(
            f"{count} eigenvalues allow at most {count - 1} spikes, not {spikes.shape[-1]}."
        )
    return _spiked(values, dof, p, spikes, variance, beta=spectrum.beta)


def checked_arrays(spectrum: Spectrum, **parameters: ArrayLike) -> tuple[Array, ...]:
    """The spectrum's eigenvalues, `dof` and `p`, then the parameters, in one working dtype."""
    if not isinstance(spectrum, Spectrum):
        raise ValueError("Pass a Spectrum: rmtjax.spectrum(X), or Spectrum(eigenvalues, dof=...).")
    if spectrum.trace is not None:
        raise ValueError("A likelihood needs all the eigenvalues, not only the largest.")
    values, dof, p, *arrays = as_floats(
        eigenvalues=spectrum.eigenvalues, dof=spectrum.dof, p=spectrum.p, **parameters
    )
    if np.iscomplexobj(values):
        raise ValueError(f"{' and '.join(parameters)} must be real.")
    if values.ndim == 1 and not is_traced(values, dof, arrays):
        if math.isnan(dof):
            raise ValueError("A likelihood needs the spectrum's dof. fit_spikes can estimate it.")
        for name, array in zip(parameters, arrays, strict=True):
            is_single = array.ndim <= (0 if name == "variance" else 1)
            if is_single and not ((array > 0) & (array < math.inf)).all():
                raise ValueError(f"{name} must be positive and finite, not {array}.")
    return values, dof, p, *arrays


def _white_peak(values: Array, dof: Array, p: Array, beta: int) -> Array:
    """The white log density at its best variance, with the terms of order dof * p cancelled."""
    a, larger = beta / 2, jnp.maximum(dof, p)[..., None]
    count = jnp.minimum(jnp.ceil(jnp.minimum(dof, p)), values.shape[-1])
    exists, m = first(count, values.shape[-1]), count[..., None]
    mean = values.sum(-1, keepdims=True) / m
    floor = epsilon(values)  # or a tie or a zero would give minus infinity
    t = jnp.maximum(values / mean, floor)
    j = jnp.arange(1, values.shape[-1] + 1, dtype=values.dtype)
    gaps = jnp.maximum(t[..., :, None] - t[..., None, :], floor)
    repulsion = beta * jnp.where(j[:, None] < j, jnp.log(gaps), 0).sum(-2)
    shape = -(a * (larger - m + 1) - 1) * divergence(-jnp.log(t))
    x, short = a * jnp.maximum(larger - m + j, 1), a * jnp.maximum(m - j, 0)
    norm = -x * jnp.log1p(-short / (a * larger)) - short + jnp.log(x / (2 * math.pi)) / 2
    norm += short * jnp.log(a * larger) - stirling_remainder(x)
    norm += math.lgamma(1 + a) - gammaln(1 + a * j) + jnp.log(j / mean)
    return jnp.where(exists, norm + shape + repulsion, 0).sum(-1)


@compiled
def _white(values: Array, dof: Array, p: Array, variance: Array, *, beta: int) -> Array:
    miss = divergence(jnp.log(variance / (values.sum(-1) / p)))
    return _white_peak(values, dof, p, beta) - beta / 2 * dof * p * miss


@compiled
def _largest(values: Array, dof: Array, p: Array, variance: Array, *, beta: int) -> Array:
    edge, scale = edge_and_scale(dof, p, beta)
    s = (dof * values[..., 0] / variance - edge) / scale
    return TracyWidom(beta).logpdf(s) + jnp.log(dof / (variance * scale))


@compiled
def _spiked(
    values: Array, dof: Array, p: Array, spikes: Array, variance: Array, *, beta: int
) -> Array:
    k = spikes.shape[-1]
    if k == 0:
        return _white(values, dof, p, variance, beta=beta)
    evidence = Evidence(values, dof, p, jnp.full(dof.shape, k), jnp.full_like(dof, jnp.nan))
    shape, level = geometry(evidence, k, beta, exact=True), evidence.level
    log_noise, samples = jnp.log(variance / level)[..., None], shape.samples[..., None]

    def by_spikes(excess: Array) -> Array:
        theta = (-samples * jnp.exp(-log_noise) * jnp.expm1(-excess))[..., None]
        rate = samples * jnp.exp(-log_noise - excess)
        x, half = jnp.broadcast_arrays(theta * shape.gaps, shape.half)
        apart = (rate[..., None, :] - rate[..., None]) * shape.pair_gaps
        pairs = pair_integral(apart, beta)[0] - pair_integral(theta * shape.pair_gaps, beta)[0]
        miss = divergence(log_noise + excess - shape.log_top)
        return (log_sphere_integral(x, half, beta / 2) + pairs.sum(-1) - samples * miss).sum(-1)

    excess = -jnp.sort(-jnp.log(spikes / variance[..., None]))
    above = jnp.where(excess >= 0, excess, 0)
    value, tangent = jax.jvp(by_spikes, (above,), (excess - above,))
    value += tangent - (samples / 2 * (excess - above) ** 2).sum(-1)
    value -= shape.noise_samples * divergence(log_noise[..., 0])
    mean = values.sum(-1) / p / level
    gain = shape.samples * (p * jnp.log(mean) - shape.log_top.sum(-1))
    return value + (_white_peak(values, dof, p, beta) + gain)
