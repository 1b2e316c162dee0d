"""How much of the table, as it was given, each component explains."""

from typing import NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, epsilon, matmul, may, namespace, reciprocal_or_zero, squared
from rmtjax.inference.noise.model import Options, Prior
from rmtjax.inference.noise.report import Use
from rmtjax.inference.screening.screen import Screen, without_gaps
from rmtjax.inference.spiked_model import diagonal_matrix
from rmtjax.inference.tables import (
    COLUMNS,
    ROWS,
    Table,
    combined,
    scaled,
    sums_of_squares,
    transformed,
)


class Shares(NamedTuple):
    column_variance: Array
    variance_share: Array
    standardized_variance_share: Array


def shares(centred: Table, screen: Screen, scores: Array, prior: Prior, options: Options) -> Shares:
    """What each component's scores, `(members, n, k)`, add to a regression of the columns on them.

    After whitening the scores are correlated, and their own variances would count some twice.
    """
    xp, observed = namespace(scores), screen.columns.observed
    weights = prior.weights * (screen.rows.use != Use.EMPTY)
    total = weights.sum(1)
    squares = screen.deviation**2 * (total[:, None] * observed)
    if may(screen.gaps):
        centred = transformed(centred, lambda block, *_: without_gaps(block), (), ())
    if options.weighted:
        squares = sums_of_squares(scaled(centred, weights**0.5, ROWS), COLUMNS)

    basis = xp.concatenate([xp.full_like(weights, options.center)[..., None], scores], -1)
    basis = xp.where(xp.isfinite(basis), basis, 0)  # NumPy's Cholesky raises for a bad member
    dual = basis.conj() * weights[..., None]
    gram = matmul(dual.mT, basis)
    size = gram.diagonal(axis1=1, axis2=2).real
    factor = xp.linalg.cholesky(gram + diagonal_matrix(epsilon(size) ** 0.75 * size + (size == 0)))
    explained = squared(xp.linalg.solve(factor, combined(centred, dual, ROWS).mT))

    # A column with gaps stands for the whole one.
    whole = reciprocal_or_zero(observed) * (screen.deviation > 0)
    squares = xp.maximum(squares - explained[:, 0] * whole, 0) * whole
    explained = explained[:, 1:] * (whole**2 * reciprocal_or_zero(squares))[:, None]
    explained = explained / xp.maximum(explained.sum(1, keepdims=True), 1)

    dof = total - options.center * dot(weights, weights) * reciprocal_or_zero(total)
    variances = squares * reciprocal_or_zero(xp.where(xp.isnan(prior.dof), dof, prior.dof))[:, None]
    return Shares(
        variances,
        dot(explained, squares[:, None]) * reciprocal_or_zero(squares.sum(1))[:, None],
        explained.sum(-1) / xp.maximum((squares > 0).sum(1, squares.dtype), 1)[:, None],
    )
