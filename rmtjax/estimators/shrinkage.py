"""Covariance matrices with their eigenvalues freed of sampling noise."""

import jax
import numpy as np

from rmtjax._arrays import Array, ArrayLike, beta_of
from rmtjax.estimators._leverage import gaussian_sample, group_starts, measured_sample, unevenness
from rmtjax.estimators._missing import completed
from rmtjax.estimators._oracle import Sample, best_eigenvalues
from rmtjax.estimators._principal import centred, decomposed, principal
from rmtjax.estimators._results import raise_for_table, spoiled
from rmtjax.estimators._stacks import as_data, each_member
from rmtjax.inference import options
from rmtjax.inference._members import dot, inverse, matmul, namespace, squared, take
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
        loss: minimise the squared error of the covariance (`"frobenius"`, which also gives the
            least portfolio variance) or of its inverse (`"precision"`).
        center: subtract the column means.
        weights: one for each row, as in a weighted covariance.
        dof: says that `X` holds covariance matrices, with so many degrees of freedom.

    >>> X = np.random.default_rng(0).standard_normal((50, 100))
    >>> np.linalg.eigvalsh(shrink_covariance(X))[[0, -1]].round(1)
    array([0.9, 1.1])
    """
    if loss not in ("frobenius", "precision"):
        raise ValueError(f"loss must be 'frobenius' or 'precision', not {loss!r}.")
    precision = loss == "precision"
    if dof is None:
        X = as_data(X, center)
        weights = options.given("white", None, weights, *X.shape[-2:]).weights
        result = each_member(_of_rows, X, weights, center=bool(center), precision=precision)
    else:
        X, dof = as_square(X, "With dof, X"), options.given("white", dof, weights, None, None).dof
        result = each_member(_of_covariances, X, dof, precision=precision)
    if failed_alone(result, 2):
        if dof is None:
            raise_for_table(X)
        Spectrum.from_covariance(X, dof)  # names most of what can be wrong with a covariance
        raise ValueError(f"X is zero, or has a rank above dof = {dof}. Check dof: it is n - 1.")
    return result


def _of_covariances(matrices: Array, dof: Array, *, precision: bool) -> Array:
    xp, p = namespace(matrices), matrices.shape[1]
    values, vectors = decomposed(matrices)
    size = ROUNDING_LIMIT * values[:, :1]
    allowed = xp.arange(p) < dof
    sound = (values >= -size).all(1) & (allowed | (values <= size)).all(1) & (values[:, 0] > 0)
    values = xp.maximum(values, 0) * allowed
    sample, unit = gaussian_sample(values, xp.asarray(dof, values.dtype), p, beta_of(matrices))
    return spoiled(_rebuilt(vectors, unit, *best_eigenvalues(sample, precision)), sound)


def _of_rows(tables: Array, weights: Array, *, center: bool, precision: bool) -> Array:
    tables, sound = completed(tables, center)
    xp, (_, n, p), beta = namespace(tables), tables.shape, beta_of(tables)
    shares = xp.asarray(np.ones(n) if weights is None else weights, tables.real.dtype)
    sound, shares = sound & (shares >= 0).all(), shares / shares.sum()
    freedom = (shares > 0) * (1 - center * shares)  # each row's part in the degrees of freedom
    rows, total = centred(tables, center, shares)[0], dot(shares, freedom)
    if weights is None:
        values, vectors = principal(rows)
        values, scale = values / (n - center), 1 / (n - center)
    else:
        rows, scale = (
            rows * ((shares > 0) * xp.where(shares > 0, shares / total, 1) ** 0.5)[:, None],
            1,
        )
        values, vectors = principal(rows)
    sample, unit = gaussian_sample(values, freedom.sum(), p, beta)
    lengths = dot(rows, rows.conj()).real * (scale / unit)
    trust = unevenness(lengths, sample, beta) if weights is None else xp.ones_like(unit)

    def measured(index: Array) -> Sample:
        along = squared(matmul(rows[index], vectors[index].conj()))
        along = along * (scale * inverse(values[index]))[:, None]
        dof = 1 / dot(shares, shares) - center
        return measured_sample(
            take(sample, index), along, lengths[index], freedom, dof, trust[index]
        )

    if weights is not None:
        best, null = best_eigenvalues(measured(slice(None)), precision)
    elif xp is np:
        best, null = best_eigenvalues(sample, precision)
        if (uneven := np.flatnonzero(trust > 0)).size:
            best[uneven], null[uneven] = best_eigenvalues(measured(uneven), precision)
    else:
        groups = len(group_starts(n))
        sizes, leverage = (
            (sample.sizes / groups).repeat(groups, 1),
            sample.leverage.repeat(groups, 1),
        )
        even = sample._replace(sizes=sizes, leverage=leverage)
        chosen = jax.lax.cond((trust > 0).any(), lambda: measured(slice(None)), lambda: even)
        best, null = best_eigenvalues(chosen, precision)
    return spoiled(_rebuilt(vectors, unit, best, null), sound & (values[:, 0] > 0))


def _rebuilt(vectors: Array, unit: Array, best: Array, null: Array) -> Array:
    xp, p = namespace(vectors), vectors.shape[1]
    vectors = xp.array(vectors)  # contiguous, for BLAS
    above_null = matmul(vectors * (unit * (best - null))[:, None], vectors.conj().mT)
    return hermitian_part(above_null) + (unit * null)[..., None] * xp.eye(p, dtype=unit.dtype)
