"""Covariance matrices with their eigenvalues freed of sampling noise."""

import jax
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of
from rmtjax._core.either import matmul, namespace
from rmtjax._core.members import take
from rmtjax.estimators._checks import as_data, raise_for_table
from rmtjax.estimators._leverage import (
    Rows,
    freedom_of,
    in_even_groups,
    measured_sample,
    unevenness,
)
from rmtjax.estimators._missing import column_means
from rmtjax.estimators._oracle import best_eigenvalues
from rmtjax.estimators._principal import decomposed, principal
from rmtjax.estimators._sample import Sample, each, gaussian_sample, lone, total
from rmtjax.estimators._stacks import Outcome, each_member
from rmtjax.estimators._tables import Data, each_table
from rmtjax.inference import options
from rmtjax.linalg import Spectrum
from rmtjax.linalg.hermitian import as_square, failed_alone, hermitian_part
from rmtjax.linalg.spectra import ROUNDING_LIMIT


def shrink_covariance(
    X: ArrayLike,
    loss: str = "frobenius",
    center: bool = True,
    *,
    weights: ArrayLike = None,
    dof: ArrayLike = None,
) -> Array:
    """A positive definite covariance by nonlinear shrinkage, for any population spectrum.

    Each sample eigenvector u is kept, and its eigenvalue becomes an estimate of u* Sigma u, or
    for `loss="precision"` of 1 / (u* inv(Sigma) u) (Ledoit and Wolf 2020).

    Args:
        X: `(..., n, p)`, one sample a row, NaN if missing; or, with `dof`, covariances.
        loss: minimise the squared error of the covariance (`"frobenius"`) or of its inverse
            (`"precision"`, the better one for portfolios of assets that move with one market).
        center: subtract the column means.
        weights: one for each row, as in a weighted covariance.
        dof: says that `X` holds covariance matrices, with so many degrees of freedom.

    >>> X = np.random.default_rng(0).standard_normal((50, 100))
    >>> np.linalg.eigvalsh(shrink_covariance(X))[[0, -1]].round(1)
    array([1., 1.])
    """
    if loss not in ("frobenius", "precision"):
        raise ValueError(f"loss must be 'frobenius' or 'precision', not {loss!r}.")
    precision = loss == "precision"
    if dof is None:
        X = as_data(X, center)
        weights = options.given("white", None, weights, *X.shape[-2:]).weights
        estimator, shared = (_of_rows, ()) if weights is None else (_of_weighted_rows, (weights,))
        result = each_table(estimator, X, *shared, center=bool(center), precision=precision)
    else:
        X, dof = as_square(X, "With dof, X"), options.given("white", dof, weights, None, None).dof
        result = each_member(_of_covariances, X, dof, precision=precision)
    if failed_alone(result, 2):
        if dof is None:
            raise_for_table(X)
        Spectrum.from_covariance(X, dof)  # names most of what can be wrong with a covariance
        raise ValueError(f"X is zero, or has a rank above dof = {dof}. Check dof: it is n - 1.")
    return result


def _of_covariances(matrices: Array, dof: Array, *, precision: bool) -> Outcome:
    xp, p = namespace(matrices), matrices.shape[1]
    values, vectors = decomposed(matrices)
    size = ROUNDING_LIMIT * values[:, :1]
    allowed = xp.arange(p) < dof
    sound = (values >= -size).all(1) & (allowed | (values <= size)).all(1) & (values[:, 0] > 0)
    values, dof = lone(xp.maximum(values, 0) * allowed), xp.asarray(dof, values.dtype)
    sample, unit = gaussian_sample(values, dof, p, beta_of(matrices))
    return Outcome(_rebuilt(vectors, unit, *best_eigenvalues(sample, precision)), sound)


def _of_rows(data: Data, *, precision: bool) -> Outcome:
    rows, dof = data.rows, each(data.coverage.dof)
    xp, (members, n, p), (squares, vectors) = namespace(rows), rows.shape, principal(rows)
    sample, unit = gaussian_sample(lone(squares), dof, p, beta_of(rows))
    seen, count = Rows.of(lone(rows), lone(vectors), sample, unit), dof + data.center
    trust = unevenness(seen, count, sample.dof)

    def measured(index: Array = None) -> Sample:
        parts = sample, seen, lone(data.coverage.present) / count, trust
        own, its_rows, shares, its_trust = parts if index is None else take(parts, index)
        return measured_sample(own, its_rows, shares, data.center, its_trust)

    if xp is not np:
        chosen = jax.lax.cond((trust > 0).any(), measured, lambda: in_even_groups(sample, n))
        best, null = best_eigenvalues(chosen, precision)
    elif members == 1:
        best, null = best_eigenvalues(measured() if trust > 0 else sample, precision)
    else:
        best, null = best_eigenvalues(sample, precision)
        if (uneven := np.flatnonzero(trust > 0)).size:
            best[uneven], null[uneven] = best_eigenvalues(measured(uneven), precision)
    return Outcome(_rebuilt(vectors, unit / dof, best, null), squares[:, 0] > 0)


def _of_weighted_rows(data: Data, weights: Array, *, precision: bool) -> Outcome:
    xp, tables, center = namespace(data.tables), data.tables, data.center
    shares = xp.asarray(weights, tables.real.dtype) * data.coverage.present
    shares = shares / total(shares)
    freedom = freedom_of(shares, center)
    roots = (shares > 0) * xp.where(shares > 0, shares / total(shares * freedom), 1) ** 0.5
    rows = (tables - column_means(tables, shares[..., None], center)) * roots[..., None]
    values, vectors = principal(rows)
    sample, unit = gaussian_sample(lone(values), total(lone(freedom)), rows.shape[2], beta_of(rows))
    seen = Rows.of(lone(rows), lone(vectors), sample, unit)
    sample = measured_sample(sample, seen, lone(shares), center, xp.ones_like(unit))
    result = _rebuilt(vectors, unit, *best_eigenvalues(sample, precision))
    return Outcome(result, (shares >= 0).all(1) & (values[:, 0] > 0))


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
