"""Principal components that use few coordinates, with thresholds chosen from the data."""

import math
from typing import ClassVar

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of
from rmtjax._core.either import (
    constant,
    dot,
    epsilon,
    matmul,
    may,
    namespace,
    reciprocal_or_zero,
    resized,
    squared,
)
from rmtjax.estimators._basis import as_basis, coefficients, in_basis
from rmtjax.estimators._deflation import Component, Tests, deflate
from rmtjax.estimators._model import Model, each_model, modelled, table_problem
from rmtjax.estimators._results import Fitted, finished, result_type
from rmtjax.estimators._stacks import Outcome
from rmtjax.estimators._whitening import Whitened, whitened
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.problem import leading_array
from rmtjax.inference.projection import least_squares
from rmtjax.inference.spiked_model import diagonal_matrix
from rmtjax.linalg import Moments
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
    AXES: ClassVar = {
        "components": ("PC", "columns"),
        "coefficients": ("PC", "B"),
        "spikes": ("PC",),
        "mean": ("columns",),
    }

    def transform(self, X: ArrayLike) -> Array:
        """Least-squares scores, from each row's entries that are not NaN."""
        rows, components = self._centred(X), self.components
        xp, (*batch, n, p), k = namespace(rows), rows.shape, components.shape[-2]
        members = math.prod(batch)
        components = xp.broadcast_to(components, (*batch, k, p)).reshape(members, k, p)
        scores = least_squares(rows.reshape(members, n, p), components)
        return scores.reshape(*batch, n, k)


def sparse_pca(
    X: ArrayLike | Moments,
    rank: int | None = None,
    alpha: float = 0.01,
    center: bool = True,
    max_rank: int | None = None,
    *,
    noise: str | ArrayLike = "auto",
    basis: ArrayLike = None,
    dof: ArrayLike = None,
    weights: ArrayLike = None,
) -> SparseComponents:
    """Principal components with the coordinates that hold only noise set to zero.

    Each is the top eigenvector of the covariance on its support, once the scores of the earlier
    ones are regressed out. The support comes from false discovery thresholds (Johnstone and Lu
    2009; Ma 2013), and is everything where that would lose more signal than noise.

    The data are first whitened as by `fit_spikes`. The rank is the fit's, plus any components that
    are significant only as sparse ones: those may lie below the transition of ordinary PCA.

    Args:
        X, rank, alpha, center, max_rank, noise, dof, weights: as in `fit_spikes`.
        basis: orthonormal rows `(q, p)`, such as wavelets, in which the components are sparse.
            It is then the coefficients that are fitted.

    >>> X = np.random.default_rng(0).standard_normal((100, 500))
    >>> X[:, :3] += 2 * X[:, [3]]
    >>> sparse_pca(X).components.nonzero()[1]
    array([0, 1, 2, 3])
    """
    choices = {"rank": rank, "alpha": alpha, "center": center, "max_rank": max_rank}
    problem = table_problem(X, **choices, noise=noise, dof=dof, weights=weights)
    if basis is not None:
        basis = as_basis(basis, problem)
        problem = in_basis(problem, basis, max_rank)
    result = each_model(_sparse_pca, problem, basis, chooses=True)
    return finished(result, problem.labels, components=0, coefficients=0, spikes=0)


def _sparse_pca(
    members: Array | Moments,
    given: Given,
    basis: Array,
    *,
    plan: Plan,
    largest: float,
    choices: Array = None,
) -> Outcome:
    mean = None
    if basis is not None:
        basis = namespace(array := leading_array(members)[0]).asarray(basis, array.dtype)
        members, mean = coefficients(members, basis, given, plan)
    model = modelled(members, given, plan, largest)
    xp, fit, white = namespace(model.table), model.fit, whitened(model)
    dof = xp.where(model.sound, model.analysis.row_dof, 2)
    p = xp.maximum(model.analysis.screen.columns.kept.sum(1), 1)
    found = deflate(white.both, dof, p, plan.size, _tests(model, plan), choices)

    real, variance = found.mask.any(2), fit.noise_variance[:, None]
    width = int(real.sum(1).max(initial=0)) if xp is np else plan.size
    vectors = _in_columns(Component(*(part[:, :width] for part in found)), white, dof, p)
    vectors = vectors * (white.unit * reciprocal_or_zero(white.dilution))[:, None]
    used = real[:, :width, None]
    vectors = used * vectors * xp.where(used, squared(vectors).sum(2, keepdims=True), 1) ** -0.5
    components = vectors if basis is None else matmul(vectors, basis)
    phase = dot(with_largest_entry_positive(xp.where(used, components, 1).mT).mT, components.conj())
    undiluted = dot(squared(found.vector), reciprocal_or_zero(white.dilution)[:, None] ** 2)
    result = SparseComponents(
        white.mean if mean is None else mean,
        real.sum(1).astype(np.int32),
        resized(components * phase[..., None], plan.size, 1),
        resized(vectors * phase[..., None], plan.size, 1),
        variance * (1 + (found.spike - 1) * undiluted),
        fit.noise_variance,
    )
    return Outcome(result, model.sound, found.mask)


def _tests(model: Model, plan: Plan) -> Tests:
    """More than the fit's rank is looked for only where the whitened noise has a white bulk."""
    fit, noise, xp = model.fit, model.fit.noise, namespace(model.sound)
    plain = (
        (noise.effective_length == 0) & xp.logical_not(noise.no_bulk) & (fit.rank < noise.most_rank)
    )
    plain &= model.sound & (plan.rank is None)
    dof = xp.where(model.sound, constant(fit.spectrum.dof), 2)
    alpha = plan.alpha if plan.rank is None else None
    return Tests(fit.rank * model.sound, plain, plain & ~noise.whitened, dof, alpha)


def _in_columns(found: Component, white: Whitened, dof: Array, p: Array) -> Array:
    """Each column's slope on each component's scores; for a direct column, that is its entry.

    Another column belongs to a sparse component if its slope passes the universal threshold.
    """
    if not may(~white.direct & (white.unit > 0)):
        return found.vector
    xp, scores = namespace(dof), matmul(white.both, found.vector.conj().mT)
    # Each was found after the earlier ones' scores were regressed out.
    gram = matmul(scores.conj().mT, scores)
    size = gram.diagonal(axis1=1, axis2=2).real
    factor = xp.linalg.cholesky(gram + diagonal_matrix(epsilon(size) ** 0.75 * size + (size == 0)))
    slopes = xp.linalg.solve(factor, matmul(scores.conj().mT, white.rows))
    clear = beta_of(scores) * dof[:, None, None] * squared(slopes) > 2 * xp.log(p)[:, None, None]
    dense = (found.mask.sum(2) >= p[:, None])[..., None]
    slopes = slopes * (clear | dense) / factor.diagonal(axis1=1, axis2=2)[..., None]
    some = slopes.any(2, keepdims=True) | white.direct.any(1)[:, None, None]
    return xp.where(white.direct[:, None] | ~some, found.vector, slopes)
