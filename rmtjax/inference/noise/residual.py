"""What is left when the mean and the components found are taken out.

The directions taken out count as if refilled with white noise, so that every statistic has the
same expected value for white noise, however many components there are.
"""

from typing import Any, NamedTuple

from rmtjax._arrays import Array
from rmtjax.inference._members import dot, first, inverse, matmul, may, namespace, squared
from rmtjax.inference.noise.decompose import Gram, Shape, leading, singular_pairs
from rmtjax.inference.noise.screen import Positions, Screen
from rmtjax.inference.noise.tables import (
    COLUMNS,
    ROWS,
    Streamed,
    long_axis,
    neighbour_products,
    previous,
    products,
    sweep,
)


class Margin(NamedTuple):
    """Statistics of each row, or each column."""

    variance: Array  # relative to the whole residual's
    fourth: Array  # the mean fourth power, likewise
    leverage: Array  # of the components
    room: Array  # the share that is left to the residual; zero if set aside
    correlation: Array  # with the neighbour, one number a member
    correlation_error: Array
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
    removed: Array,
    wanted: Array,
    width: int,
    *,
    measure: bool,
) -> tuple[Array, Array, Any]:
    """`wanted` left and right vectors and, if `measure`, the sums left by `removed` of them."""
    xp, tall, top = namespace(direction), long_axis(table) == ROWS, leading(found, wanted, width)
    strength = (xp.sqrt(top.values) * first(removed, width))[:, None] if measure else None

    def visit(block: Array, direction: Array, means: Array) -> tuple[Any, Any]:
        left, right = singular_pairs(block, top, direction, means, tall=tall)
        sums: Any = None, None
        if measure:
            down = xp.concatenate([direction[..., None], left * strength], -1)
            rest = matmul(down, xp.concatenate([means[..., None], right], -1).mT)
            rest -= block
            lagged = [neighbour_products(rest, axis) for axis in (ROWS, COLUMNS)]
            rest = squared(rest)
            sums = (
                (rest.sum(COLUMNS), lagged[0], products(rest, rest, ROWS)),
                (rest.sum(ROWS), lagged[1], None),
            )
        return (sums[0], left if tall else None), (sums[1], None if tall else right)

    (by_row, left), (by_column, right) = sweep(table, visit, direction, found.means)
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
) -> Residual:
    xp, (by_row, by_column) = namespace(direction), sums
    out = first(removed, left.shape[-1])[:, None]
    k = removed.astype(direction.dtype)
    lengths = xp.maximum(shape.p - k, 1), xp.maximum(shape.dof - k, 1)
    level = by_column[0].sum(1) / (lengths[0] * lengths[1])
    fixed = [_projector(direction[..., None]), (1 - screen.columns.kept, 0)]
    fixed[0] = (fixed[0][0] + 1 - screen.rows.kept, fixed[0][1])
    if may(shape.lost > 0):  # the null space holds all that is missing from the shorter side
        short = int(left.shape[1] >= right.shape[1])
        null = ~first(xp.minimum(shape.dof, shape.p), found.values.shape[1])
        lost = (shape.lost > 0)[:, None]
        pairs = zip(_projector(found.vectors * null[:, None]), fixed[short], strict=True)
        fixed[short] = tuple(xp.where(lost, *pair) for pair in pairs)
    rows = _margin(by_row, left * out, fixed[0], screen.rows, lengths[0], level)
    columns = _margin(by_column, right * out, fixed[1], screen.columns, lengths[1], level)
    across = dot(columns.room, columns.room)
    fourth = by_row[2] * (inverse(level) ** 2 * inverse(across))[:, None]
    kurtosis = fourth.sum(1) * inverse(dot(rows.room, rows.room))
    return Residual(rows._replace(fourth=fourth), columns, level, kurtosis)


def _projector(vectors: Array) -> tuple[Array, Array]:
    """The diagonal of the projection on these vectors, and the entries beside it."""
    return dot(vectors, vectors.conj()).real, dot(vectors, previous(vectors).conj()).real


def _margin(
    sums: Any, vectors: Array, fixed: Any, positions: Positions, length: Array, level: Array
) -> Margin:
    xp, scale = namespace(level), inverse(level * length)[:, None]
    leverage, beside = _projector(vectors)
    room = xp.maximum(1 - leverage - fixed[0], 0) * positions.kept
    pairs = xp.maximum(positions.follows.sum(1), 1).astype(level.dtype)
    correlation = ((sums[1] * scale + beside + fixed[1]) * positions.follows).sum(1) / pairs
    variance = sums[0] * scale + 1 - room
    return Margin(variance, room, leverage, room, correlation, (pairs * length) ** -0.5, length)


def unevenness(margin: Margin, counted: Array | float = 1) -> Array:
    """The variance of the variances, times their length. For white noise it is 2 / beta."""
    excess, room = (margin.variance - 1) * counted, margin.room * counted
    return margin.length * dot(excess, excess) * inverse(dot(room, room))
