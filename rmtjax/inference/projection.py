"""New rows' coordinates along fitted components."""

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.blocks import BLOCK_ENTRIES
from rmtjax._core.either import dot, epsilon, matmul, may, namespace, reciprocal_or_zero
from rmtjax._core.members import select
from rmtjax.inference.noise import autoregression
from rmtjax.inference.noise.report import Noise
from rmtjax.inference.rank import running_maximum
from rmtjax.inference.spiked_model import diagonal_matrix
from rmtjax.inference.tables import COLUMNS, ROWS, totals


def _decorrelated(rows: Array, noise: Noise) -> Array:
    """Rows at unit scale, with the autoregression along the columns removed."""
    xp, kept, partials = namespace(rows), noise.column_scale > 0, noise.column_partial_correlations
    later = 1 if noise.column_innovation_scale is None else noise.column_innovation_scale[:, None]
    rows, places = rows * later, xp.arange(kept.shape[1])
    last = running_maximum(xp.where(kept, places, -1))
    previous = xp.where(places > 0, xp.roll(last, 1, 1), -1)[:, None]
    lag = noise.column_correlation[:, None] * (previous >= 0)
    white = (rows - lag * xp.take_along_axis(rows, previous, -1)) * (1 - lag**2) ** -0.5
    if may(longer := partials.any(1)):
        white = select(longer, autoregression.whitener(partials, kept, COLUMNS)(rows), white)
    return white / later


def _solve(basis: Array, projections: Array, ridge: Array = 0) -> Array:
    """Padding, and rows with too few entries, get the shortest solution."""
    xp, gram = namespace(basis), matmul(basis.conj(), basis.mT)
    size = gram.diagonal(axis1=-2, axis2=-1).real
    ridge = ridge + 4 * epsilon(size) * size + (size == 0)
    return xp.linalg.solve(gram + diagonal_matrix(ridge), projections)


def least_squares(
    rows: Array, components: Array, noise: Noise | None = None, excess: Array = None
) -> Array:
    """The scores that best explain each row's observed entries, with any `noise` made white.

    Given each spike's `excess` over the noise, a row with gaps gets the scores that it would be
    expected to have without them. Least squares alone magnifies the noise of such a row.
    """
    xp = namespace(rows)
    weight = xp.ones((len(rows), 1, rows.shape[-1]), rows.real.dtype)
    weight = weight if noise is None else reciprocal_or_zero(noise.column_scale)[:, None]
    has_gaps, basis = xp.isnan(totals(rows, ROWS)), components * weight
    filled = xp.where(xp.isnan(rows), 0, rows) if may(has_gaps) else rows
    if noise is not None and may(noise.column_correlation != 0):
        both = _decorrelated(xp.concatenate([basis, filled * weight], 1), noise)
        white, filled = xp.split(both, [basis.shape[1]], 1)
        scores = _solve(white, matmul(white.conj(), filled.mT)).mT
    else:
        scores = matmul(filled, _solve(basis, basis.conj() * weight).mT)
    if not may(has_gaps):
        return scores

    size = dot(basis, basis.conj()).real
    doubt = xp.zeros_like(size) if excess is None else 1 / xp.maximum(excess, 1e-3)

    def from_observed(rows: Array, basis: Array, weight: Array, size: Array, doubt: Array) -> Array:
        seen = basis * ~xp.isnan(rows)[..., None, :]
        projections = dot(seen.conj(), (xp.where(xp.isnan(rows), 0, rows) * weight)[..., None, :])
        return _solve(seen, projections[..., None], size * doubt)[..., 0] * (1 + doubt)

    incomplete = (xp.isnan(rows) & (weight > 0)).any(-1)
    if is_jax(rows):
        placed = from_observed(rows, basis[:, None], weight, size[:, None], doubt[:, None])
        return xp.where(incomplete[..., None], placed, scores)
    members, places = incomplete.nonzero()
    step = max(1, BLOCK_ENTRIES // max(1, basis.shape[1] * basis.shape[2]))
    for start in range(0, len(members), step):
        index = members[start : start + step], places[start : start + step]
        own = (part[index[0]] for part in (basis, weight[:, 0], size, doubt))
        scores[index] = from_observed(rows[index], *own)
    return scores
