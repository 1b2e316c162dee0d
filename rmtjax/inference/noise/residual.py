"""What is left when the mean and the components found are taken out.

The directions taken out count as if refilled with white noise, so that every statistic has the
same expected value for white noise, however many components there are.
"""

from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, first, matmul, may, namespace, reciprocal_or_zero, squared
from rmtjax.inference.noise.decompose import Gram, Shape, leading, singular_pairs
from rmtjax.inference.noise.screen import Positions, Screen
from rmtjax.inference.noise.serial import neighbour_products, neighbours
from rmtjax.inference.noise.tables import (
    COLUMNS,
    ROWS,
    Streamed,
    long_axis,
    products,
    sweep,
    totals,
)


class Margin(NamedTuple):
    """Statistics of each row, or each column."""

    variance: Array  # relative to the whole residual's
    fourth: Array  # the mean fourth power, likewise
    leverage: Array  # of the components
    room: Array  # the share that is left to the residual; zero if set aside
    correlation: Array  # with the neighbour
    whole_correlation: Array  # the same, with the components left in
    taken: Array  # the share of each component's power that is out, once refilled
    length: Array  # the degrees of freedom within one row or column, one number a member


class Residual(NamedTuple):
    rows: Margin
    columns: Margin
    level: Array  # the variance of one entry
    kurtosis: Array


def split(
    table: Array | Streamed,
    found: Gram,
    direction: Array,
    screen: Screen,
    removed: Array,
    wanted: Array,
    width: int,
    *,
    measure: bool,
) -> tuple[Array, Array, Any]:
    """`wanted` left and right vectors and, if `measure`, the sums left by `removed` of them."""
    xp, tall, top = namespace(direction), long_axis(table) == ROWS, leading(found, wanted, width)
    strength = (xp.sqrt(top.values) * first(removed, width))[:, None] if measure else None

    def visit(block: Array, rows: Any, columns: Any) -> tuple[Any, Any]:
        (direction, row_back), (means, column_back) = rows, columns
        left, right = singular_pairs(block, top, direction, means, tall=tall)
        sums: Any = None, None
        if measure:
            rest = block
            if width or may(abs(means) > 1e-10):  # plain columns have been centred already
                down = xp.concatenate([direction[..., None], left * strength], -1)
                rest = matmul(down, xp.concatenate([means[..., None], right], -1).mT)
                rest -= block
            lagged = (
                neighbour_products(rest, row_back, ROWS),
                neighbour_products(rest, column_back, COLUMNS),
            )
            if rest.dtype.kind == "c" or rest is block:
                rest = squared(rest)
            else:
                rest *= rest  # a second array of this size would cost as much as all the sums
            sums = (
                (totals(rest, ROWS), lagged[0], products(rest, rest, ROWS)),
                (totals(rest, COLUMNS), lagged[1], None),
            )
        return (sums[0], left if tall else None), (sums[1], None if tall else right)

    (by_row, left), (by_column, right) = sweep(
        table, visit, (direction, screen.rows.back), (found.means, screen.columns.back)
    )
    short = top.vectors * (top.values > 0)[:, None]
    return (left, short, (by_row, by_column)) if tall else (short, right, (by_row, by_column))


def measured(
    sums: Any,
    left: Array,
    right: Array,
    found: Gram,
    direction: Array,
    removed: Array,
    shape: Shape,
    screen: Screen,
    cautious: Array,
) -> Residual:
    """For `cautious` members, a component near the bulk's edge is largely left in.

    Scales fitted without it would favour its direction, and a false one would never leave.
    """
    xp, (by_row, by_column) = namespace(direction), sums
    out = first(removed, left.shape[-1])[:, None]
    k = removed.astype(direction.dtype)
    lengths = xp.maximum(shape.p - k, 1), xp.maximum(shape.dof - k, 1)
    level = by_column[0].sum(1) / (lengths[0] * lengths[1])
    fixed = [projector(direction[..., None], screen.rows), (1 - screen.columns.kept, 0)]
    runs = (shape.lost_rows * reciprocal_or_zero(screen.rows.kept.sum(1)))[
        :, None
    ]  # as if of one length
    fixed[0] = (fixed[0][0] + (1 + runs) - screen.rows.kept, fixed[0][1] + runs * (1 - runs))
    short = int(left.shape[1] >= right.shape[1])
    lost = (shape.lost + shape.lost_rows * (1 - short) > 0)[:, None]
    if may(lost):  # the null space holds all that is missing from the shorter side
        null = ~first(xp.minimum(shape.dof, shape.p), found.values.shape[1])
        pairs = zip(
            projector(found.vectors * null[:, None], screen[short]), fixed[short], strict=True
        )
        fixed[short] = tuple(xp.where(lost, *pair) for pair in pairs)
    values = found.values[:, : left.shape[-1]] * out[:, 0]
    above = values * reciprocal_or_zero(level)[:, None] - (lengths[0] + lengths[1])[:, None]
    half_width = 2 * (lengths[0] * lengths[1])[:, None] ** 0.5
    doubt = cautious[:, None] * (half_width / xp.maximum(above, half_width)) ** 2
    rows = _margin(by_row, left * out, values, doubt, fixed[0], screen.rows, lengths[0], level)
    columns = _margin(
        by_column, right * out, values, doubt, fixed[1], screen.columns, lengths[1], level
    )
    across = dot(columns.room, columns.room)
    fourth = by_row[2] * (reciprocal_or_zero(level) ** 2 * reciprocal_or_zero(across))[:, None]
    kurtosis = fourth.sum(1) * reciprocal_or_zero(dot(rows.room, rows.room))
    return Residual(rows._replace(fourth=fourth), columns, level, kurtosis)


def projector(vectors: Array, positions: Positions, weights: Array = None) -> Any:
    """The diagonal of the projection on these vectors, and its entries between neighbours."""
    weighted = vectors if weights is None else vectors * weights[:, None]
    return [dot(weighted, v.conj()).real for v in (vectors, neighbours(vectors, positions.back))]


def _margin(
    sums: Any,
    vectors: Array,
    values: Array,
    doubt: Array,
    fixed: Any,
    positions: Positions,
    length: Array,
    level: Array,
) -> Margin:
    xp, scale = namespace(level), reciprocal_or_zero(level * length)[:, None]
    leverage, correlation = projector(vectors, positions)
    room = xp.maximum(1 - leverage - fixed[0], 0) * positions.kept
    own, whole = projector(vectors, positions, values)
    size = (own.sum(1) + sums[0].sum(1)) * reciprocal_or_zero(positions.kept.sum(1))
    del own
    whole = (whole + sums[1]) * reciprocal_or_zero(size)[:, None] + fixed[1]
    correlation += sums[1] * scale + fixed[1]
    variance = sums[0] * scale + 1 - room
    if may(doubt > 0):
        own, shared = projector(vectors, positions, doubt * (values * scale - 1))
        total = 1 + own.sum(1, keepdims=True) * reciprocal_or_zero(
            positions.kept.sum(1, keepdims=True)
        )
        variance, correlation = (variance + own) / total, (correlation + shared) / total
        variance = xp.where(positions.kept > 0, variance, 1)
    taken = (values > 0) * (1 - doubt) * (1 - reciprocal_or_zero(values * scale))
    return Margin(variance, room, leverage, room, correlation, whole, taken, length)


def unevenness(margin: Margin, counted: Array | float = 1) -> Array:
    """The variance of the variances, times their length. For white noise it is 2 / beta."""
    excess, room = (margin.variance - 1) * counted, margin.room * counted
    return margin.length * dot(excess, excess) * reciprocal_or_zero(dot(room, room))
