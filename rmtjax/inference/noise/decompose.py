"""The singular values and vectors of a whitened table, from its shorter side's Gram matrix."""

from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import (
    choose,
    constant,
    epsilon,
    first,
    matmul,
    may,
    namespace,
    reciprocal_or_zero,
    root,
)
from rmtjax._core.members import picked, select
from rmtjax.inference.tables import COLUMNS, ROWS, Table, combined, long_axis, sweep
from rmtjax.linalg import eigh

# An eigenvalue under this share of the bulk's lower edge is a dependence that rounding has blurred.
NEARLY_LOST = 0.03


class Eigenvalues(NamedTuple):
    """Those of X'X, descending, with the shape of the white noise that they are compared with."""

    values: Array
    dof: Array
    p: Array
    lost: Array  # dimensions, to linear dependence, from the fewer of the two
    rounding: Array  # what is below this is zero
    exact: Array  # most of them are: the data have no noise

    @property
    def count(self) -> Array:
        return namespace(self.p).minimum(self.dof, self.p)

    @property
    def length(self) -> Array:
        return namespace(self.p).maximum(self.dof, self.p)


def gram_eigenpairs(
    table: Table, direction: Array, means: Array, least: Array = None
) -> tuple[Array, Array, Array]:
    """Of the table less `direction` times `means`: values, shorter vectors, and rounding error.

    A Gram matrix loses what lies below the precision times its top. In single precision that may
    be the noise, so there the strong components are shrunk and the matrix is formed again.
    """
    xp, tall = namespace(direction), long_axis(table) == ROWS

    def solve(mix: Array = None) -> tuple[Array, Array, Array]:
        def mixed(vectors: Array) -> Array:
            return vectors if mix is None else vectors - matmul(mix, vectors)

        def multiply(block: Array, *_: None) -> tuple[Any, Any]:
            vectors = mixed(block.mT if tall else block)
            square = matmul(vectors, vectors.conj().mT)
            return (None, square) if tall else (square, None)

        square = sweep(table, multiply, None, None)[tall]
        if tall:
            mean = mixed(means[..., None])
            square -= mean * mean.conj().mT
            if least is not None and may(least > 0):
                lacking = xp.maximum(least - square.diagonal(axis1=1, axis2=2).real, 0)
                square += lacking[..., None] * xp.eye(least.shape[1], dtype=least.dtype)
        else:
            u = direction[..., None]
            square -= u * matmul(u.mT, square)
            square -= matmul(square, u) * u.mT
        values, vectors = eigh(square)
        rounding = 4 * epsilon(values) * values.shape[1] ** 0.5 * constant(values[:, -1])
        return xp.maximum(values[:, ::-1], 0), vectors[..., ::-1], rounding

    values, vectors, _ = plain = solve()
    if epsilon(values) < 1e-10:
        return plain
    cap = epsilon(values) ** 0.5 * values[:, :1] / 10
    coarse = values[:, -values.shape[1] // 4] < cap[:, 0]

    def deflated() -> tuple[Array, Array, Array]:
        shrink = xp.maximum(values * reciprocal_or_zero(cap), 1) ** -0.4
        small, *rest = solve(matmul(vectors * (1 - shrink)[:, None], vectors.conj().mT))
        return select(coarse, (small / shrink**2, *rest), plain)

    return choose(coarse.any(), deflated, lambda: plain)


def without_dependence(
    values: Array, dof: Array, p: Array, rounding: Array, *, lenient: bool
) -> Eigenvalues:
    """A few zero eigenvalues come off the fewer of dof and p; if `lenient`, nearly zero ones too.

    Where most are zero, the others are all components, and the zeros are the noise of rounding.
    """
    xp, size = namespace(values), values.shape[1]
    count = xp.floor(xp.minimum(dof, p))
    expected, negligible = first(count, size), rounding
    exact = 2 * (expected & (values <= rounding[:, None])).sum(1) > count
    if lenient:
        low = picked(values, xp.minimum(count - 1 - count // 8, size - 1).astype(int))
        edge = xp.maximum(1 - (count**0.5 + 1) * xp.maximum(dof, p) ** -0.5, 0) ** 2
        negligible = xp.maximum(rounding, NEARLY_LOST * edge * low)
    lost = (expected & (values <= negligible[:, None])).sum(1).astype(p.dtype) * ~exact
    values = xp.maximum(values, rounding[:, None]) * first(count - lost, size)
    return Eigenvalues(values, dof - lost * (dof < p), p - lost * (dof >= p), lost, rounding, exact)


def singular_vectors(
    table: Table, direction: Array, means: Array, values: Array, short: Array
) -> tuple[Array, Array]:
    """Left and right unit vectors: the centred table is about left sqrt(values) right'."""
    scale = reciprocal_or_zero(root(values))[:, None]
    short = short * (scale > 0)
    if long_axis(table) == COLUMNS:
        return short, combined(table, short.conj() * scale, ROWS)
    return centred_product(table, direction, means, short.conj() * scale), short


def centred_product(table: Table, direction: Array, means: Array, vectors: Array) -> Array:
    """The table less `direction` times `means`, times the vectors."""
    return combined(table, vectors, COLUMNS) - direction[..., None] * matmul(
        means[:, None], vectors
    )
