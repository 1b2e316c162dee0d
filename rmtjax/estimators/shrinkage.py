"""Covariance matrices with their eigenvalues freed of sampling noise."""

import functools
from typing import Any

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of, is_traced
from rmtjax._core.either import centered, choose, constant, dot, epsilon, matmul, namespace, squared
from rmtjax._core.labels import labelled as with_labels
from rmtjax._core.labels import labels_of, matched
from rmtjax._core.members import take
from rmtjax._core.precision import stored_precision
from rmtjax.estimators._checks import as_dense, raise_for_table
from rmtjax.estimators._leverage import (
    Rows,
    freedom_of,
    in_even_groups,
    measured_sample,
    unevenness,
)
from rmtjax.estimators._oracle import best_eigenvalues
from rmtjax.estimators._principal import decomposed, principal
from rmtjax.estimators._sample import Sample, each, gaussian_sample, lone, total
from rmtjax.estimators._stacks import Outcome, each_member
from rmtjax.estimators._tables import Data, column_means, each_table
from rmtjax.estimators._units import Shrunk, in_like_units, misstates
from rmtjax.inference import options
from rmtjax.inference.problem import raise_for_moments, read_data
from rmtjax.inference.rank import running_maximum
from rmtjax.linalg import Moments
from rmtjax.linalg.hermitian import as_square, failed_alone, hermitian_part
from rmtjax.linalg.moments import degrees_of_freedom
from rmtjax.linalg.spectra import ROUNDING_LIMIT

# From this variance of the weights over their squared mean, the rows' own leverages are used.
UNEVEN_WEIGHTS = 0.02


def shrink_covariance(
    X: ArrayLike | Moments,
    loss: str = "frobenius",
    center: bool = True,
    *,
    weights: ArrayLike = None,
    dof: ArrayLike = None,
    labelled: bool = False,
) -> Array:
    """A positive definite covariance by nonlinear shrinkage, for any population spectrum.

    Each sample eigenvector u is kept, and its eigenvalue becomes an estimate of u* Sigma u, or
    for `loss="precision"` of 1 / (u* inv(Sigma) u) (Ledoit and Wolf 2020). If that would
    misstate some column's variance, as for unlike units, it is the correlations that are shrunk.

    Args:
        X: `(..., n, p)`, one sample a row, NaN if missing; `Moments`; or, with `dof`, covariances.
        loss: minimise the squared error of the covariance (`"frobenius"`) or of its inverse
            (`"precision"`, the better one for portfolios of assets that move with one market).
        center: subtract the column means.
        weights: one for each row, as in a weighted covariance.
        dof: says that `X` holds covariance matrices, with so many degrees of freedom.
        labelled: give the matrix the columns' names, in the library that `X` came from.

    >>> X = np.random.default_rng(0).standard_normal((50, 100))
    >>> np.linalg.eigvalsh(shrink_covariance(X))[[0, -1]].round(1)
    array([1., 1.])
    """
    if loss not in ("frobenius", "precision"):
        raise ValueError(f"loss must be 'frobenius' or 'precision', not {loss!r}.")
    precision, labels = loss == "precision", labels_of(X)
    data: Any
    if dof is not None and not isinstance(X, Moments):
        as_square(X, "With dof, X")
        data = Moments.from_covariance(X, options.given("white", dof, None, None, None).dof)
    elif dof is not None:
        raise ValueError("Moments have their own dof. For another, use Moments.from_covariance.")
    else:
        data = read_data(X, None, center, "X")
    if isinstance(data, Moments):
        options.given("white", None, weights, None, None)
        result, labels = (
            each_member(_of_moments, data, precision=precision, eps=data.precision),
            data.labels,
        )
        if failed_alone(result, 2):
            raise_for_moments(data)
    else:
        weights = matched(weights, labels.rows if labels else None, "weights", "row")
        result = _of_tables(as_dense(data), weights, bool(center), precision)
    return with_labels(result, labels, "columns", "columns") if labelled else result


def _of_tables(tables: Array, weights: ArrayLike, center: bool, precision: bool) -> Array:
    degrees_of_freedom(tables, center)
    weights = options.given("white", None, weights, *tables.shape[-2:]).weights
    if (
        weights is not None
        and not is_traced(weights)
        and (used := np.asarray(weights) > 0).sum() > center
    ):
        tables = tables if used.all() else tables[..., used, :]
        weights = np.asarray(weights)[used] if np.ptp(np.asarray(weights, float)[used]) else None
    static = {"center": center, "precision": precision, "eps": stored_precision(tables)}
    result = each_table(_of_rows, tables, weights=weights, **static)
    if failed_alone(result, 2):
        raise_for_table(tables)
    return result


def _of_moments(moments: Moments, *, precision: bool, eps: float) -> Outcome:
    matrices = moments.covariance
    variances = matrices.diagonal(axis1=1, axis2=2).real
    shrink = functools.partial(_shrunk_matrices, precision=precision, eps=eps)
    found = in_like_units(shrink, variances, matrices, (matrices, moments.dof))
    return Outcome(found.matrix, found.sound)


def _shrunk_matrices(scale: Array, fixed: Any, *, precision: bool, eps: float) -> Shrunk:
    matrices, dof = fixed
    matrices = matrices if scale is None else matrices / scale[:, None] / scale[..., None]
    xp, p, beta = namespace(matrices), matrices.shape[1], beta_of(matrices)
    values, vectors = decomposed(matrices, precision=eps)
    size, allowed = ROUNDING_LIMIT * values[:, :1], xp.arange(p) < dof[:, None]
    sound = (values >= -size).all(1) & (allowed | (values <= size)).all(1) & (values[:, 0] > 0)
    sample, unit = gaussian_sample(lone(xp.maximum(values, 0) * allowed), each(dof), p, beta)
    best = best_eigenvalues(sample, precision)
    variances = matrices.diagonal(axis1=1, axis2=2).real
    misstated = misstates(_diagonal(vectors, unit, *best[:2]), variances, beta * dof)
    return Shrunk(_rebuilt(vectors, unit, *best[2:]), misstated, sound)


def _of_rows(data: Data, weights: Array = None, *, precision: bool, eps: float) -> Outcome:
    xp, (tables, present, center) = namespace(data.tables), data
    shares = present * xp.asarray(1 if weights is None else weights, tables.real.dtype)
    shares = shares / total(shares)
    freedom = freedom_of(shares, center)
    roots = (shares > 0) * xp.where(shares > 0, shares / total(shares * freedom), 1) ** 0.5
    mean = None if weights is None else column_means(tables, shares[..., None], center)
    rows, mean = centered(tables, center) if mean is None else (tables - mean, mean)
    rows = rows * roots[..., None]
    variances = dot(rows.mT, rows.conj().mT).real
    rounding = None
    if eps > epsilon(variances):
        rounding = (variances > 0) * (variances + squared(mean[:, 0])) * (eps / 2) ** 2
    shrink = functools.partial(
        _shrunk_rows, precision=precision, center=center, weighted=weights is not None
    )
    found = in_like_units(shrink, variances, rows, (rows, shares, variances, rounding))
    return Outcome(found.matrix, found.sound & (shares >= 0).all(1))


def _shrunk_rows(
    scale: Array, fixed: Any, *, precision: bool, center: bool, weighted: bool
) -> Shrunk:
    """The rows' sums of products are their covariance. `shares` are their weights."""
    rows, shares, variances, rounding = fixed
    if scale is not None:
        rows, variances = rows / scale[:, None], variances / scale**2
    xp, (members, n, p), beta = namespace(rows), rows.shape, beta_of(rows)
    values, vectors = principal(rows)
    if rounding is not None:  # the variance that storing the data added along each vector
        noise = matmul(
            (rounding if scale is None else rounding / scale**2)[:, None], squared(vectors)
        )
        values = (
            values * running_maximum((values > noise[:, 0])[:, ::-1].astype(values.dtype))[:, ::-1]
        )
    counts = (shares > 0).sum(1, values.dtype)
    sample, unit = gaussian_sample(lone(values), each(counts - center), p, beta)
    seen = Rows.of(lone(rows), lone(vectors), sample, unit)
    trust = unevenness(seen, each(counts), sample.dof)
    if weighted:
        trust = xp.maximum(
            trust, each((counts * dot(shares, shares) - 1) / UNEVEN_WEIGHTS).clip(0, 1)
        )

    def measured(index: Array = None) -> Sample:
        parts = sample, seen, lone(shares), trust
        own, its_rows, its_shares, its_trust = parts if index is None else take(parts, index)
        return measured_sample(own, its_rows, its_shares, center, its_trust)

    if xp is not np:
        chosen = choose((trust > 0).any(), measured, lambda: in_even_groups(sample, n))
        best = best_eigenvalues(chosen, precision)
    elif members == 1:
        best = best_eigenvalues(measured() if trust > 0 else sample, precision)
    else:
        best = best_eigenvalues(sample, precision)
        if (uneven := np.flatnonzero(trust > 0)).size:
            for whole, part in zip(
                best, best_eigenvalues(measured(uneven), precision), strict=True
            ):
                whole[uneven] = part
    misstated = misstates(
        _diagonal(vectors, unit, *best[:2]), variances, beta * (counts - center), rows
    )
    return Shrunk(_rebuilt(vectors, unit, *best[2:]), misstated, values[:, 0] > 0)


def _diagonal(vectors: Array, unit: Array, best: Array, null: Array) -> Array:
    vectors, above, null = constant((vectors, (best - null) * unit, null * unit))
    return matmul(squared(vectors), above[..., None])[..., 0] + null


def _rebuilt(vectors: Array, unit: Array, best: Array, null: Array) -> Array:
    """The vectors may leave out the null space."""
    xp, (members, p, _) = namespace(vectors), vectors.shape
    above, null = ((best - null) * unit)[..., None, :], null * unit
    if xp is not np or vectors.dtype.kind == "c":
        product = hermitian_part(matmul(vectors * above, vectors.conj().mT))
        return product + null[..., None] * xp.eye(p, dtype=best.dtype)
    root = vectors * above**0.5
    product = root @ root.mT  # NumPy computes one triangle of this, and copies it
    product.reshape(members, p * p)[:, :: p + 1] += null
    return product
