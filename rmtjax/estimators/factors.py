"""Factor analysis by maximum likelihood, with the number of factors tested."""

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax._core.either import constant, matmul, namespace, reciprocal_or_zero, resized, squared
from rmtjax.estimators._checks import as_data, checked_sizes
from rmtjax.estimators._results import Fitted, finished, result_type
from rmtjax.estimators._stacks import Outcome
from rmtjax.estimators._tables import Data, each_table
from rmtjax.estimators._uniqueness import compressed, count_factors, most_likely, profile
from rmtjax.linalg.top import with_largest_entry_positive


@result_type
class Factors(Fitted):
    """The covariance is `components.T @ components.conj() + diag(noise_variance)`.

    Past a member's rank the components are zero. `converged` is 1 or 0.
    """

    rank: Array
    components: Array
    noise_variance: Array
    converged: Array

    def transform(self, X: ArrayLike) -> Array:
        """The expected factors, given each row's entries that are not NaN."""
        rows = self._centred(X)
        xp, seen = namespace(rows), ~namespace(rows).isnan(rows)
        weighted = self.components.conj() * reciprocal_or_zero(self.noise_variance)[..., None, :]
        right = matmul(xp.where(seen, rows, 0), weighted.mT)
        patterns = seen[..., :1, :] if xp is np and seen.all() else seen
        gram = matmul(
            weighted[..., None, :, :] * patterns[..., None, :], self.components.mT[..., None, :, :]
        )
        gram = gram + xp.eye(gram.shape[-1], dtype=gram.dtype)
        return xp.linalg.solve(gram, right[..., None])[..., 0]


def factor_analysis(
    X: ArrayLike,
    rank: int | None = None,
    alpha: float = 0.01,
    center: bool = True,
    max_rank: int | None = None,
) -> Factors:
    """Common factors, over noise that has its own variance in each column.

    The noise variances maximise the likelihood, and the loadings are the top eigenvectors of the
    covariance scaled by them (Lawley and Maxwell 1971), unrotated. Factors are added while that
    matrix has another eigenvalue beyond the Tracy-Widom edge. Arguments are as in `fit_spikes`.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((5000, 1)) + rng.standard_normal((5000, 6)) * [1, 1, 1, 1, 2, 2]
    >>> fit = factor_analysis(X)
    >>> fit.components.round(), fit.noise_variance.round()
    (array([[1., 1., 1., 1., 1., 1.]]), array([1., 1., 1., 1., 4., 4.]))
    """
    table = as_data(X, center)
    rank, size = checked_sizes(table.shape, center, rank, max_rank, alpha)
    options = {"size": size, "alpha": float(alpha) if rank is None else None}
    result = each_table(_factor_analysis, table, chooses=True, center=bool(center), **options)
    return finished(X, table, result, components=0)


def _factor_analysis(
    data: Data, *, size: int, alpha: float | None, choices: tuple[Array, Array] | None = None
) -> Outcome:
    xp, squares = namespace(data.rows), squared(data.rows).sum(1)
    lengths = xp.where(squares > 0, squares, 1) ** 0.5
    rows = data.rows / lengths[:, None]
    rows = compressed(rows) if xp is np else rows  # whose derivative would be wrong at ties
    rank, start = choices or (xp.full(len(rows), size, np.int32), None)
    if alpha is not None and choices is None:
        rank, start = count_factors(constant(rows), data.coverage.tested_dof, size, alpha)
    width = int(rank.max(initial=0)) if xp is np else size
    logs, converged = most_likely(start, rows, rank, width)
    loadings = profile(logs, rows, rank, width).loadings
    scale = lengths * xp.exp(logs / 2) * (squares > 0) * data.coverage.dof[:, None] ** -0.5
    loadings, used = loadings * scale[..., None], (constant(loadings) != 0).any(1, keepdims=True)
    loadings = used * with_largest_entry_positive(xp.where(used, loadings, 1))
    components = resized(loadings.mT, size, 1)
    result = Factors(data.mean[:, 0], rank, components, scale**2, converged.astype(np.int32))
    return Outcome(result, squares.any(1), (rank, logs))
