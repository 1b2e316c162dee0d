"""Is the noise white? Together these checks turn away about 1.5% of white data sets."""

from rmtjax._arrays import Array
from rmtjax.inference._members import dot, inverse, namespace
from rmtjax.inference.noise.decompose import Shape
from rmtjax.inference.noise.residual import Margin, Residual, unevenness
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.rank import most_components, spread_length

# In standard errors. Unequal columns are both the commonest fault and the likeliest to mislead.
COLUMN_LIMIT, OTHER_LIMIT = 2.4, 3.3
# Along a shorter side than this, correlation between neighbours cannot be told from a component.
LEAST_LENGTH_FOR_SERIES = 8


def normal_score(ratio: Array, df: Array) -> Array:
    """Of a chi-square variable over its `df` degrees of freedom. Wilson and Hilferty (1931)."""
    variance = 2 / 9 / namespace(df).maximum(df, 1)
    return (ratio ** (1 / 3) - 1 + variance) * variance**-0.5


def is_serial(margin: Margin) -> Array:
    long_enough = (margin.room > 0).sum(1) >= LEAST_LENGTH_FOR_SERIES
    return long_enough & (abs(margin.correlation) > OTHER_LIMIT * margin.correlation_error)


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
    xp, k = namespace(count), count.astype(shape.p.dtype)
    alone = (residual.columns.leverage > ((1 + k / shape.p) / 2)[:, None]).sum(1)
    most = xp.maximum(most_components(xp.minimum(shape.dof, shape.p)), rank)
    return (alone > _loud_allowance(shape, rank)) | (k > most)


def _loud_allowance(shape: Shape, rank: int) -> Array:
    """A few louder columns are the textbook spike, and a block of them is unequal noise."""
    return namespace(shape.p).maximum((shape.p // 6).clip(2, 5) * (shape.p >= 10), rank)


def looks_white(
    residual: Residual,
    values: Array,
    count: Array,
    shape: Shape,
    screen: Screen,
    *,
    rank: int,
    beta: int,
    weighted: bool,
) -> Array:
    xp, rows, columns = namespace(values), residual.rows, residual.columns
    k, kept = count.astype(values.dtype), screen.columns.kept
    # Missing entries make variances less certain and tails heavier, by this factor.
    sparse = dot(kept, inverse(screen.columns.observed)) / kept.sum(1)

    def score(margin: Margin, counted: Array) -> Array:
        df = (counted * (margin.room > 0)).sum(1) - 1
        ratio = unevenness(margin, counted) * beta / 2 / sparse * (1 + inverse(df))
        return normal_score(ratio, df / (1 + 6 / beta / margin.length))

    # A weak spike along one column leaves part of itself in that column's residual.
    loud = columns.leverage > (0.1 + 3 * k / shape.p)[:, None]
    counted = kept * ~(loud & (loud.sum(1) <= xp.minimum(k, _loud_allowance(shape, rank)))[:, None])
    white = (score(columns, counted) < COLUMN_LIMIT) & ~is_serial(rows) & ~is_serial(columns)
    # A column far quieter than the noise would pass as a lost dimension.
    quietest = xp.where(kept > 0, screen.deviation, xp.inf).min(1)
    white &= (shape.lost == 0) | (quietest > 0.1 * _typical_deviation(screen))
    if weighted:
        return white

    entries = rows.length * columns.length
    gaussian = (1 + 2 / beta) * sparse
    white &= residual.kurtosis < gaussian * (1 + OTHER_LIMIT * 1.7 * entries**-0.5 + 25 / entries)
    white &= score(rows, screen.rows.kept) < OTHER_LIMIT
    white &= spread_excess(values, count, shape, beta)[1] < OTHER_LIMIT
    # A wild row passes as a component, and shows only in that component's scores.
    wildest = -xp.log1p(-xp.minimum(rows.leverage.max(1), 0.999)) * (shape.dof - k / 2 - 1)
    rare = xp.log(1000 * shape.dof)
    limit = (2 * rare - xp.log(4 * xp.pi * rare)) ** 0.5
    return white & (normal_score(xp.maximum(wildest, 0) / xp.maximum(k, 1), beta * k) < limit)


def _typical_deviation(screen: Screen) -> Array:
    xp, kept = namespace(screen.deviation), screen.columns.kept
    return xp.exp(dot(kept, xp.log(screen.deviation + 1 - kept)) / kept.sum(1))
