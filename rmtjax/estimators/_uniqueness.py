"""The noise variances of factor analysis, for columns of unit length."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import constant, epsilon, first, matmul, namespace, resized, squared
from rmtjax._core.members import iterate, select
from rmtjax.estimators._principal import decomposed, leading, principal
from rmtjax.inference.spiked_model import diagonal_matrix
from rmtjax.linalg import top_eigh

# Of the fit's noise variance. The likelihood may keep rising as a column's noise goes to zero.
LEAST_NOISE = 1e-4
MOST_STEPS = 500
# With so many columns for each factor, no step needs a linear solve.
COLUMNS_FOR_DIAGONAL = 50
RESIDUAL = 1e-10


class Products(NamedTuple):
    """The correlation matrix, or else the rows that make it, if those are fewer."""

    matrix: Array
    rows: Array
    floor: Array  # of the logs of the noise variances


def condensed(rows: Array, squares: Array) -> Products:
    """For columns with these sums of `squares`, of which about 1 is noise."""
    xp, scale = namespace(rows), squares[:, None] ** -0.5
    floor = xp.log(
        xp.maximum(LEAST_NOISE / xp.maximum(constant(squares), 1), 100 * epsilon(squares))
    )
    if rows.shape[1] < rows.shape[2]:
        return Products(None, rows * scale, floor)
    return Products(matmul(rows.mT, rows.conj()) * (scale * scale.mT), None, floor)


class Profile(NamedTuple):
    """Minus the log likelihood for each row, at the best loadings for given noise variances."""

    value: Array
    slope: Array  # in their logs
    vectors: Array
    loadings: Array  # in units of the noise


def profile(
    logs: Array, products: Products, rank: Array, width: int, near: Array = None
) -> Profile:
    """`near` are vectors that nearly span the loadings."""
    xp, scale = namespace(logs), namespace(logs).exp(-logs / 2)[:, None]
    few = xp is np and width > 0  # a derivative would need them all
    if products.rows is None:
        matrix = products.matrix
        variances = matrix.diagonal(axis1=1, axis2=2).real * scale[:, 0] ** 2
        pairs = (
            _top_pairs(matrix, scale.mT, near, rank)
            if few
            else decomposed(matrix * (scale * scale.mT))
        )
    else:
        variances = squared(rows := products.rows * scale).sum(1)
        pairs = leading(rows, width) if few else principal(rows)
    values, vectors = (resized(part, width) for part in pairs)
    active = first(rank, width) & (values > 1)
    excess, vectors = xp.where(active, values - 1, 1), vectors * active[:, None]
    loadings = vectors * excess[:, None] ** 0.5
    value = (logs + variances).sum(1) + (active * (xp.log1p(excess) - excess)).sum(1)
    slope = 1 - variances + squared(loadings).sum(2)
    return Profile(value, slope, vectors, loadings)


def _top_pairs(matrices: Array, scale: Array, near: Array, rank: Array) -> tuple[Array, Array]:
    """Of the scaled matrices, by subspace iteration from `near`, while that is cheap."""
    p, width = near.shape[1:]
    for _ in range(p // (COLUMNS_FOR_DIAGONAL // 2 + width) * (p > COLUMNS_FOR_DIAGONAL * width)):
        basis = np.linalg.qr(near)[0]
        image = scale * ((scale * basis).conj().mT @ matrices).conj().mT
        values, turn = (part[..., ::-1] for part in np.linalg.eigh(basis.conj().mT @ image))
        vectors, image = basis @ turn, image @ turn
        errors = squared(image - vectors * values[:, None]).sum(1) * first(rank, width)
        if (errors <= (RESIDUAL * values) ** 2).all():
            return values, vectors
        near = image - vectors  # the noise's eigenvalues lie about 1
    return top_eigh(matrices * (scale * scale.mT), width)


def _is_free(logs: Array, slope: Array, floor: Array) -> Array:
    return (logs > floor + 1e-3) | (slope < 0)


def most_likely(
    start: Array, products: Products, rank: Array, width: int, near: Array
) -> tuple[Array, Array]:
    """The logs of the noise variances, and 1 where the search converged."""
    start = constant(start).clip(products.floor, 0)
    if isinstance(start, np.ndarray):
        return _search(start, products, rank, width, near)
    return _implicit(start, products, rank, width)


def _search(
    logs: Array, products: Products, rank: Array, width: int, near: Array = None
) -> tuple[Array, Array]:
    """Fisher's scoring on the logs of the noise variances, with steps halved until they help."""
    xp, p, eps = namespace(logs), logs.shape[1], epsilon(logs)
    wide = products.rows is not None and p > 4 * products.rows.shape[1]

    def step(state: Any, fixed: Any) -> Any:
        logs, here, length, steps, _ = state
        free = _is_free(logs, here.slope, fixed[0].floor)
        slope, damping = here.slope * free, abs(here.slope) + eps**0.5
        if wide or p > COLUMNS_FOR_DIAGONAL * width:  # the information is then nearly diagonal
            move = slope / ((1 - squared(here.vectors).sum(2)) ** 2 + damping)
        else:
            rest = xp.eye(p, dtype=logs.dtype) - matmul(here.vectors, here.vectors.conj().mT)
            information = squared(rest) * (free[..., None] & free[:, None])
            move = xp.linalg.solve(information + diagonal_matrix(damping), slope[..., None])[..., 0]
        trial = (logs - length[:, None] * move.clip(-1, 1)).clip(fixed[0].floor, 0)
        there = profile(
            trial, fixed[0], fixed[1], width, here.vectors * xp.exp((logs - trial) / 2)[..., None]
        )
        helps = there.value <= here.value + 8 * eps * xp.exp(-logs).sum(1)
        length = xp.where(helps, xp.minimum(2 * length, 1), length / 4)
        logs, here = select(helps, (trial, there), (logs, here))
        return logs, here, length, steps + 1, is_short(logs, here, fixed[0].floor)

    def is_short(logs: Array, here: Profile, floor: Array) -> Array:
        tolerance = 0.1 * eps**0.5 + 30 * eps * xp.exp(-logs).max(1, keepdims=True)
        return (abs(here.slope * _is_free(logs, here.slope, floor)) > tolerance).any(1)

    here = profile(logs, products, rank, width, near)
    start = (
        logs,
        here,
        xp.ones_like(logs[:, 0]),
        xp.zeros_like(rank),
        is_short(logs, here, products.floor),
    )
    end = iterate(step, lambda s: s[4] & (s[3] < MOST_STEPS), start, (products, rank))
    return end[0], (~end[4]).astype(logs.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def _implicit(start: Array, products: Products, rank: Array, width: int) -> tuple[Array, Array]:
    return _search(start, products, rank, width)


@_implicit.defjvp
def _implicit_jvp(width: int, primals: Any, tangents: Any) -> Any:
    """The slope stays zero as the data move: Hessian * d(logs) = -d(slope)."""
    (_, products, rank), (logs, converged) = primals, _implicit(*primals, width)
    slope, change = jax.linearize(
        lambda at, data: profile(at, data, rank, width).slope, logs, products
    )
    free = _is_free(logs, slope, products.floor)

    def hessian(move: Array) -> Array:
        return jax.numpy.where(
            free, change(move * free, jax.tree.map(jax.numpy.zeros_like, products)), move
        )

    drift = change(0 * logs, tangents[1]) * free

    def solve(operator: Any, right: Array) -> Array:
        return jax.scipy.sparse.linalg.cg(
            operator, right, tol=epsilon(logs) ** 0.7, maxiter=MOST_STEPS
        )[0]

    # On its own, cg cannot be transposed here: it ties its starting point to the tangent.
    move = jax.lax.custom_linear_solve(hessian, -drift, solve, symmetric=True)
    return (logs, converged), (move, 0 * converged)
