"""Covariance matrices with their eigenvalues freed of sampling noise."""

import math

import jax
import numpy as np

from rmtjax._arrays import Array, ArrayLike
from rmtjax.estimators._missing import completed
from rmtjax.estimators._oracle import Sample, best_eigenvalues
from rmtjax.estimators._principal import beta_of, centred, decomposed, principal
from rmtjax.estimators._stacks import as_data, each_member, raise_for_table, spoiled
from rmtjax.inference import options
from rmtjax.inference._members import dot, inverse, matmul, namespace, squared, take
from rmtjax.linalg import Spectrum
from rmtjax.linalg.hermitian import as_square, failed_alone, hermitian_part
from rmtjax.linalg.spectra import NEGATIVE_LIMIT

# Rows are grouped by length, the longest alone, and each group is this much larger than the last.
GROUP_GROWTH = 1.6
# Standard errors of uneven row lengths over which Gaussian rows give way to measured leverages.
UNEVEN_FROM, UNEVEN_TO = 2.5, 4.5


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
    array([1., 1.])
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
        if dof is not None:
            Spectrum.from_covariance(X, dof)  # names what is wrong with a covariance
        raise_for_table(X)
    return result


def _of_covariances(matrices: Array, dof: Array, *, precision: bool) -> Array:
    xp, p = namespace(matrices), matrices.shape[1]
    values, vectors = decomposed(matrices)
    size = NEGATIVE_LIMIT * values[:, :1]
    allowed = xp.arange(p) < dof
    sound = (values >= -size).all(1) & (allowed | (values <= size)).all(1) & (values[:, 0] > 0)
    values = xp.maximum(values, 0) * allowed
    sample, unit = _gaussian(values, xp.asarray(dof, values.dtype), p, beta_of(matrices))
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
    sample, unit = _gaussian(values, freedom.sum(), p, beta)
    lengths = dot(rows, rows.conj()).real * (scale / unit)
    trust = _unevenness(lengths, sample, beta) if weights is None else xp.ones_like(unit)

    def by_leverage(index: Array) -> tuple[Array, Array]:
        part, along = take(sample, index), squared(matmul(rows[index], vectors[index].conj()))
        along = along * (scale * inverse(values[index]))[:, None]
        dof = 1 / dot(shares, shares) - center
        measured = _measured(part, along, lengths[index], freedom, dof, trust[index])
        return best_eigenvalues(measured, precision)

    if weights is not None:
        best, null = by_leverage(slice(None))
    elif xp is np:
        best, null = best_eigenvalues(sample, precision)
        if (uneven := np.flatnonzero(trust > 0)).size:
            best[uneven], null[uneven] = by_leverage(uneven)
    else:
        branches = lambda: by_leverage(slice(None)), lambda: best_eigenvalues(sample, precision)
        best, null = jax.lax.cond((trust > 0).any(), *branches)
    return spoiled(_rebuilt(vectors, unit, best, null), sound & (values[:, 0] > 0))


def _gaussian(values: Array, dof: Array, p: int, beta: int) -> tuple[Sample, Array]:
    """Linear dependence takes dimensions from the shorter side. Also gives the mean eigenvalue."""
    xp = namespace(values)
    count = xp.maximum((values > 0).sum(1, keepdims=True), 1).astype(values.dtype)
    wide = p > dof + 0.5
    dof, p = xp.where(wide, xp.minimum(dof, count), dof), xp.where(wide, p, count)
    unit = values.sum(1, keepdims=True) / p
    values = values / unit
    spread = (values**2).sum(1, keepdims=True) - p**2 / dof
    second = spread / p * dof**2 / (xp.maximum(dof - 1, 1) * (dof + 2 / beta))
    return Sample(values, dof, p, second, dof, xp.ones_like(values)[:, None] / dof[..., None]), unit


def _unevenness(lengths: Array, sample: Sample, beta: int) -> Array:
    """From 0, where rows vary in length as Gaussian ones would, to 1 where clearly more."""
    xp, n, dof = namespace(lengths), lengths.shape[1], sample.dof
    mean, values = sample.p / dof, sample.values
    second, fourth = (
        ((values - mean) ** k).sum(1, keepdims=True) + (dof - values.shape[1]) * mean**k
        for k in (2, 4)
    )
    second = xp.maximum(second, 1e-6)
    expected = 2 / beta * second * dof / (dof + 2 / beta) / n**2
    error = ((2 + 12 / beta * xp.maximum(fourth, 0) / second**2) / n) ** 0.5
    score = (lengths.var(1, keepdims=True) / expected - 1) / error
    return ((score - UNEVEN_FROM) / (UNEVEN_TO - UNEVEN_FROM)).clip(0, 1)


def _measured(
    sample: Sample, leverage: Array, lengths: Array, freedom: Array, dof: Array, trust: Array
) -> Sample:
    """The sample with the leverages of its own rows, which sees heavy tails and weights."""
    xp, n = namespace(lengths), lengths.shape[1]
    edges = np.unique(np.ceil(GROUP_GROWTH ** np.arange(math.log(n, GROUP_GROWTH))).clip(0, n - 1))
    order = xp.argsort(-lengths, axis=1)
    sizes, sums = (
        xp.stack([group.sum(1) for group in xp.split(part, edges.astype(int).tolist(), 1)], 1)
        for part in (freedom[order], xp.take_along_axis(leverage, order[..., None], 1))
    )
    sizes = sizes * (sample.dof / freedom.sum())
    leverage = sample.leverage + trust[..., None] * (
        sums * inverse(sizes)[..., None] - sample.leverage
    )
    own = dot(lengths**2, inverse(freedom)[None])[:, None]
    second = (
        ((sample.values**2).sum(1, keepdims=True) - own) / sample.p * dof / xp.maximum(dof - 1, 1)
    )
    second = sample.second_moment + trust * (second - sample.second_moment)
    return Sample(sample.values, xp.minimum(dof, sample.dof), sample.p, second, sizes, leverage)


def _rebuilt(vectors: Array, unit: Array, best: Array, null: Array) -> Array:
    xp, p = namespace(vectors), vectors.shape[1]
    vectors = xp.array(vectors)  # contiguous, for BLAS
    above_null = matmul(vectors * (unit * (best - null))[:, None], vectors.conj().mT)
    return hermitian_part(above_null) + (unit * null)[..., None] * xp.eye(p, dtype=unit.dtype)
