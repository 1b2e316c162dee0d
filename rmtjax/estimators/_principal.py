"""Principal components of a flat stack of tables or matrices."""

from rmtjax._core.arrays import Array
from rmtjax._core.either import (
    epsilon,
    matmul,
    namespace,
)
from rmtjax.linalg import eigh, eigvalsh, top_eigh


def decomposed(matrices: Array, vectors: bool = True, precision: float = 0) -> tuple[Array, Array]:
    """Descending eigenvalues, with rounding error made zero, and eigenvectors or None.

    `precision` is the machine epsilon of the matrices as they were stored.
    """
    values, axes = eigh(matrices) if vectors else (eigvalsh(matrices), None)
    rounding = max(4 * values.shape[1] ** 0.5 * epsilon(values), precision) * values[:, -1:]
    return (values * (abs(values) > rounding))[:, ::-1], None if axes is None else axes[..., ::-1]


def principal(rows: Array) -> tuple[Array, Array]:
    """The min(n, p) eigenvalues of the sum of x x*, and its eigenvectors `(members, p, m)`.

    Those of zero eigenvalues may be zero.
    """
    values, axes = decomposed(_shorter_gram(rows))
    values = namespace(values).maximum(values, 0)
    return values, _over_columns(rows, values, axes)


def leading(rows: Array, count: int) -> tuple[Array, Array]:
    """The first `count` of those, which a large table gives much sooner."""
    values, axes = top_eigh(_shorter_gram(rows), count)
    return values, _over_columns(rows, values, axes)


def _shorter_gram(rows: Array) -> Array:
    """The sum of x x*, or the smaller matrix with the same non-zero eigenvalues."""
    vectors = rows if rows.shape[1] < rows.shape[2] else rows.mT
    return matmul(vectors, vectors.conj().mT)


def _over_columns(rows: Array, values: Array, vectors: Array) -> Array:
    """Eigenvectors of the sum of x x*, from those of `_shorter_gram`."""
    if rows.shape[1] >= rows.shape[2]:
        return vectors
    scale = (values > 0) * namespace(values).where(values > 0, values, 1) ** -0.5
    return matmul(rows.mT, vectors.conj() * scale[:, None])
