"""The main job: which principal components are real, and how strong."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, is_jax, is_traced, working_dtype
from rmtjax._core.cache import compiled
from rmtjax._core.members import flattened, with_batch
from rmtjax._core.placement import on_host_or_staged
from rmtjax.inference.assemble import fit_tables, fit_without_rows
from rmtjax.inference.host import fit_on_host
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.problem import (
    Data,
    Problem,
    leading_array,
    problem_of,
    raise_if_failed,
    sharded_as_batch,
)
from rmtjax.inference.result import SpikeFit, Status
from rmtjax.linalg import Moments, Spectrum
from rmtjax.linalg.chunks import loop

# Under XLA the fit holds about ten times the tables that it is working on.
MOST_ENTRIES_AT_ONCE = 2**24


def fit_spikes(
    data: ArrayLike | Moments | Spectrum,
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
            map or SciPy sparse matrix; `Moments`; a covariance matrix, with `dof`; or a `Spectrum`.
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
    choices = {"rank": rank, "alpha": alpha, "noise": noise, "center": center, "max_rank": max_rank}
    choices |= {"method": method, "optimizer": optimizer, "dof": dof, "weights": weights}
    problem = problem_of(data, "data", needs_rows=False, **choices)
    fit = solved(problem)
    if np.ndim(fit.rank) or is_traced(fit):
        return fit
    raise_if_failed(fit, problem, "data")
    rank = int(fit.rank)
    names: tuple[str, ...] = "spikes", "pvalues", "overlaps", "components", "scores_by_component"
    names += "variance_share", "standardized_variance_share"
    parts = {name: _head(getattr(fit, name), rank) for name in names}
    parts["noise"] = fit.noise._replace(signal_share=_head(fit.noise.signal_share, rank))
    if not is_jax(fit):
        parts |= {"rank": rank, "status": Status(int(fit.status))}
    return dataclasses.replace(
        fit, **parts, labels=problem.labels, rank_given=problem.plan.rank is not None
    )


def estimate_rank(
    data: ArrayLike | Moments | Spectrum,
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


def solved(problem: Problem) -> SpikeFit:
    """The fit as it is for a stack: padded, with no labels, and NaN where it failed."""
    return on_host_or_staged(fit_on_host, _staged, problem.data, problem.given, plan=problem.plan)


@compiled
def _staged(data: Data, given: Given, *, plan: Plan) -> SpikeFit:
    return sharded_as_batch(functools.partial(_in_jax, plan=plan), data)(data, given)


def _in_jax(data: Data, given: Given, plan: Plan) -> SpikeFit:
    array, batch = leading_array(data)
    if isinstance(data, Spectrum | Moments):
        members = flattened(jax.tree.map(jnp.asarray, data), batch)
        return with_batch(fit_without_rows(members, given, plan), batch)
    tables = flattened(data.astype(working_dtype(array)), batch)
    return with_batch(_in_chunks(tables, given, plan), batch)


def _in_chunks(tables: Array, given: Given, plan: Plan) -> SpikeFit:
    """On one device only, since a loop over a sharded stack would gather it."""
    most = max(1, MOST_ENTRIES_AT_ONCE // math.prod(tables.shape[1:]))
    if jax.device_count() > 1 or len(tables) <= most:
        return fit_tables(tables, given, plan)
    fit = jax.jit(lambda chunk: fit_tables(chunk, given, plan))  # so that it is traced once
    structures = []

    def leaves_of_fit(chunk: Array) -> list[Array]:
        leaves, structure = jax.tree.flatten(fit(chunk))
        structures.append(structure)
        return leaves

    leaves = loop(leaves_of_fit, [tables], most)
    return jax.tree.unflatten(structures[0], leaves)
