"""The table as the fit's model of the noise leaves it: filled, clipped, and white."""

from typing import NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, matmul, may, namespace, reciprocal_or_zero, root
from rmtjax.estimators._model import Model
from rmtjax.inference.noise.analysis import WILD
from rmtjax.inference.noise.components import innovations
from rmtjax.inference.noise.model import cleaned, dilution, weight
from rmtjax.inference.noise.scales import average
from rmtjax.inference.noise.smooth import clip_limit
from rmtjax.inference.tables import COLUMNS, ROWS
from rmtjax.linalg import matrix_function

# In deviations. The fit may clip closer, which would lower the variances of Gaussian columns.
LEAST_CLIP = 5


class Whitened(NamedTuple):
    """Centred rows whose sums of products are covariances, with noise of variance 1.

    A loading in `rows` times `unit / dilution` is in the data's units.
    """

    both: Array  # white both ways, and zero in the columns that were set aside
    rows: Array  # white along the rows, with each column as it was
    direct: Array  # the columns in which those two are the same
    given: Array  # `both` with the rows as they were, less wild ones; None if that is `both`
    unit: Array  # each column's noise deviation
    dilution: Array  # of each column's signal, by its gaps
    mean: Array


def whitened(model: Model) -> Whitened:
    """Members that are not sound get harmless numbers."""
    fit, analysis, table, options, sound = model
    xp, screen, (down, across, _) = namespace(table), analysis.screen, analysis.model
    kept, varies = screen.columns.kept, (screen.deviation > 0).astype(screen.deviation.dtype)
    level = fit.noise_variance[:, None] / average(across.scale**2, kept)
    # Columns that were set aside come along, in units of their own.
    prescale = xp.where(varies > kept, screen.deviation * level**-0.5, across.prescale)
    every = screen._replace(columns=screen.columns._replace(kept=varies))
    limit = None
    if options.auto and options.samples and may(fit.noise.whitened):
        limit = xp.maximum(clip_limit(screen, options), LEAST_CLIP)
        limit = xp.where(fit.noise.whitened, limit, xp.inf)
    noise = analysis.model._replace(columns=across._replace(prescale=prescale))
    rows = cleaned(table, noise, every, limit)
    ones = weight(down, screen.rows)[..., None]
    filters = options.auto and options.smooth and options.filters
    white, constant = rows, ones
    if filters and options.samples:
        white, constant = innovations(down, screen.rows, ROWS, rows, ones)
    shift = matmul(constant.mT, white) * (options.center / dot(constant.mT, constant.mT))[..., None]
    size = (level * analysis.divisor[:, None])[..., None] ** -0.5

    def finished(rows: Array) -> tuple[Array, Array]:
        if may(~sound):
            rows = xp.where(sound[:, None, None], rows, xp.eye(*rows.shape[1:], dtype=rows.dtype))
        both = rows * kept[:, None] if may(kept == 0) else rows
        return rows, innovations(across, screen.columns, COLUMNS, both)[0] if filters else both

    given = None
    if options.samples and not options.weighted and options.auto and may(fit.noise.whitened):
        usual = screen.rows.kept * (down.scale < WILD)
        share = (screen.rows.kept.sum(1) / dot(usual, down.scale**2))[:, None] ** 0.5
        restored = size * (usual * share * down.prescale)[..., None]
        given = finished((rows - ones * shift) * restored)[1]
    white = white - constant * shift
    white *= size
    rows, both = finished(white)
    direct, diluted = (kept > 0) & ~across.is_filtered[:, None], dilution(every.columns)
    unit = prescale * level**0.5 * varies
    shift = shift * (prescale * reciprocal_or_zero(diluted))[:, None]
    if (known := fit.noise.covariance) is not None:
        colour = matrix_function(known, root).conj()
        deviations = known.diagonal(axis1=1, axis2=2).real ** 0.5
        rows, shift = matmul(rows, colour) / deviations[:, None], matmul(shift, colour)
        unit, direct = fit.noise_variance[:, None] ** 0.5 * deviations, xp.zeros_like(direct)
    return Whitened(both, rows, direct, given, unit, diluted, fit.mean + shift[:, 0])
