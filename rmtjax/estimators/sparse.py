"""Principal components that use few coordinates, with thresholds chosen from the data."""

import math
from typing import NamedTuple

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_traced
from rmtjax._core.either import dot, epsilon, matmul, namespace, reciprocal_or_zero, squared
from rmtjax.estimators._checks import as_data, checked_sizes, raise_for_entries
from rmtjax.estimators._deflation import Tests, deflate
from rmtjax.estimators._noise import Whitening, no_whitening, whitening
from rmtjax.estimators._principal import principal, signal_in, varying_columns
from rmtjax.estimators._results import Fitted, finished, is_alone, result_type
from rmtjax.estimators._stacks import Outcome
from rmtjax.estimators._tables import Data, each_table
from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.projection import least_squares
from rmtjax.linalg.top import with_largest_entry_positive


@result_type
class SparseComponents(Fitted):
    """Unit `components`, one a row, and their sparse `coefficients` in the basis.

    `spikes` are their population eigenvalues. Past a member's rank the vectors are zero and the
    spike is the noise variance.
    """

    rank: Array
    components: Array
    coefficients: Array
    spikes: Array
    noise_variance: Array

    def transform(self, X: ArrayLike) -> Array:
        """Least-squares scores, from each row's entries that are not NaN."""
        rows, components = self._centred(X), self.components
        xp, (*batch, n, p), k = namespace(rows), rows.shape, components.shape[-2]
        members = math.prod(batch)
        components = xp.broadcast_to(components, (*batch, k, p)).reshape(members, k, p)
        scores = least_squares(rows.reshape(members, n, p), components)
        return scores.reshape(*batch, n, k)


def sparse_pca(
    X: ArrayLike,
    rank: int | None = None,
    alpha: float = 0.01,
    center: bool = True,
    max_rank: int | None = None,
    *,
    noise: str = "auto",
    basis: ArrayLike = None,
) -> SparseComponents:
    """Principal components with the coordinates that hold only noise set to zero.

    Each is the top eigenvector of the covariance on its support, once the scores of the earlier
    ones are regressed out. The support comes from false discovery thresholds (Johnstone and Lu
    2009; Ma 2013), and is everything where that would lose more signal than noise. A component
    counts if it is significant as a sparse one or as a dense one, so it may lie below the
    transition of ordinary PCA.

    Args:
        X: `(..., n, p)`, one sample a row, NaN if missing.
        rank, alpha, center, max_rank: as in `fit_spikes`.
        noise: `"auto"` takes the columns' scales and the rank from `fit_spikes` if the noise is
            clearly not white. `"white"` never does, and compiles much faster.
        basis: orthonormal rows `(q, p)`, such as wavelets, in which the components are sparse.

    >>> X = np.random.default_rng(0).standard_normal((100, 500))
    >>> X[:, :3] += 2 * X[:, [3]]
    >>> sparse_pca(X).components.nonzero()[1]
    array([0, 1, 2, 3])
    """
    if not isinstance(noise, str) or noise not in ("auto", "white"):
        raise ValueError(f"noise must be 'auto' or 'white', not {noise!r}.")
    table = as_data(X, center)
    basis = None if basis is None else _as_basis(basis, table)
    shape = table.shape[-2], table.shape[-1] if basis is None else len(basis)
    rank, size = checked_sizes(shape, center, rank, max_rank, alpha)
    options = {"size": size, "alpha": float(alpha), "counted": rank is None, "center": bool(center)}
    result = each_table(
        _sparse_pca, table, basis, chooses=True, white=True, auto=noise == "auto", **options
    )
    if is_alone(table, result) and result.rank < 0:
        raise_for_entries(table)
        fit_spikes(table, center=center)  # names the fault, if it is one that the fit found
    return finished(X, table, result, components=0, coefficients=0, spikes=0)


def _as_basis(basis: ArrayLike, table: Array) -> Array:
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


class _Choices(NamedTuple):
    white_rank: Array = None
    noise: Whitening | None = None
    masks: Array = None


def _sparse_pca(
    data: Data,
    basis: Array,
    *,
    size: int,
    alpha: float,
    counted: bool,
    auto: bool,
    choices: _Choices | None = None,
) -> Outcome:
    xp, (_, rows, mean, coverage, center) = namespace(data.rows), data
    white_rank, noise, masks = choices or _Choices()
    if basis is not None:
        basis = xp.asarray(basis, rows.dtype)
        rows = matmul(rows, basis.conj().T)
    squares, p = principal(rows, vectors=False)[0], varying_columns(rows)
    signal = signal_in(rows, squares, coverage, alpha, white_rank)
    if noise is None:
        noise = (
            whitening(rows, signal, coverage, center, alpha) if auto else no_whitening(rows, signal)
        )
    variance = xp.where(noise.needed, noise.variance, signal.noise_variance)
    sound = (squares[:, 0] > 0) & (noise.rank >= 0)
    # Data with no noise still needs a unit.
    unit = xp.where(sound, xp.maximum(variance, epsilon(p) * squares[:, 0] / coverage.dof), 1)
    rows = rows * (reciprocal_or_zero(noise.scale) * unit[:, None] ** -0.5)[:, None]
    known = xp.where(noise.needed, noise.rank, -1) if counted else size
    tests = Tests(sound * known, alpha if counted else None)
    masks, vectors, spikes = deflate(
        xp.where(sound[:, None, None], rows, 0), coverage, p, size, tests, masks
    )

    found, vectors = masks.any(2), vectors * noise.scale[:, None]
    vectors = vectors * xp.where(found, squared(vectors).sum(2), 1)[..., None] ** -0.5
    components = vectors if basis is None else matmul(vectors, basis)
    padded = xp.where(found[..., None], components, 1)
    phase = dot(with_largest_entry_positive(padded.mT).mT, components.conj())[..., None]
    spikes = xp.where(found, spikes * unit[:, None], variance[:, None])
    rank = found.sum(1).astype(np.int32)
    result = SparseComponents(
        mean[:, 0], rank, components * phase, vectors * phase, spikes, variance
    )
    return Outcome(result, sound, _Choices(signal.rank, noise, masks))
