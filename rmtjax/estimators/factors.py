"""Factor analysis by maximum likelihood, with the number of factors tested."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._arrays import Array, ArrayLike
from rmtjax.estimators._missing import completed
from rmtjax.estimators._principal import centred, principal
from rmtjax.estimators._stacks import (
    as_data,
    checked_choices,
    each_member,
    finished,
    held,
    new_rows,
    spoiled,
)
from rmtjax.inference._members import (
    epsilon,
    first,
    inverse,
    iterate,
    matmul,
    namespace,
    resized,
    select,
    squared,
)
from rmtjax.inference.fit import estimate_rank
from rmtjax.inference.spiked_model import diagonal_matrix
from rmtjax.linalg.top import with_largest_entry_positive

# Of a column's variance. The likelihood may keep rising as a column's noise goes to zero.
LEAST_NOISE = 1e-4
MOST_STEPS = 500


class Factors(NamedTuple):
    """The covariance is `components.T @ components.conj() + diag(noise_variance)`.

    Past a member's rank the components are zero. `converged` is 1 or 0.
    """

    rank: Array
    components: Array
    noise_variance: Array
    mean: Array
    converged: Array

    def transform(self, X: ArrayLike) -> Array:
        """The expected factors, given each row's entries that are not NaN."""
        rows = new_rows(X, self.mean)
        xp, seen = namespace(rows), ~namespace(rows).isnan(rows)
        weighted = self.components.conj() * inverse(self.noise_variance)[..., None, :]
        right = matmul(xp.where(seen, rows, 0), weighted.mT)
        patterns = seen[..., :1, :] if xp is np and seen.all() else seen
        gram = matmul(
            weighted[..., None, :, :] * patterns[..., None, :], self.components.mT[..., None, :, :]
        )
        gram = gram + xp.eye(gram.shape[-1], dtype=gram.dtype)
        return xp.linalg.solve(gram, right[..., None])[..., 0]


def factor_analysis(
    X: ArrayLike,
    rank: int | None = None,
    alpha: float = 0.01,
    center: bool = True,
    max_rank: int | None = None,
) -> Factors:
    """Common factors, over noise that has its own variance in each column.

    The number of factors is `estimate_rank` of the standardised columns. The noise variances
    maximise the likelihood, and the loadings are then the top eigenvectors of the covariance
    scaled by them (Lawley and Maxwell 1971), unrotated. Arguments are as in `fit_spikes`.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((5000, 1)) + rng.standard_normal((5000, 6)) * [1, 1, 1, 1, 2, 2]
    >>> fit = factor_analysis(X)
    >>> fit.components.round(), fit.noise_variance.round()
    (array([[1., 1., 1., 1., 1., 1.]]), array([1., 1., 1., 1., 4., 4.]))
    """
    table = as_data(X, center)
    rank, size = checked_choices(table.shape, center, rank, max_rank, alpha)
    choices = {"size": size, "alpha": float(alpha) if rank is None else None}
    result = each_member(_factor_analysis, table, center=bool(center), **choices)
    if table.ndim == 2 and isinstance(result.rank, np.integer) and result.rank < 0:
        estimate_rank(table, alpha, center=center)  # names the fault if it is the fit's
    return finished(table, result, components=0)


def _factor_analysis(tables: Array, *, center: bool, size: int, alpha: float | None) -> Factors:
    tables, sound = completed(tables, center)
    xp, dof, (rows, mean) = namespace(tables), tables.shape[1] - center, centred(tables, center)
    squares = squared(rows).sum(1)
    lengths = xp.where(squares > 0, squares, 1) ** 0.5
    rows = rows / lengths[:, None]
    rank = xp.full(len(rows), size, np.int32)
    if alpha is not None:
        rank = estimate_rank(held(rows), alpha, center=center, max_rank=size).astype(np.int32)
    sound &= (rank >= 0) & squares.any(1)
    width = int(rank.max(initial=0)) if xp is np else size
    logs, converged = (_search if xp is np else _implicit)(rows, rank, width)
    loadings = _profile(logs, rows, rank, width).loadings
    scale = lengths * xp.exp(logs / 2) * (squares > 0) * dof**-0.5
    loadings, used = loadings * scale[..., None], (held(loadings) != 0).any(1, keepdims=True)
    loadings = used * with_largest_entry_positive(xp.where(used, loadings, 1))
    components = resized(loadings.mT, size, 1)
    return spoiled(
        Factors(rank, components, scale**2, mean[:, 0], converged.astype(np.int32)), sound
    )


class _Profile(NamedTuple):
    """Minus the log likelihood for each row, at the best loadings for given noise variances."""

    value: Array
    slope: Array  # in their logs
    vectors: Array
    loadings: Array  # in units of the noise


def _profile(logs: Array, rows: Array, rank: Array, width: int) -> _Profile:
    xp, scaled = namespace(rows), rows * namespace(rows).exp(-logs / 2)[:, None]
    values, vectors = (resized(part, width) for part in principal(scaled))
    active = first(rank, width) & (values > 1)
    excess, vectors = xp.where(active, values - 1, 1), vectors * active[:, None]
    loadings, variances = vectors * excess[:, None] ** 0.5, squared(scaled).sum(1)
    value = (logs + variances).sum(1) + (active * (xp.log1p(excess) - excess)).sum(1)
    slope = 1 - variances + squared(loadings).sum(2)
    return _Profile(value, slope, vectors, loadings)


def _is_free(logs: Array, slope: Array) -> Array:
    return (logs > math.log(LEAST_NOISE) + 1e-3) | (slope < 0)


def _search(rows: Array, rank: Array, width: int) -> tuple[Array, Array]:
    """Fisher's scoring on the logs of the noise variances, with steps halved until they help."""
    xp, (members, n, p), eps = namespace(rows), rows.shape, epsilon(rows)
    if n > p:  # fewer rows with the same covariance
        values, vectors = principal(rows)
        rows = vectors.mT * values[..., None] ** 0.5

    def step(state: Any, fixed: Any) -> Any:
        logs, here, length, steps = state
        free = _is_free(logs, here.slope)
        slope, damping = here.slope * free, abs(here.slope) + eps**0.5
        if p > 4 * n:  # the information is then nearly diagonal
            move = slope / ((1 - squared(here.vectors).sum(2)) ** 2 + damping)
        else:
            rest = xp.eye(p, dtype=logs.dtype) - matmul(here.vectors, here.vectors.conj().mT)
            information = squared(rest) * (free[..., None] & free[:, None])
            move = xp.linalg.solve(information + diagonal_matrix(damping), slope[..., None])[..., 0]
        trial = (logs - length[:, None] * move.clip(-1, 1)).clip(math.log(LEAST_NOISE), 0)
        there = _profile(trial, *fixed, width)
        helps = there.value <= here.value + 8 * eps * xp.exp(-logs).sum(1)
        length = xp.where(helps, xp.minimum(2 * length, 1), length / 4)
        return *select(helps, (trial, there), (logs, here)), length, steps + 1

    def is_short(state: Any) -> Array:
        logs, here = state[:2]
        tolerance = 0.1 * eps**0.5 + 30 * eps * xp.exp(-logs).max(1, keepdims=True)
        return (abs(here.slope * _is_free(logs, here.slope)) > tolerance).any(1)

    logs = xp.full((members, p), math.log(0.5), rows.real.dtype)
    start = logs, _profile(logs, rows, rank, width), xp.ones_like(logs[:, 0]), xp.zeros_like(rank)
    end = iterate(step, lambda s: is_short(s) & (s[3] < MOST_STEPS), start, (rows, rank))
    return end[0], (~is_short(end)).astype(logs.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _implicit(rows: Array, rank: Array, width: int) -> tuple[Array, Array]:
    return _search(rows, rank, width)


@_implicit.defjvp
def _implicit_jvp(width: int, primals: Any, tangents: Any) -> Any:
    """The slope stays zero as the data move: Hessian * d(logs) = -d(slope)."""
    (rows, rank), (logs, converged) = primals, _implicit(*primals, width)
    slope, change = jax.linearize(lambda *at: _profile(*at, rank, width).slope, logs, rows)
    free = _is_free(logs, slope)

    def hessian(move: Array) -> Array:
        return jax.numpy.where(free, change(move * free, 0 * rows), move)

    drift = change(0 * logs, tangents[0]) * free
    move = jax.scipy.sparse.linalg.cg(
        hessian, -drift, tol=epsilon(logs) ** 0.7, maxiter=MOST_STEPS
    )[0]
    return (logs, converged), (move, 0 * converged)
