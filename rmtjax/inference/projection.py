"""New rows' coordinates along fitted components."""

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.blocks import BLOCK_ENTRIES
from rmtjax._core.either import constant, dot, epsilon, matmul, may, namespace, reciprocal_or_zero
from rmtjax.inference.noise import autoregression
from rmtjax.inference.noise.filters import Filter, filtered
from rmtjax.inference.noise.report import Noise
from rmtjax.inference.noise.serial import steps_back
from rmtjax.inference.noise.tables import COLUMNS, ROWS, totals
from rmtjax.inference.spiked_model import diagonal_matrix


def _decorrelated(rows: Array, noise: Noise) -> Array:
    taps = autoregression.from_partials(constant(noise.column_partial_correlations))
    kept = noise.column_scale > 0
    by = Filter(taps, noise.column_correlation, steps_back(kept, 0), kept)
    return filtered(rows, by, COLUMNS)


def _solve(basis: Array, projections: Array) -> Array:
    """Padding, and rows with too few entries, get the shortest solution."""
    xp, gram = namespace(basis), matmul(basis.conj(), basis.mT)
    size = gram.diagonal(axis1=-2, axis2=-1).real
    ridge = 4 * epsilon(size) * size + (size == 0)
    return xp.linalg.solve(gram + diagonal_matrix(ridge), projections)


def least_squares(rows: Array, components: Array, noise: Noise | None = None) -> Array:
    """The scores that best explain each row's observed entries, with any `noise` made white."""
    xp = namespace(rows)
    weight = xp.ones((len(rows), 1, rows.shape[-1]), rows.real.dtype)
    weight = weight if noise is None else reciprocal_or_zero(noise.column_scale)[:, None]
    has_gaps, basis = xp.isnan(totals(rows, ROWS)), components * weight
    filled = xp.where(xp.isnan(rows), 0, rows) if may(has_gaps) else rows
    if noise is not None and may(noise.column_correlation != 0):
        both, size = (
            _decorrelated(xp.concatenate([basis, filled * weight], 1), noise),
            basis.shape[1],
        )
        white = both[:, :size]
        scores = _solve(white, matmul(white.conj(), both[:, size:].mT)).mT
    else:
        scores = matmul(filled, _solve(basis, basis.conj() * weight).mT)
    if not may(has_gaps):
        return scores

    def from_observed(rows: Array, basis: Array, weight: Array) -> Array:
        seen = basis * ~xp.isnan(rows)[..., None, :]
        projections = dot(seen.conj(), (xp.where(xp.isnan(rows), 0, rows) * weight)[..., None, :])
        return _solve(seen, projections[..., None])[..., 0]

    incomplete = (xp.isnan(rows) & (weight > 0)).any(-1)
    if is_jax(rows):
        return xp.where(incomplete[..., None], from_observed(rows, basis[:, None], weight), scores)
    members, places = incomplete.nonzero()
    step = max(1, BLOCK_ENTRIES // max(1, basis.shape[1] * basis.shape[2]))
    for start in range(0, len(members), step):
        index = members[start : start + step], places[start : start + step]
        scores[index] = from_observed(rows[index], basis[index[0]], weight[index[0], 0])
    return scores
