"""Principal components of a flat stack of tables, and how much of each is signal."""

import functools
from typing import NamedTuple

import numpy as np

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.either import (
    constant,
    epsilon,
    first,
    matmul,
    namespace,
    reciprocal_or_zero,
    resized,
)
from rmtjax.inference.rank import count_components, sequential_pvalues, tail_sums
from rmtjax.inference.spiked_model import Evidence
from rmtjax.inference.spikes import inversion
from rmtjax.laws.root_over_trace import RootOverTrace
from rmtjax.linalg import eigh, eigvalsh, top_eigh

LEAST_MEMBERS_TO_TABULATE = 32


class Coverage(NamedTuple):
    """What the missing values leave."""

    present: Array  # (members, n), the rows that have a value
    dof: Array  # of those rows
    tested_dof: Array  # fewer, if the gaps are uneven


class Signal(NamedTuple):
    rank: Array
    noise_variance: Array
    shares: Array  # of each singular value, the part to keep


def decomposed(matrices: Array, vectors: bool = True) -> tuple[Array, Array]:
    """Descending eigenvalues, with rounding error made zero, and eigenvectors or None."""
    values, axes = eigh(matrices) if vectors else (eigvalsh(matrices), None)
    rounding = 4 * values.shape[1] ** 0.5 * epsilon(values) * values[:, -1:]
    return (values * (abs(values) > rounding))[:, ::-1], None if axes is None else axes[..., ::-1]


def principal(rows: Array, vectors: bool = True) -> tuple[Array, Array]:
    """The min(n, p) eigenvalues of the sum of x x*, and its eigenvectors `(members, p, m)`.

    Those of zero eigenvalues may be zero.
    """
    values, axes = decomposed(_shorter_gram(rows), vectors)
    values = namespace(values).maximum(values, 0)
    return values, _over_columns(rows, values, axes) if vectors else None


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


def varying_columns(rows: Array) -> Array:
    """How many centred columns are not all zero."""
    seen = rows[:, 0] != 0
    if namespace(rows) is not np or not seen.all():
        seen = (rows != 0).any(1)
    return seen.sum(1).astype(rows.real.dtype)


def signal_in(
    rows: Array, squares: Array, coverage: Coverage, alpha: float, rank: Array = None
) -> Signal:
    """The fit's rank and noise level from squared singular values, and the optimal shrinker.

    With x an eigenvalue over the noise and a, b the edges of the Marchenko-Pastur law, the share
    sqrt((x - a) (x - b)) / x minimises the squared error (Gavish and Donoho 2017).
    """
    xp, size = namespace(squares), squares.shape[1]
    unit = xp.where(squares[:, :1] > 0, constant(squares[:, :1]), 1)
    values, p, beta = squares / unit, xp.maximum(varying_columns(rows), 1), beta_of(rows)
    dof, dofs = coverage.dof, coverage.tested_dof
    if rank is None:
        ranks = _significant(constant(values), dofs, p, beta, alpha)
    else:
        ranks = xp.minimum(rank, xp.minimum(dof, p) - 1).astype(np.int32)
    width = size if xp is not np else int(ranks.max(initial=0))
    # Data with no noise at all still needs a level to divide by.
    floored = xp.maximum(values, epsilon(values) ** 2)
    variance = inversion(Evidence(floored, dofs, p, ranks, xp.full_like(p, xp.nan)), width)[1]
    root = (p / dofs)[:, None] ** 0.5
    noise = variance[:, None] * reciprocal_or_zero(values[:, :width])
    below, above = 1 - noise * (1 - root) ** 2, 1 - noise * (1 + root) ** 2
    kept = first(ranks, width) & (above > 0)
    shares = resized(kept * xp.where(kept, below * above, 1) ** 0.5, size)
    return Signal(ranks, variance * unit[:, 0] / dof * (squares[:, 0] > 0), shares)


def _significant(values: Array, dof: Array, p: Array, beta: int, alpha: float) -> Array:
    many = isinstance(p, np.ndarray) and len(p) >= LEAST_MEMBERS_TO_TABULATE
    if many and ((p == p[0]) & (dof == dof[0])).all():
        critical = _critical_shares(dof[0], p[0], values.shape[1], beta, alpha)
        return np.minimum.accumulate(values > critical * tail_sums(values), 1).sum(1, np.int32)
    return count_components(sequential_pvalues(values, dof, p, beta, alpha=alpha), alpha)


@functools.lru_cache(64)
def _critical_shares(dof: float, p: float, size: int, beta: int, alpha: float) -> np.ndarray:
    """The same tests, turned round: members of one shape share their critical values."""
    taken = np.arange(min(dof, p) - 1.5)
    critical = RootOverTrace(dof - taken, p - taken, beta).isf(alpha)
    return np.pad(critical, (0, size - len(taken)), constant_values=2)


def shrunk(rows: Array, vectors: Array, signal: Signal) -> Array:
    """The best estimate of the signal in rows of signal plus white noise."""
    width = int(signal.rank.max(initial=0)) if isinstance(rows, np.ndarray) else vectors.shape[2]
    vectors = namespace(rows).array(vectors[..., :width])  # contiguous, for BLAS
    weighted = vectors.conj() * signal.shares[:, None, :width]
    return matmul(matmul(rows, weighted), vectors.mT)
