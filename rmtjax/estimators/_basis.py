"""Data as their coefficients in an orthonormal basis."""

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_traced
from rmtjax._core.either import choose, matmul, namespace
from rmtjax._core.labels import matched_columns
from rmtjax.estimators._tables import column_means, filled
from rmtjax.inference import options
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.problem import Problem, leading_array
from rmtjax.inference.screening.screen import without_gaps
from rmtjax.linalg import Moments


def as_basis(basis: ArrayLike, problem: Problem) -> Array:
    table = leading_array(problem.data)[0]
    basis = matched_columns(basis, problem.labels.columns, "basis") if problem.labels else basis
    (basis,), p = as_floats(basis=basis), table.shape[-1]
    if basis.ndim != 2 or not 1 <= len(basis) <= basis.shape[1] == p:
        raise ValueError(f"basis must have 1 to {p} rows of {p} entries, not shape {basis.shape}.")
    if np.iscomplexobj(basis) and not np.iscomplexobj(table):
        raise ValueError("A complex basis needs complex data. For real data use a cosine basis.")
    if not is_traced(basis):
        rows, probes = np.asarray(basis), np.random.default_rng(0).standard_normal((len(basis), 2))
        if not np.allclose(rows @ (rows.conj().T @ probes), probes, rtol=0, atol=1e-3):
            raise ValueError("The rows of basis must be orthonormal.")
    return basis


def in_basis(problem: Problem, basis: Array, max_rank: int | None) -> Problem:
    """With the sizes, and any known noise, of the coefficients."""
    given, plan = problem.given, problem.plan
    options.check_rank(plan.rank or 0, len(basis))
    size = plan.size if max_rank is not None else min(plan.size, len(basis) - 1)
    if given.covariance is not None:
        given = given._replace(covariance=_turned(given.covariance, basis))
    elif np.ndim(given.variances):
        covariance = matmul(basis.conj() * given.variances, basis.T)
        given = given._replace(variances=None, covariance=covariance)
    # What the table was found not to need, its coefficients may.
    noise = plan.noise._replace(smooth=True, filters=True)
    return problem._replace(given=given, plan=plan._replace(size=size, noise=noise))


def _turned(covariance: Array, basis: Array) -> Array:
    return matmul(matmul(basis.conj(), covariance), basis.T)


def coefficients(
    members: Array | Moments, basis: Array, given: Given, plan: Plan
) -> tuple[Array | Moments, Array]:
    """And the columns' means. A gap would spread to every coefficient, so it is filled first."""
    if isinstance(members, Moments):
        turned = _turned(members.covariance, basis)
        return Moments.from_covariance(turned, members.dof), members.mean
    xp, tables, center = namespace(members), members, plan.noise.center
    seen = ~xp.isnan(tables)
    present, empty = seen.any(2, keepdims=True), ~seen.any(1, keepdims=True)
    if plan.noise.gaps:
        whole = choose(
            seen.all(), lambda: members, lambda: filled(without_gaps(members), seen | empty, center)
        )
        tables = xp.where(empty | ~present, xp.nan, whole)
    weights = present if given.weights is None else present * given.weights[:, None]
    return matmul(tables, basis.conj().T), column_means(without_gaps(tables), weights, center)[:, 0]
