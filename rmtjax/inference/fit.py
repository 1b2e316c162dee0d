"""The main job: which principal components are real, and how strong."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of, is_jax, is_traced, working_dtype
from rmtjax._core.blocks import as_table
from rmtjax._core.cache import compiled
from rmtjax._core.checks import raise_if_not_finite, raise_if_out_of_range
from rmtjax._core.either import constant
from rmtjax._core.labels import labels_of, matched
from rmtjax._core.members import flattened, with_batch
from rmtjax._core.placement import on_host_or_staged
from rmtjax.inference import options
from rmtjax.inference.assemble import fit_spectra, fit_tables
from rmtjax.inference.host import fit_on_host
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.result import SpikeFit, Status
from rmtjax.linalg import Spectrum
from rmtjax.linalg.moments import degrees_of_freedom


def fit_spikes(
    data: ArrayLike | Spectrum,
    rank: int | None = None,
    alpha: float = 0.01,
    noise: str | ArrayLike = "auto",
    center: bool = True,
    max_rank: int | None = None,
    method: str = "likelihood",
    optimizer: Any = None,
    *,
    dof: ArrayLike = None,
    weights: ArrayLike = None,
) -> SpikeFit:
    """Find the principal components that are real, and their population eigenvalues.

    The model is Johnstone's (2001): a covariance whose eigenvalues are a few spikes, and the noise
    variance for all the rest. Sequential Tracy-Widom tests give the rank, and the likelihood of
    the eigenvalues gives the spikes. The result is differentiable in the data.

    Args:
        data: `(..., n, p)`, one sample a row, with NaN for missing values; a data frame, memory
            map or SciPy sparse matrix; or a `Spectrum`.
        rank: how many components to fit. By default, as many as are significant.
        alpha: the chance of finding a component in pure noise.
        noise: `"auto"` checks whether the noise is white, and whitens it if not. `"white"` takes
            it as white. A number, p numbers or a p x p matrix is its known variance or covariance.
        center: subtract the column means.
        max_rank: the most components to keep; for a stack or under a trace, the arrays' length.
        method: `"likelihood"`, or the closed-form `"inversion"`.
        optimizer: any of optax's, in place of the default Newton's method.
        dof: the degrees of freedom, if not n - 1; the covariance is divided by it.
        weights: one for each row, as in a weighted covariance.

    >>> X = np.random.default_rng(0).standard_normal((400, 100))
    >>> X[:, 0] *= 2
    >>> fit = fit_spikes(X)
    >>> print(fit.rank, fit.spikes.round(1), fit.noise_variance.round(1))
    1 [3.8] 1.0
    """
    if labels := labels_of(data):
        noise = matched(noise, labels.columns, "noise")
        weights = matched(weights, labels.rows, "weights", "row")
    if isinstance(data, Spectrum):
        batch, beta = data.eigenvalues.shape[:-1], data.beta
        given = options.given(noise, dof, weights, None, None)
        counts = (data.eigenvalues.shape[-1],) * 2
    else:
        data = as_table(data, "data")
        batch, (n, p), beta = data.shape[:-2], data.shape[-2:], beta_of(data)
        options.check_is_no_kernel(data.shape)
        given = options.given(noise, dof, weights, n, p)
        counts = min(degrees_of_freedom(data, center), p), min(n, p)
    choices = {"rank": rank, "alpha": alpha, "noise": noise, "center": center, "max_rank": max_rank}
    plan = options.plan(counts, given, beta, **choices, method=method, optimizer=optimizer)
    if is_traced(data, given) and not isinstance(data, Spectrum):
        plan = _narrowed(*constant((data, given)), plan)
    fit = on_host_or_staged(fit_on_host, _staged, data, given, plan=plan)
    if batch or is_traced(fit):
        return fit
    _raise_if_failed(fit, data, plan)
    rank = int(fit.rank)
    names: tuple[str, ...] = "spikes", "pvalues", "overlaps", "components", "scores_by_component"
    names += "variance_share", "standardized_variance_share"
    parts = {name: _head(getattr(fit, name), rank) for name in names}
    parts["noise"] = fit.noise._replace(signal_share=_head(fit.noise.signal_share, rank))
    if not is_jax(fit):
        parts |= {"rank": rank, "status": Status(int(fit.status))}
    return dataclasses.replace(fit, **parts, labels=labels)


def estimate_rank(
    data: ArrayLike | Spectrum,
    alpha: float = 0.01,
    noise: str | ArrayLike = "auto",
    center: bool = True,
    max_rank: int | None = None,
    *,
    dof: ArrayLike = None,
    weights: ArrayLike = None,
) -> Array:
    """How many components are real: the `rank` of `fit_spikes`, with the same arguments.

    >>> estimate_rank(np.random.default_rng(0).standard_normal((100, 25)))
    0
    """
    known = {"dof": dof, "weights": weights}
    return fit_spikes(data, None, alpha, noise, center, max_rank, "inversion", **known).rank


def _head(array: Array, count: int) -> Array:
    if is_jax(array) and len(array) > count:  # slicing a JAX array would compile a program
        with jax.core.eval_context():
            return jax.device_put(np.asarray(array)[:count], array.sharding)
    return None if array is None else array[:count]


def _narrowed(data: Array, given: Given, plan: Plan) -> Plan:
    """Under `grad` outside `jit` the data have values: compile only the parts that they need."""
    quick = plan._replace(method="inversion", optimizer=None)
    fit = on_host_or_staged(fit_on_host, lambda *_, **__: None, data, given, plan=quick)
    if fit is None:
        return plan
    noise = jax.tree.map(np.asarray, fit.noise)
    needs = (
        noise.missing,
        noise.whitened,
        [noise.row_correlation.any(), noise.column_correlation.any()],
    )
    gaps, smooth, filters = (bool(np.any(need)) for need in needs)
    return plan._replace(noise=plan.noise._replace(gaps=gaps, smooth=smooth, filters=filters))


@compiled
def _staged(data: Array | Spectrum, given: Given, *, plan: Plan) -> SpikeFit:
    array, own_axes = (data.eigenvalues, 1) if isinstance(data, Spectrum) else (data, 2)
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return _in_jax(data, given, plan)
    # On explicit mesh axes, leave the inside to XLA, and shard the results as the batch was.
    by_batch = sharding.update(spec=jax.P(*sharding.spec[:-own_axes]))
    return jax.sharding.auto_axes(functools.partial(_in_jax, plan=plan), out_sharding=by_batch)(
        data, given
    )


def _in_jax(data: Array | Spectrum, given: Given, plan: Plan) -> SpikeFit:
    if isinstance(data, Spectrum):
        batch = data.eigenvalues.shape[:-1]
        spectra = flattened(jax.tree.map(jnp.asarray, data), batch)
        return with_batch(fit_spectra(spectra, given, plan), batch)
    batch, data = data.shape[:-2], data.astype(working_dtype(data))
    fit = fit_tables(flattened(data, batch), given, plan)
    return with_batch(fit, batch)


def _raise_if_failed(fit: SpikeFit, data: Array | Spectrum, plan: Plan) -> None:
    if int(fit.status) == Status.RANDOM_WALK:
        raise ValueError(
            "The columns wander like prices or other random walks (each row has correlation "
            f"{float(fit.noise.row_correlation):.3f} with the last), which gives large components "
            "that mean nothing. Take differences, or log returns, and fit those."
        )
    if int(fit.status) != Status.BAD_INPUT:
        return
    values = np.asarray(fit.spectrum.eigenvalues)
    if np.isfinite(values).all():
        options.check_rank(plan.rank or 0, int((values > 0).sum()))
    if isinstance(data, Spectrum):
        raise ValueError("The eigenvalues must be finite, and not all zero.")
    raise_if_not_finite(data, "data", allow_nan=True)
    raise_if_out_of_range(data, "data")
    raise ValueError(
        "There is nothing to fit: every column is constant or empty, or fewer than two rows "
        "have values and weight."
    )
