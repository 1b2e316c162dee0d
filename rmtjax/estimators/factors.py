"""Factor analysis by maximum likelihood, with the fit's number of factors."""

from typing import ClassVar

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax._core.either import (
    constant,
    matmul,
    namespace,
    reciprocal_or_zero,
    resized,
    squared,
)
from rmtjax.estimators._model import each_model, modelled, table_problem
from rmtjax.estimators._results import Fitted, finished, result_type
from rmtjax.estimators._stacks import Outcome
from rmtjax.estimators._uniqueness import LEAST_NOISE, condensed, most_likely, profile
from rmtjax.estimators._whitening import whitened
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.spiked_model import diagonal_matrix
from rmtjax.inference.tables import COLUMNS, sums_of_squares
from rmtjax.linalg import Moments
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
    AXES: ClassVar = {
        "components": ("F", "columns"),
        **dict.fromkeys(["mean", "noise_variance"], ("columns",)),
    }
    SCORES: ClassVar = "F"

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
    X: ArrayLike | Moments,
    rank: int | None = None,
    alpha: float = 0.01,
    center: bool = True,
    max_rank: int | None = None,
    *,
    noise: str | ArrayLike = "auto",
    dof: ArrayLike = None,
    weights: ArrayLike = None,
) -> Factors:
    """Common factors, over noise that has its own variance in each column.

    The arguments, the rank and the treatment of gaps, outliers and unequal or correlated noise are
    those of `fit_spikes`. In the whitened data the noise variances then maximise the likelihood,
    unless `noise` gives them. The loadings are the top eigenvectors of the covariance scaled by
    them (Lawley and Maxwell 1971), unrotated.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((5000, 1)) + rng.standard_normal((5000, 6)) * [1, 1, 1, 1, 2, 2]
    >>> fit = factor_analysis(X)
    >>> fit.components.round(), fit.noise_variance.round()
    (array([[1., 1., 1., 1., 1., 1.]]), array([1., 1., 1., 1., 4., 4.]))
    """
    choices = {"rank": rank, "alpha": alpha, "center": center, "max_rank": max_rank}
    problem = table_problem(X, **choices, noise=noise, dof=dof, weights=weights)
    return finished(each_model(_factor_analysis, problem), problem.labels, components=0)


def _factor_analysis(
    members: Array | Moments, given: Given, *, plan: Plan, largest: float
) -> Outcome:
    model = modelled(members, given, plan, largest)
    xp, white, rank = namespace(model.table), whitened(model), model.fit.rank * model.sound
    width = int(rank.max(initial=0)) if xp is np else min(plan.size, *white.both.shape[1:])
    squares = sums_of_squares(white.both, COLUMNS)
    squares = xp.where(squares > 0, squares, 1)
    products = condensed(white.both, squares)
    logs, converged = -xp.log(squares), xp.ones_like(rank)
    near = resized(
        model.analysis.model.signal.loadings / model.analysis.model.columns.scale[..., None], width
    )
    near = xp.nan_to_num(near) * model.sound[:, None, None]
    if not plan.noise.known:
        logs, converged = most_likely(logs, products, rank, width, near)
    variances, found = squares * xp.exp(logs), profile(logs, products, rank, width, near).loadings

    # Each column's covariance with the factors. For a direct column that is its loading as found.
    doubt = 1 / (1 + squared(found).sum(1, keepdims=True))  # the factors' variances, given a row
    dual = found * variances[..., None] ** -0.5 * doubt
    loadings = matmul(white.rows.mT, matmul(white.both.conj(), dual))
    if plan.noise.known:
        variances = xp.ones_like(variances)
    else:
        total = sums_of_squares(white.rows, COLUMNS)
        rest = xp.maximum(total - squared(loadings).sum(2), LEAST_NOISE * (total > 0))
        variances = xp.where(white.direct, variances, rest)
    loadings = loadings * (white.unit * reciprocal_or_zero(white.dilution))[..., None]
    if white.given is not None:  # whitening the rows has changed the factors' covariance too
        scores = matmul(white.given.conj(), dual)
        covariance = matmul(scores.conj().mT, scores) + diagonal_matrix(doubt[:, 0])
        loadings = matmul(loadings, xp.linalg.cholesky(covariance))
    used = (constant(loadings) != 0).any(1, keepdims=True)
    loadings = used * with_largest_entry_positive(xp.where(used, loadings, 1))
    parts = rank, resized(loadings.mT, plan.size, 1), variances * white.unit**2
    return Outcome(Factors(white.mean, *parts, converged.astype(np.int32)), model.sound)
