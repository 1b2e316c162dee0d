"""New rows' coordinates along fitted components."""

from rmtjax._arrays import Array
from rmtjax._either import constant
from rmtjax.inference._members import dot, inverse, matmul, may, namespace
from rmtjax.inference.noise import autoregression
from rmtjax.inference.noise.filters import Filter, filtered
from rmtjax.inference.noise.report import Noise
from rmtjax.inference.noise.serial import steps_back
from rmtjax.inference.noise.tables import COLUMNS
from rmtjax.inference.spiked_model import diagonal_matrix


def _decorrelated(rows: Array, noise: Noise | None) -> Array:
    if noise is None or not may(noise.column_correlation != 0):
        return rows
    taps = autoregression.from_partials(constant(noise.column_partial_correlations))
    kept = noise.column_scale > 0
    return filtered(
        rows, Filter(taps, noise.column_correlation, steps_back(kept, 0), kept), COLUMNS
    )


def least_squares(rows: Array, components: Array, noise: Noise | None = None) -> Array:
    """The scores that best explain each row's observed entries, with any `noise` made white."""
    xp, observed = namespace(rows), ~namespace(rows).isnan(rows)
    weight = (
        xp.ones((len(rows), rows.shape[-1]), rows.real.dtype)
        if noise is None
        else inverse(noise.column_scale)
    )
    rows, basis = xp.where(observed, rows, 0) * weight[:, None], components * weight[:, None]

    def solve(gram: Array, right: Array) -> Array:
        # Padding, and rows with too few entries, get the shortest solution.
        size = gram.diagonal(axis1=-2, axis2=-1).real
        ridge = 4 * float(xp.finfo(size.dtype).eps) * size + (size == 0)
        return xp.linalg.solve(gram + diagonal_matrix(ridge), right)

    both = _decorrelated(xp.concatenate([basis, rows], 1), noise)
    white, size = both[:, : basis.shape[1]], basis.shape[1]
    projections = matmul(white.conj(), both[:, size:].mT)
    scores = solve(matmul(white.conj(), white.mT), projections).mT
    incomplete = (~observed & (weight > 0)[:, None]).any(-1)
    if xp.__name__ == "numpy":
        for member, row in zip(*incomplete.nonzero(), strict=True):
            seen = basis[member] * observed[member, row]
            scores[member, row] = solve(seen.conj() @ seen.T, seen.conj() @ rows[member, row])
        return scores
    seen = basis[:, None] * observed[:, :, None]
    right = dot(seen.conj(), rows[:, :, None])[..., None]
    partial = solve(matmul(seen.conj(), seen.mT), right)[..., 0]
    return xp.where(incomplete[..., None], partial, scores)
