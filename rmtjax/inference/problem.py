"""What was passed to the fit, or to an estimator that stands on it: read, matched and checked."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of, is_jax, is_traced
from rmtjax._core.blocks import as_table
from rmtjax._core.checks import raise_if_not_finite, raise_if_out_of_range
from rmtjax._core.either import constant, may, namespace
from rmtjax._core.labels import Labels, labels_of, matched
from rmtjax._core.placement import on_host_or_staged
from rmtjax._core.precision import stored_precision
from rmtjax.inference import options
from rmtjax.inference.host import fit_on_host
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.result import SpikeFit, Status
from rmtjax.linalg import Moments, Spectrum
from rmtjax.linalg.moments import degrees_of_freedom
from rmtjax.linalg.recognition import is_covariance, raise_if_covariance
from rmtjax.linalg.streams import raise_if_too_few

Data = Array | Moments | Spectrum
ASK_FOR_ROWS = "The rows themselves are needed."
ASK_FOR_DOF = "If it is one, pass its dof too: the number of samples less 1."


class Problem(NamedTuple):
    data: Data
    given: Given
    plan: Plan
    labels: Labels | None


def read_data(data: ArrayLike, dof: ArrayLike, center: bool, name: str) -> Data:
    """A table, a spectrum, or moments about the mean or zero. A covariance becomes moments."""
    if isinstance(data, Spectrum):
        return data
    if isinstance(data, Moments):
        raise_if_too_few(data, center)
        return data if center else data.about_zero()
    table = as_table(data, name)
    if dof is None:
        return samples_only(table, name, ASK_FOR_DOF)
    if table.shape[-1] != table.shape[-2]:
        return table
    if is_traced(seen := constant(table)):  # whose values cannot decide
        return Moments.from_covariance(table, dof)
    found = is_covariance(np.asarray(seen) if is_jax(seen) else seen)
    return Moments.from_covariance(data, dof) if found.any() else table


def samples_only(table: Array, name: str, remedy: str) -> Array:
    """A covariance raises; one among other members of a stack, or under a trace, is made NaN."""
    if table.shape[-1] != table.shape[-2]:
        return table
    raise_if_covariance(table, name, remedy)
    if (is_jax(table) and not is_traced(table) and table.ndim == 2) or not may(
        found := is_covariance(table)
    ):
        return table
    return namespace(table).where(found[..., None, None], np.nan, table)


def problem_of(
    data: ArrayLike,
    name: str,
    *,
    dof: ArrayLike,
    weights: ArrayLike,
    needs_rows: bool = False,
    **choices: Any,
) -> Problem:
    """`choices` are the other arguments of `fit_spikes`."""
    labels, given_as = labels_of(data), data
    if not needs_rows:
        data = read_data(data, dof, choices["center"], name)
    elif isinstance(data, Moments):
        raise ValueError(f"{name} holds only a covariance. {ASK_FOR_ROWS}")
    else:
        data = samples_only(as_table(data, name), name, ASK_FOR_ROWS)
    labels = data.labels if isinstance(data, Moments) else labels
    if labels:
        choices["noise"] = matched(choices["noise"], labels.columns, "noise")
        weights = matched(weights, labels.rows, "weights", "row")
    n = p = None
    if isinstance(data, Spectrum):
        beta, counts = data.beta, (data.eigenvalues.shape[-1],) * 2
        precision = stored_precision(data.eigenvalues)
    elif isinstance(data, Moments):
        p, beta, precision = data.p, beta_of(data.mean), data.precision
        most = p if is_traced(data.dof) else math.ceil(np.max(data.dof, initial=1))
        counts = min(most, p), min(most + 1, p)
        dof = dof if isinstance(given_as, Moments) else None
    else:
        (n, p), beta, precision = data.shape[-2:], beta_of(data), stored_precision(data)
        options.check_is_no_kernel(data.shape)
        counts = min(degrees_of_freedom(data, choices["center"]), p), min(n, p)
    given = options.given(choices["noise"], dof, weights, n, p)
    plan = options.plan(counts, given, beta, **choices)
    noise = plan.noise._replace(precision=precision)
    if isinstance(data, Moments):
        noise = noise._replace(samples=False, center=False, gaps=False)
    plan = plan._replace(noise=noise)
    if is_traced(data, given) and not isinstance(data, Spectrum):
        plan = _narrowed(*constant((data, given)), plan)
    return Problem(data, given, plan, labels)


def _narrowed(data: Data, given: Given, plan: Plan) -> Plan:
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


def leading_array(data: Data) -> tuple[Array, tuple[int, ...]]:
    """The data's largest array, and the axes of the stack."""
    if isinstance(data, Spectrum):
        return data.eigenvalues, data.eigenvalues.shape[:-1]
    array = data.sums.rounded.scatter if isinstance(data, Moments) else data
    return array, array.shape[:-2]


def sharded_as_batch(function: Callable[..., Any], data: Data) -> Callable[..., Any]:
    """On explicit mesh axes, leave the inside to XLA, and shard the results as the stack was."""
    array, batch = leading_array(data)
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return function
    by_batch = sharding.update(spec=jax.P(*sharding.spec[: len(batch)]))
    return jax.sharding.auto_axes(function, out_sharding=by_batch)


def raise_if_failed(fit: SpikeFit, problem: Problem, name: str) -> None:
    """Say why the fit of one data set failed, if it did."""
    data, plan = problem.data, problem.plan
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
        if data.trace is not None and (plan.rank or 0) > (
            known := np.isfinite(data.eigenvalues).sum()
        ):
            raise ValueError(f"rank={plan.rank} is too large: {known} eigenvalues were given.")
        raise ValueError("The eigenvalues must be finite, and not all zero.")
    if isinstance(data, Moments):
        raise_for_moments(data)
    raise_if_not_finite(data, name, allow_nan=True)
    raise_if_out_of_range(data, name)
    raise ValueError(
        "There is nothing to fit: every column is constant or empty, or fewer than two rows "
        "have values and weight."
    )


def raise_for_moments(moments: Moments) -> None:
    """Say why one covariance cannot be used."""
    matrix = np.asarray(moments.covariance)
    raise_if_not_finite(matrix, "The covariance", remedy="Moments cannot hold missing values.")
    deviations = abs(matrix.diagonal()) ** 0.5
    deviations += deviations == 0
    Spectrum.from_covariance(matrix / deviations / deviations[:, None], float(moments.dof))
    raise ValueError(
        f"The covariance is zero, or has a rank above dof = {float(moments.dof):g}. Check dof: it "
        "is the number of samples less 1."
    )
