"""The noise under sparse components, which must not be mistaken for unequal variances."""

from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.either import constant, namespace, reciprocal_or_zero, squared
from rmtjax._core.members import select, where_needed
from rmtjax.estimators._principal import Coverage, Signal
from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.noise.residual import normal_score

# The fit is asked from this many components, or from this many standard errors of quiet columns.
MANY_COMPONENTS, QUIET_LIMIT = 3, 4


class Whitening(NamedTuple):
    """Where `needed`, the fit's column scales, rank and noise variance."""

    needed: Array
    scale: Array
    rank: Array
    variance: Array


def no_whitening(rows: Array, signal: Signal) -> Whitening:
    scale = namespace(rows).ones_like(rows[:, 0].real)
    return Whitening(signal.rank < 0, scale, signal.rank, constant(signal.noise_variance))


def whitening(
    rows: Array, signal: Signal, coverage: Coverage, center: bool, alpha: float
) -> Whitening:
    """A sparse component makes a few columns louder, and `fit_spikes` may whiten it away.

    So its word is taken only on a sign that such a component does not give: many columns that are
    quieter than the noise, or components that whitening removes or that leave too little noise.
    """
    xp, dof = namespace(rows), coverage.dof[:, None]
    rows, signal = jax.tree.map(constant, (rows, signal))
    ratios = squared(rows).sum(1) / dof * reciprocal_or_zero(signal.noise_variance)[:, None]
    scores = normal_score(ratios, beta_of(rows) * dof)
    count = (ratios > 0).sum(1)
    # Half a squared normal has mean 1/2 and variance 5/4.
    excess = ((ratios > 0) * xp.minimum(scores, 0) ** 2).sum(1) - count / 2
    quiet = excess > QUIET_LIMIT * (1.25 * count) ** 0.5

    def ask(white: Whitening, fixed: Any) -> Whitening:
        rows, present, quiet = fixed
        rows = xp.where(present[..., None], rows, xp.nan)
        fit = fit_spikes(rows, alpha=alpha, center=center, method="inversion")
        starved = fit.noise_variance > 2 * white.variance  # as by copies of columns
        needed = (fit.noise.whitened & quiet) | (
            (fit.noise.whitened | starved) & (fit.rank < white.rank)
        )
        found = Whitening(
            needed, fit.noise.column_scale, fit.rank.astype(np.int32), fit.noise_variance
        )
        return select(needed, found, white)

    doubted = quiet | (signal.rank >= MANY_COMPONENTS)
    return where_needed(doubted, ask, no_whitening(rows, signal), (rows, coverage.present, quiet))
