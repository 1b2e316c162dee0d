"""Is the noise white? Together these checks turn away about 1.5% of white data sets."""

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, epsilon, namespace, reciprocal_or_zero
from rmtjax._core.members import select
from rmtjax.inference.noise.decompose import Shape
from rmtjax.inference.noise.residual import Margin, Residual, unevenness
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.serial import is_serial
from rmtjax.inference.noise.state import Options, Search, Stage
from rmtjax.inference.rank import most_components, spread_length

# In standard errors. Unequal columns are both the commonest fault and the likeliest to mislead.
COLUMN_LIMIT, OTHER_LIMIT = 2.4, 3.3


def normal_score(ratio: Array, df: Array) -> Array:
    """Of a chi-square variable over its `df` degrees of freedom. Wilson and Hilferty (1931)."""
    variance = 2 / 9 / namespace(df).maximum(df, 1)
    return (ratio ** (1 / 3) - 1 + variance) * variance**-0.5


def spread_excess(values: Array, count: Array, shape: Shape, beta: int) -> tuple[Array, Array]:
    """The long side that the spread of the noise eigenvalues suggests, and its score."""
    xp = namespace(values)
    place = xp.minimum(count, values.shape[1] - 1)[:, None]
    length, error = (
        xp.take_along_axis(part, place, 1)[:, 0]
        for part in spread_length(values, xp.minimum(shape.dof, shape.p), beta)
    )
    k = count.astype(values.dtype)
    ratio = xp.maximum(xp.maximum(shape.dof, shape.p) - k, 1) / length
    return length + k, normal_score(ratio, 2 / error**2)


def is_far_from_white(residual: Residual, count: Array, shape: Shape, rank: int) -> Array:
    """Are there too many components, or too many that are one column alone?"""
    k = count.astype(shape.p.dtype)
    alone = (residual.columns.leverage > ((1 + k / shape.p) / 2)[:, None]).sum(1)
    return (alone > _loud_allowance(shape, rank)) | too_many(count, shape, rank)


def too_many(count: Array, shape: Shape, rank: int) -> Array:
    return (count > rank) & (count > most_components(namespace(count).minimum(shape.dof, shape.p)))


def _loud_allowance(shape: Shape, rank: int) -> Array:
    """A few louder columns are the textbook spike, and a block of them is unequal noise."""
    return namespace(shape.p).maximum((shape.p // 8).clip(2, 5) * (shape.p >= 10), rank)


def looks_white(
    residual: Residual, state: Search, count: Array, screen: Screen, options: Options
) -> Array:
    """Equal variances, no serial correlation, light tails, no wild row, and the right spread."""
    xp, rows, columns = namespace(count), residual.rows, residual.columns
    values, shape, beta = state.values, state.shape, options.beta
    k, kept = count.astype(values.dtype), screen.columns.kept
    # Missing entries make variances less certain and tails heavier, by this factor.
    sparse = dot(kept, reciprocal_or_zero(screen.columns.observed)) / kept.sum(1)

    def score(margin: Margin, counted: Array, ratio: Array, tails: Array | float) -> Array:
        df = (counted * (margin.room > 0)).sum(1) - 1
        return normal_score(
            ratio * beta / 2 / sparse * (1 + reciprocal_or_zero(df)), df / (1 + tails)
        )

    # A weak spike along one column leaves part of itself in that column's residual.
    loud = columns.leverage > (0.1 + 3 * k / shape.p)[:, None]
    counted = kept * ~(
        loud & (loud.sum(1) <= xp.minimum(k, _loud_allowance(shape, options.rank)))[:, None]
    )
    # The checks see little in a small table, so there a doubtful component must meet tighter ones.
    entries = rows.length * columns.length
    weakest = _weakest(state, options)
    doubt = (k > 0) * (1 - xp.log(weakest + 1e-30) / -25).clip(0, 1) * (600 / entries).clip(0, 1)
    # Whitening would erase a spike along one column, and keep any other.
    other_limit, tail_limit = (
        OTHER_LIMIT - doubt * (2.3 - 1.6 * loud.any(1)),
        OTHER_LIMIT - 1.9 * doubt,
    )
    # Bartlett's statistic, which also sees the quiet columns that go with a loud one.
    relative = columns.variance / (dot(columns.variance, counted) / counted.sum(1))[:, None]
    bartlett = 2 * dot(relative - 1 - xp.log(relative + 1e-30), counted) * columns.length
    bartlett *= reciprocal_or_zero(dot(columns.room**2, counted)) / (1 + 1 / 3 / columns.length)
    white = score(columns, counted, bartlett, 0) < COLUMN_LIMIT - 0.3 * doubt
    for margin, positions in (rows, screen.rows), (columns, screen.columns):
        tighter = (OTHER_LIMIT / other_limit) ** 2
        white &= ~is_serial(margin.correlation, positions.back, margin.length * tighter)
    if options.weighted:
        return white

    gaussian = (1 + 2 / beta) * sparse
    white &= residual.kurtosis < gaussian * (1 + tail_limit * (1.7 * entries**-0.5 + 8 / entries))
    white &= score(rows, screen.rows.kept, unevenness(rows), 6 / beta / rows.length) < other_limit
    white &= spread_excess(values, count, shape, beta)[1] < other_limit
    # A wild row passes as a component, and shows only in that component's scores.
    share = (rows.leverage * reciprocal_or_zero(rows.leverage + rows.room)).max(1)
    wildest = -xp.log1p(-xp.minimum(share, 0.9999)) * (shape.dof - k / 2 - 1)
    rare = xp.log(1000 * shape.dof)
    limit = (2 * rare - xp.log(4 * xp.pi * rare)) ** 0.5
    return white & (
        normal_score(xp.maximum(wildest, 0) / xp.maximum(k, 1), beta * k) < limit - 0.7 * doubt
    )


def is_ordered(state: Search, residual: Residual, screen: Screen) -> list[Array]:
    """Are neighbouring rows, and columns, more alike than a shuffle would leave them?"""
    shares = state.values * reciprocal_or_zero(state.values.sum(1, keepdims=True))
    return [
        is_serial(margin.whole_correlation, positions.back, reciprocal_or_zero(dot(shares, shares)))
        for margin, positions in zip(residual[:2], screen[:2], strict=True)
    ]


def may_be_serial_noise(state: Search, ordered: Array, options: Options) -> Array:
    """Could a longer filter undo a component? Not one of a few that stand clear of even noise."""
    shape, doubtful = state.shape, _weakest(state, options) > 1e-10
    spread = spread_excess(state.values, state.admitted, shape, options.beta)[1]
    # Such noise seldom passes for white, except in a small table.
    if_white = doubtful & (ordered | (spread > 1.3 * (shape.dof * shape.p > 1000)))
    otherwise = doubtful | ordered | (spread > 2) | (state.admitted > 3)
    # Short centred runs correlate their rows in a way that no filter undoes.
    possible = shape.lost_rows < shape.dof / 50
    return possible & select(state.stage == Stage.WHITE, if_white, otherwise)


def _weakest(state: Search, options: Options) -> Array:
    return (state.pvalues * (state.pvalues < options.alpha)).max(1)


def hides_quiet_columns(screen: Screen, shape: Shape, exact: Array) -> Array:
    """Columns far quieter than the rest pass as lost dimensions, or as no noise at all."""
    xp, kept, deviation = namespace(exact), screen.columns.kept, screen.deviation
    quietest = xp.where(kept > 0, deviation, xp.inf).min(1)
    typical = xp.exp(dot(kept, xp.log(xp.where(kept > 0, deviation, 1))) / kept.sum(1))
    beside_loudest = quietest < 30 * epsilon(deviation) ** 0.4 * (deviation * kept).max(1)
    return ((shape.lost > 0) & (quietest < 0.1 * typical)) | (exact & beside_loudest)
