"""Principal components that use few coordinates, with thresholds chosen from the data."""

import math
from typing import Any

import jax
import numpy as np

from rmtjax._arrays import Array, ArrayLike, as_floats, beta_of, is_traced
from rmtjax.estimators._missing import completed
from rmtjax.estimators._noise import no_whitening, whitening
from rmtjax.estimators._principal import (
    centred,
    over_columns,
    principal,
    shorter_gram,
    signal_in,
    varying_columns,
)
from rmtjax.estimators._results import Fitted, finished, is_alone, result_type, spoiled
from rmtjax.estimators._stacks import as_data, checked_choices, each_member, held
from rmtjax.estimators._support import find_support
from rmtjax.inference._members import dot, inverse, matmul, may, namespace, resized, squared
from rmtjax.inference.eigenvectors import least_squares
from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.rank import share_pvalues
from rmtjax.inference.spikes import unbiased
from rmtjax.linalg import top_eigh
from rmtjax.linalg.top import with_largest_entry_positive


@result_type
class SparseComponents(Fitted):
    """Unit `components`, one a row, and their sparse `coefficients` in the basis.

    `spikes` are their population eigenvalues. Past a member's rank the vectors are zero and the
    spike is the noise variance.
    """

    rank: Array
    components: Array
    coefficients: Array
    spikes: Array
    noise_variance: Array

    def transform(self, X: ArrayLike) -> Array:
        """Least-squares scores, from each row's entries that are not NaN."""
        rows, components = self._centred(X), self.components
        xp, (*batch, n, p), k = namespace(rows), rows.shape, components.shape[-2]
        members = math.prod(batch)
        components = xp.broadcast_to(components, (*batch, k, p)).reshape(members, k, p)
        ones = xp.ones((members, p), rows.real.dtype)
        scores = least_squares(rows.reshape(members, n, p), components, ones, 0 * ones)
        return scores.reshape(*batch, n, k)


def sparse_pca(
    X: ArrayLike,
    rank: int | None = None,
    alpha: float = 0.01,
    center: bool = True,
    max_rank: int | None = None,
    *,
    noise: str = "auto",
    basis: ArrayLike = None,
) -> SparseComponents:
    """Principal components with the coordinates that hold only noise set to zero.

    Each is the top eigenvector of the covariance on its support, once the scores of the earlier
    ones are regressed out. The support comes from false discovery thresholds (Johnstone and Lu
    2009; Ma 2013), and is everything where that would lose more signal than noise. A component
    counts if it is significant as a sparse one or as a dense one, so it may lie below the
    transition of ordinary PCA.

    Args:
        X: `(..., n, p)`, one sample a row, NaN if missing.
        rank, alpha, center, max_rank: as in `fit_spikes`.
        noise: `"auto"` takes the columns' scales and the rank from `fit_spikes` if the noise is
            clearly not white. `"white"` never does, and compiles much faster.
        basis: orthonormal rows `(q, p)`, such as wavelets, in which the components are sparse.

    >>> X = np.random.default_rng(0).standard_normal((100, 500))
    >>> X[:, :3] += 2 * X[:, [3]]
    >>> sparse_pca(X).components.nonzero()[1]
    array([0, 1, 2, 3])
    """
    if not isinstance(noise, str) or noise not in ("auto", "white"):
        raise ValueError(f"noise must be 'auto' or 'white', not {noise!r}.")
    table = as_data(X, center)
    basis = None if basis is None else _as_basis(basis, table)
    shape = table.shape[-2], table.shape[-1] if basis is None else len(basis)
    rank, size = checked_choices(shape, center, rank, max_rank, alpha)
    choices = {
        "size": size,
        "alpha": float(alpha),
        "counted": rank is None,
        "auto": noise == "auto",
    }
    result = each_member(_sparse_pca, table, basis, center=bool(center), **choices)
    if is_alone(table, result) and result.rank < 0 and np.isfinite(table).all():
        fit_spikes(table, center=center)  # names the fault, if it is one that the fit found
    return finished(X, table, result, components=0, coefficients=0, spikes=0)


def _as_basis(basis: ArrayLike, table: Array) -> Array:
    (basis,), p = as_floats(basis=basis), table.shape[-1]
    if basis.ndim != 2 or not 1 <= len(basis) <= basis.shape[1] == p:
        raise ValueError(f"basis must have 1 to {p} rows of {p} entries, not shape {basis.shape}.")
    if np.iscomplexobj(basis) and not np.iscomplexobj(table):
        raise ValueError("A complex basis needs complex data. For real data use a cosine basis.")
    if not is_traced(basis):
        rows, probes = np.asarray(basis), np.random.default_rng(0).standard_normal((len(basis), 2))
        if not np.allclose(rows @ (rows.conj().T @ probes), probes, rtol=0, atol=1e-3):
            raise ValueError("The rows of basis must be orthonormal.")
    return basis


def _sparse_pca(
    tables: Array, basis: Array, *, center: bool, size: int, alpha: float, counted: bool, auto: bool
) -> SparseComponents:
    tables, sound = completed(tables, center, white=True)
    xp, dof, (rows, mean) = namespace(tables), tables.shape[1] - center, centred(tables, center)
    if basis is not None:
        basis = xp.asarray(basis, rows.dtype)
        rows = matmul(rows, basis.conj().T)
    squares, p = principal(rows, vectors=False)[0], varying_columns(rows)
    signal = signal_in(rows, squares, dof, alpha)
    noise = whitening(rows, signal, center, alpha) if auto else no_whitening(rows, signal)
    variance = xp.where(noise.needed, noise.variance, signal.noise_variance)
    sound &= (squares[:, 0] > 0) & (noise.rank >= 0)
    # Data with no noise still needs a unit.
    unit = xp.where(sound, xp.maximum(variance, xp.finfo(p.dtype).eps * squares[:, 0] / dof), 1)

    def step(state: tuple[Array, Array], taken: Array) -> Any:
        left = xp.maximum(xp.zeros_like(p) + (dof - taken), 1)
        verdict = xp.where(noise.needed, taken < noise.rank, -1) if counted else None
        return _next_component(*state, left, p - taken, verdict, alpha)

    start = (
        xp.where(sound[:, None], inverse(noise.scale) * unit[:, None] ** -0.5, 0)[:, None] * rows,
        sound,
    )
    found, vectors, spikes = _while_any(step, start, size)
    vectors = vectors * noise.scale[:, None]
    vectors = vectors * xp.where(found, squared(vectors).sum(2), 1)[..., None] ** -0.5
    components = vectors if basis is None else matmul(vectors, basis)
    padded = xp.where(found[..., None], components, 1)
    phase = dot(with_largest_entry_positive(padded.mT).mT, components.conj())[..., None]
    spikes = xp.where(found, spikes * unit[:, None], variance[:, None])
    rank = found.sum(1).astype(np.int32)
    result = SparseComponents(
        mean[:, 0], rank, components * phase, vectors * phase, spikes, variance
    )
    return spoiled(result, sound)


def _next_component(
    rows: Array, alive: Array, dof: Array, p: Array, verdict: Array, alpha: float
) -> Any:
    """The rows with it regressed out; and whether it is real, its vector and its spike.

    `verdict` is 1 or 0 where it is already known whether it is real, else -1; None if all are.
    """
    xp, scaled = namespace(rows), rows * dof[:, None, None] ** -0.5
    top, dense = _leading(held(scaled))
    support = find_support(held(scaled), dof, p, dense)
    if verdict is not None:
        share = top * inverse(squared(held(scaled)).sum((1, 2)))
        is_sparse = support.evidence > -math.log(alpha)
        is_dense = (share_pvalues(share, dof, p, beta=beta_of(rows)) < alpha) & (top > 1)
        alive = alive & xp.where(verdict < 0, is_sparse | is_dense, verdict > 0)
        support = support._replace(beats_dense=support.beats_dense | (is_sparse & ~is_dense))
        if not may(alive):
            return (rows, alive), (alive, xp.zeros_like(dense), top)
    mask = xp.where(support.beats_dense[:, None], support.mask, True)
    value, vector = _leading(scaled * mask[:, None])
    vector = vector * (mask & alive[:, None])
    scores = matmul(rows, vector.conj()[..., None])
    slopes = matmul(scores.conj().mT, rows) * inverse(squared(scores).sum(1, keepdims=True))
    return (rows - scores * slopes, alive), (alive, vector, unbiased(value, mask.sum(1) / dof))


def _leading(rows: Array) -> tuple[Array, Array]:
    """The top eigenvalue of the sum of x x*, and its unit vector."""
    values, vectors = top_eigh(shorter_gram(rows), 1)
    return values[:, 0], over_columns(rows, values, vectors)[..., 0]


def _while_any(step: Any, state: tuple[Array, Array], size: int) -> Any:
    """`size` results of `step` on the second axis, zero once no member is alive."""
    rows, alive = state
    xp = namespace(rows)
    nothing = alive & False, xp.zeros_like(rows[:, 0]), xp.zeros_like(rows[:, 0, 0].real)
    if xp is not np:

        def maybe(state: Any, taken: Array) -> Any:
            return jax.lax.cond(state[1].any(), step, lambda same, _: (same, nothing), state, taken)

        taken = xp.arange(size, dtype=rows.real.dtype)
        return [
            part.swapaxes(0, 1) for part in jax.lax.scan(jax.checkpoint(maybe), state, taken)[1]
        ]
    results: list[Any] = []
    while len(results) < size and state[1].any():
        state, result = step(state, len(results))
        results.append(result)
    return [resized(np.stack(part, 1), size, 1) for part in zip(*results, nothing, strict=True)]
