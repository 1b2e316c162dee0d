"""The analysis of a spectrum that comes without its data."""

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import may, namespace
from rmtjax._core.members import select
from rmtjax.inference.noise.admission import pvalues
from rmtjax.inference.noise.analysis import Analysis
from rmtjax.inference.noise.checks import spread_excess
from rmtjax.inference.noise.decompose import Shape, less_dependence
from rmtjax.inference.noise.report import Noise
from rmtjax.inference.noise.state import Options
from rmtjax.inference.rank import MOST_LENGTH, backed_by_spread, count_components


def analyse_spectrum(
    values: Array, dof: Array, p: Array, variance: Array, options: Options
) -> Analysis:
    """Where `dof` is NaN it is estimated, from the spread of the eigenvalues that are noise."""
    xp, size, bare = namespace(values), values.shape[1], namespace(dof).isnan(dof)
    sound = xp.isfinite(values).all(1) & (values[:, 0] > 0)
    values = xp.where(sound[:, None], values, 1)
    # With fewer eigenvalues than variables, their number is the dof, and it is p that is in doubt.
    wide = bare & (p > size)
    nominal = Shape(xp.where(bare, xp.where(wide, size, MOST_LENGTH), dof), p, 0 * p, 0 * p)
    values, shape, _ = less_dependence(values, nominal, lenient=False)
    values = values * (nominal.dof / shape.dof)[:, None]
    unit = variance if options.known else values[:, 0]
    plain, one = options._replace(auto=False), xp.ones_like(p)
    chances = pvalues(values * (shape.dof / unit)[:, None], shape, one, sound, ~sound, plain)

    dof, p, effective = shape.dof, shape.p, 0 * p
    if may(bare):
        count, alpha = xp.minimum(dof, p), options.alpha
        backed = backed_by_spread(
            0 * values, values, one * xp.inf, count, options.beta, alpha, one, ~sound
        )
        chances = select(bare, backed, chances)
        rank = options.rank + (options.rank == 0) * count_components(chances, alpha)
        length = spread_excess(values, rank, shape, options.beta)[0]
        effective = bare * xp.minimum(xp.maximum(length, count), xp.maximum(dof, p))
        dof, p = xp.where(bare & ~wide, effective, dof), xp.where(wide, effective, p)

    none = xp.zeros(len(values), np.int32)
    noise = Noise(
        whitened=none > 0,
        row_scale=None,
        column_scale=None,
        row_correlation=0 * one,
        column_correlation=None,
        row_partial_correlations=None,
        column_partial_correlations=None,
        row_use=None,
        column_use=None,
        missing=none,
        clipped=none,
        lost_dimensions=shape.lost.astype(np.int32),
        effective_length=effective,
        signal_share=one[:, None],
        known_variance=variance,
    )
    return Analysis(values, dof, p, chances, None, None, None, noise, sound, none > 0)
