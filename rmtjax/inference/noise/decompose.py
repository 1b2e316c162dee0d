"""Principal components of the whitened table, through the Gram matrix of its shorter side."""

from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import epsilon, first, matmul, may, namespace
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.tables import ROWS, Streamed, long_axis, sweep
from rmtjax.linalg import eigh


class Gram(NamedTuple):
    """The table is u means' + left diag(values)^(1/2) right', with u the mean's direction."""

    values: Array  # descending
    vectors: Array  # left or right, whichever is shorter
    means: Array


class Shape(NamedTuple):
    dof: Array
    p: Array
    lost: Array  # to zero eigenvalues, from the fewer of the two
    lost_rows: Array  # to centred runs of rows


def gram(table: Array | Streamed, direction: Array, *, solve: bool = True) -> Gram:
    """Unless `solve`, only the means are worked out."""
    xp, tall = namespace(direction), long_axis(table) == ROWS

    def multiply(block: Array, direction: Array, _: None) -> tuple[Any, Any]:
        vectors = block.mT if tall else block
        square = matmul(vectors, vectors.conj().mT) if solve else None
        means = matmul(direction[:, None], block)[:, 0]
        return (None, (means, square)) if tall else (square, (means, None))

    of_rows, (means, of_columns) = sweep(table, multiply, direction, None)
    if not solve:
        size = min(table.shape[1:])
        nothing = xp.zeros((len(means), size, size), means.dtype)
        return Gram(nothing[..., 0].real, nothing, means)
    if tall:
        square = of_columns - means[..., None] * means[:, None].conj()
    else:
        u = direction[..., None]
        square = of_rows - u * matmul(u.mT, of_rows)
        square = square - matmul(square, u) * u.mT
    values, vectors = eigh(square)
    return Gram(xp.maximum(values[:, ::-1], 0), vectors[..., ::-1], means)


def nominal_shape(screen: Screen, center: bool, dof: Array) -> Shape:
    """`dof` is the user's, or NaN."""
    xp, p = namespace(dof), screen.columns.kept.sum(1)
    lost = screen.centred_runs * xp.isnan(dof)
    dof = xp.where(xp.isnan(dof), screen.rows.kept.sum(1) - center - lost, dof)
    return Shape(dof, p, 0 * p, lost)


def less_dependence(values: Array, shape: Shape, *, lenient: bool) -> tuple[Array, Shape, Array]:
    """The eigenvalues and shape without linear dependence, and whether the data have no noise.

    A few zero eigenvalues come off the fewer of dof and p. If `lenient`, so do those that rounding
    or clipping has blurred: a thousand times below the noise's lower edge. Where most are zero,
    the others are all components, and the zeros are the noise: that of rounding.
    """
    xp, (dof, p, *_), eps, size = namespace(values), shape, epsilon(values), values.shape[1]
    fewer = xp.floor(xp.minimum(dof, p))
    expected, rounding = first(fewer, size), 4 * eps * values[:, 0] * fewer**0.5
    zero = expected & (values <= rounding[:, None])
    exact = 2 * zero.sum(1) > fewer
    # Single precision has no room to spare between rounding and real noise.
    negligible = rounding if eps < 1e-10 else eps * values[:, 0]
    if lenient:
        middle = (fewer // 2).clip(0, size - 1).astype(int)
        typical = xp.take_along_axis(values, middle[:, None], 1)[:, 0]
        edge = (1 - (fewer / (xp.maximum(dof, p) + 1)) ** 0.5) ** 2
        negligible = xp.maximum(negligible, 1e-3 * edge * typical)
    lost = (expected & (values <= negligible[:, None])).sum(1).astype(p.dtype) * ~exact
    if may(exact):
        level = xp.maximum((values * zero).sum(1) / xp.maximum(zero.sum(1), 1), eps * values[:, 0])
        values = xp.where(exact[:, None] & zero, level[:, None].astype(values.dtype), values)
    shape = Shape(dof - lost * (dof < p), p - lost * (dof >= p), lost, shape.lost_rows)
    return values * first(xp.minimum(shape.dof, shape.p), size), shape, exact


def singular_pairs(
    block: Array, found: Gram, direction: Array, means: Array, *, tall: bool
) -> tuple[Array, Array]:
    """The left and right vectors over this block. Those of zero eigenvalues are zero."""
    xp, short = namespace(block), found.vectors.conj()
    positive = found.values > 0
    scale = (positive * xp.where(positive, found.values, 1) ** -0.5)[:, None]
    own = found.vectors * positive[:, None]
    if tall:
        left = matmul(block, short) - direction[..., None] * matmul(means[:, None], short)
        return left * scale, own
    return own, matmul(short.mT, block).mT * scale


def leading(found: Gram, count: Array, width: int) -> Gram:
    """The first `width` pairs, with zero eigenvalues past each member's `count`."""
    values = found.values[:, :width] * first(count, width)
    return Gram(values, found.vectors[..., :width].copy(), found.means)
