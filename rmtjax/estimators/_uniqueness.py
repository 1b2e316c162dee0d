"""The noise variances of factor analysis, for columns of unit length."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.either import epsilon, first, matmul, namespace, resized, squared
from rmtjax._core.members import iterate, select
from rmtjax.estimators._principal import leading, principal
from rmtjax.inference.rank import count_components, known_variance_scores, most_components
from rmtjax.inference.spiked_model import diagonal_matrix
from rmtjax.laws.tracy_widom import upper_tail

# Of a column's variance. The likelihood may keep rising as a column's noise goes to zero.
LEAST_NOISE = 1e-4
MOST_STEPS = 500


class Profile(NamedTuple):
    """Minus the log likelihood for each row, at the best loadings for given noise variances."""

    value: Array
    slope: Array  # in their logs
    vectors: Array
    loadings: Array  # in units of the noise


def profile(logs: Array, rows: Array, rank: Array, width: int) -> Profile:
    xp, scaled = namespace(rows), rows * namespace(rows).exp(-logs / 2)[:, None]
    few = xp is np and width > 0  # a derivative would need them all
    values, vectors = (
        leading(scaled, width) if few else (resized(a, width) for a in principal(scaled))
    )
    active = first(rank, width) & (values > 1)
    excess, vectors = xp.where(active, values - 1, 1), vectors * active[:, None]
    loadings, variances = vectors * excess[:, None] ** 0.5, squared(scaled).sum(1)
    value = (logs + variances).sum(1) + (active * (xp.log1p(excess) - excess)).sum(1)
    slope = 1 - variances + squared(loadings).sum(2)
    return Profile(value, slope, vectors, loadings)


def _is_free(logs: Array, slope: Array) -> Array:
    return (logs > math.log(LEAST_NOISE) + 1e-3) | (slope < 0)


def count_factors(rows: Array, dof: Array, size: int, alpha: float) -> tuple[Array, Array]:
    """Count the eigenvalues beyond Tracy-Widom's edge, in units of the noise; refit; repeat.

    With too few factors the noise is overstated, so the count rises from below. Also gives the
    logs of the noise variances at that count.
    """
    xp, rows = namespace(rows), compressed(rows)
    p = xp.maximum(rows.any(1).sum(1), 1).astype(rows.real.dtype)

    def count(logs: Array, rank: Array, rows: Array, dof: Array, p: Array) -> Array:
        values = principal(rows * xp.exp(-logs / 2)[:, None], vectors=False)[0]
        variance = dof / (dof - rank.astype(p.dtype))  # the fit takes that much out of the noise
        scores = known_variance_scores(values * (dof / variance)[:, None], dof, p, beta_of(rows))
        pvalues = upper_tail(scores, beta_of(rows))
        most = xp.minimum(most_components(xp.minimum(dof, p)), size).astype(np.int32)
        return xp.maximum(rank, xp.minimum(count_components(pvalues, alpha), most))

    def step(state: Any, fixed: Any) -> Any:
        rank = state[1]
        logs = _search(None, fixed[0], rank, int(rank.max()) if xp is np else size)[0]
        return rank, count(logs, rank, *fixed), logs

    none, logs = xp.zeros(len(rows), np.int32), xp.zeros_like(rows[:, 0].real)
    start = none, count(logs, none, rows, dof, p), logs
    return iterate(step, lambda state: state[1] > state[0], start, (rows, dof, p))[1:]


def most_likely(start: Array, rows: Array, rank: Array, width: int) -> tuple[Array, Array]:
    """The logs of the noise variances, and 1 where the search converged. `start` may be None."""
    return (_search if isinstance(rows, np.ndarray) else _implicit)(start, rows, rank, width)


def compressed(rows: Array) -> Array:
    """At most p rows with the same covariance."""
    if rows.shape[1] <= rows.shape[2]:
        return rows
    values, vectors = principal(rows)
    return vectors.mT * values[..., None] ** 0.5 * rows.any(1, keepdims=True)


def _search(start: Array, rows: Array, rank: Array, width: int) -> tuple[Array, Array]:
    """Fisher's scoring on the logs of the noise variances, with steps halved until they help."""
    rows = compressed(rows)
    xp, (members, n, p), eps = namespace(rows), rows.shape, epsilon(rows)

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
        there = profile(trial, fixed[0], fixed[1], width)
        helps = there.value <= here.value + 8 * eps * xp.exp(-logs).sum(1)
        length = xp.where(helps, xp.minimum(2 * length, 1), length / 4)
        return *select(helps, (trial, there), (logs, here)), length, steps + 1

    def is_short(state: Any) -> Array:
        logs, here = state[:2]
        tolerance = 0.1 * eps**0.5 + 30 * eps * xp.exp(-logs).max(1, keepdims=True)
        return (abs(here.slope * _is_free(logs, here.slope)) > tolerance).any(1)

    logs = xp.full((members, p), math.log(0.5), rows.real.dtype) if start is None else start
    start = logs, profile(logs, rows, rank, width), xp.ones_like(logs[:, 0]), xp.zeros_like(rank)
    end = iterate(step, lambda s: is_short(s) & (s[3] < MOST_STEPS), start, (rows, rank))
    return end[0], (~is_short(end)).astype(logs.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def _implicit(start: Array, rows: Array, rank: Array, width: int) -> tuple[Array, Array]:
    return _search(start, rows, rank, width)


@_implicit.defjvp
def _implicit_jvp(width: int, primals: Any, tangents: Any) -> Any:
    """The slope stays zero as the data move: Hessian * d(logs) = -d(slope)."""
    (_, rows, rank), (logs, converged) = primals, _implicit(*primals, width)
    slope, change = jax.linearize(lambda at, data: profile(at, data, rank, width).slope, logs, rows)
    free = _is_free(logs, slope)

    def hessian(move: Array) -> Array:
        return jax.numpy.where(free, change(move * free, 0 * rows), move)

    drift = change(0 * logs, tangents[1]) * free

    def solve(operator: Any, right: Array) -> Array:
        return jax.scipy.sparse.linalg.cg(
            operator, right, tol=epsilon(logs) ** 0.7, maxiter=MOST_STEPS
        )[0]

    # On its own, cg cannot be transposed here: it ties its starting point to the tangent.
    move = jax.lax.custom_linear_solve(hessian, -drift, solve, symmetric=True)
    return (logs, converged), (move, 0 * converged)
