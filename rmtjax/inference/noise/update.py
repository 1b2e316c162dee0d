"""The next noise model, from the residual of the last."""

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, may, namespace, reciprocal_or_zero
from rmtjax._core.members import select
from rmtjax.inference.noise.autoregression import is_used
from rmtjax.inference.noise.decompose import Shape
from rmtjax.inference.noise.residual import Residual, unevenness
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.serial import coefficients, mean_over_pairs
from rmtjax.inference.noise.whiten import Model, Side

# A column's noise is at most a little more than all of it, and its share of the column not far
# below that in other columns. Unbounded, a component could take a column whole and grow for ever.
LEAST_GAIN, MOST_GAIN = 0.5, 4


def average(values: Array, kept: Array) -> Array:
    return dot(values, kept) * reciprocal_or_zero(kept.sum(1))


def clip_limit(shape: Shape) -> Array:
    """Half the size at which one entry would pass as a component, which is (dof p)^(1/4)."""
    xp = namespace(shape.p)
    return xp.maximum(xp.minimum((shape.dof * shape.p) ** 0.5, shape.dof) / 4, 9) ** 0.5


def row_variances(residual: Residual, weight: Array, kept: Array) -> Array:
    """Each row's noise variance, pulled towards the typical one as far as chance explains it.

    Rows of different scale have entries whose squares are correlated. Independent heavy tails
    have none; scaling by those would tie skewed columns together, and invent a component.
    """
    xp, rows = namespace(weight), residual.rows
    scale = reciprocal_or_zero(weight) ** 2
    scale = scale * reciprocal_or_zero(average(rows.variance * scale, kept))[:, None]
    variance = rows.variance * scale
    plain = rows._replace(variance=variance * kept + 1 - kept)
    total = unevenness(plain)
    kurtosis = dot(rows.fourth * scale, scale) * reciprocal_or_zero(dot(rows.room, rows.room))
    shared = (
        (total - kurtosis + 1)
        * reciprocal_or_zero(total)
        * rows.length
        * reciprocal_or_zero(rows.length - 1)
    )
    shared = xp.where(shared > 2 * (2 / kept.sum(1)) ** 0.5, xp.minimum(shared, 0.999), 0)[:, None]
    typical = xp.exp(average(xp.log(xp.maximum(variance, 1e-12)), kept))
    # The logs of short rows' variances run low by about one over their length.
    typical = xp.minimum(typical * xp.exp(2 / rows.length), 1)
    return shared * variance + (1 - shared) * typical[:, None]


def updated(
    model: Model,
    residual: Residual,
    screen: Screen,
    scaling: Array,
    serial: Array,
    *,
    weighted: bool,
) -> tuple[Model, Array, Array]:
    """The model, its largest change in a log variance, and its mean square change in errors.

    First-order filters are refitted where `serial`.
    """
    xp, kept = namespace(model.shift), screen.rows.kept
    rows, columns = model.rows, model.columns
    row_change = xp.ones_like(kept)
    if not weighted:
        variance = row_variances(residual, rows.weight, kept)
        variance = variance * reciprocal_or_zero(average(variance, kept))[:, None]
        row_change = xp.where(kept > 0, variance * rows.weight**2, 1)
        rows = rows._replace(weight=kept * variance**-0.5)
    # The columns take the overall level, so that the whitened noise has unit variance.
    level = residual.level * average(residual.rows.variance / row_change, kept)
    column_change = xp.maximum(residual.columns.variance * level[:, None], 1e-4)
    column_change = xp.where(screen.columns.kept > 0, column_change, 1)
    weight = xp.minimum(columns.weight * column_change**-0.5, model.most_weight)
    plain = select(scaling & ~rows.is_filtered & ~columns.is_filtered, weight, model.plain_weight)
    boost = xp.where(weight > 0, weight * reciprocal_or_zero(plain), 1)
    typical = xp.exp(average(xp.log(boost), screen.columns.kept))[:, None]
    weight = plain * boost.clip(LEAST_GAIN, MOST_GAIN * xp.maximum(typical, 1))
    column_change = xp.where(weight > 0, columns.weight * reciprocal_or_zero(weight), 1) ** 2
    columns = columns._replace(weight=weight)

    largest, change = 0 * level, 0 * level
    sides = []
    for side, margin, back, vary, factor in (
        (
            rows,
            residual.rows,
            screen.rows.back,
            False,
            row_change * reciprocal_or_zero(average(row_change, kept))[:, None],
        ),
        (columns, residual.columns, screen.columns.back, True, column_change),
    ):
        logs = xp.log(factor) * (side.weight > 0)
        largest = xp.maximum(largest, abs(logs).max(1))
        lag, refit = side.lag, serial & ~is_used(side.taps)
        if may(refit):
            # In a small table, a correlation that can hardly be seen already makes a component.
            small = min(500 / rows.lag.shape[1] / columns.lag.shape[1], 1.25)
            length = margin.length * xp.where(
                margin.leverage.any(1) & (margin.length >= 10), 1 + small, 1
            )
            found = coefficients(
                margin.correlation, back, length, vary=vary, is_chain=side.is_filtered
            )
            lag = select(refit, found, lag)
        drift, pairs = mean_over_pairs(lag - side.lag, back)
        moved = dot(logs, logs) / 2 + dot(lag - side.lag, lag - side.lag)
        change += (
            moved * reciprocal_or_zero(margin.room.sum(1)) + drift**2 * pairs / 10
        ) * margin.length
        sides.append(side._replace(lag=lag))
    return model._replace(rows=sides[0], columns=sides[1], plain_weight=plain), largest, change


def edge_factor(residual: Residual, model: Model, shape: Shape, beta: int) -> Array:
    """How much higher the bulk's edge lies than that of white noise.

    To first order it rises by (A_rows + A_columns - kurtosis + 1 - 2 / beta) / sqrt(dof p), where
    A is the `unevenness`. That is zero for white noise, and negative once scales are fitted.
    """
    xp = namespace(shape.p)
    excess = unevenness(residual.rows) + unevenness(residual.columns) - residual.kurtosis
    rise = (excess + 1 - 2 / beta) * (residual.rows.length * residual.columns.length) ** -0.5
    # With rare events, a few chance coincidences make a large correlation.
    fewer, more = xp.minimum(shape.dof, shape.p), xp.maximum(shape.dof, shape.p)
    coincidence = xp.maximum(residual.kurtosis**2 - 9, 0) * reciprocal_or_zero(
        more * (fewer * more) ** 0.5
    )
    allowance = 6.5 * coincidence + _filter_error(model.rows, shape.dof, shape.p)
    allowance += _filter_error(model.columns, shape.p, shape.dof)
    return xp.maximum(1 + rise, lowest_edge(shape, beta)) + allowance


def _filter_error(side: Side, own: Array, other: Array) -> Array:
    """How far an estimated filter may raise the edge, as measured on noise of many kinds."""
    xp, lag, ratio = namespace(own), abs(side.lag).mean(1), own * reciprocal_or_zero(other)
    # The coefficient has a standard error, and in a short series a bias.
    short = xp.minimum(lag / (1 - lag) * reciprocal_or_zero(own), 0.5) ** 2
    first_order = 3 * lag * reciprocal_or_zero(own * other) ** 0.5 + short
    # A steep filter raises whatever is not stationary, such as the ends of a smoothed series, to
    # a spike of about this excess.
    excess = xp.maximum(0.3 * xp.log(xp.maximum(side.noise_gain, 1)), ratio**0.5 + 1e-6)
    spike = (1 + excess) * (1 + ratio / excess) / (1 + ratio**0.5) ** 2
    return first_order + is_used(side.taps) * (spike - 0.98)


def lowest_edge(shape: Shape, beta: int) -> Array:
    """Equal variances in rows and columns lower it by at least this, whatever the kurtosis."""
    xp = namespace(shape.p)
    finite = xp.maximum(1 - 4 * reciprocal_or_zero(xp.minimum(shape.dof, shape.p)), 0)
    return 1 - 2 / beta * finite * reciprocal_or_zero(shape.dof * shape.p) ** 0.5
