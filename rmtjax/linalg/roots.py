"""Inverse roots of positive semidefinite matrices, for whitening and preconditioning."""

import functools
import numbers

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_jax, is_traced
from rmtjax._core.cache import compiled
from rmtjax._core.either import matmul, namespace, squared
from rmtjax._core.pieces import by_pieces
from rmtjax.linalg.chunks import memberwise
from rmtjax.linalg.derivatives import (
    eigenpairs,
    gaps,
    in_basis,
    reciprocal_unless,
    rounding_error,
    spectral_norm,
)
from rmtjax.linalg.eigen import eigh, solver_dtype
from rmtjax.linalg.hermitian import adjoint, as_square, failed_alone, raise_if_unsound

# An eigenvalue further below zero than this share of the largest is a mistake, not rounding.
NEGATIVE_LIMIT = 0.01


def inverse_root(S: ArrayLike, order: float = 2, damping: ArrayLike = 0.0) -> Array:
    """(S + damping * largest eigenvalue * I) ** (-1 / order), for covariances `(..., p, p)`.

    Order 2 whitens, and Shampoo uses 4. Rounding below zero takes off at most half the damping.
    Without damping, directions whose eigenvalue is zero to rounding are left out, as in a
    pseudo-inverse. The derivative in `S` includes that of the largest eigenvalue.

    Args:
        S: positive semidefinite. A member that is not, or that is bad as for `eigvalsh`, gets NaN
            in a stack and raises `ValueError` alone.
        order: a positive number, static under `jit`.
        damping: not negative; one number, or one for each member.

    >>> inverse_root([[4, 0], [0, 0]])
    array([[0.5, 0. ],
           [0. , 0. ]])
    """
    if not isinstance(order, numbers.Real) or not 0 < order < np.inf:
        raise ValueError(f"order must be a positive number, and static under jit, not {order}.")
    given = as_square(S, "S")
    matrices, damping = as_floats(S=given, damping=damping)
    damping, batch = damping.real, matrices.shape[:-2]
    known = np.zeros(()) if is_traced(damping) else np.asarray(damping)
    if not ((known >= 0) & (known < np.inf)).all():
        raise ValueError(f"damping must be finite and not negative, not {damping}.")
    sizes = zip(damping.shape[::-1], batch[::-1], strict=False)
    if damping.ndim > len(batch) or any(i not in (1, j) for i, j in sizes):
        raise ValueError(f"damping must be one number or of shape {batch}, not {damping.shape}.")
    if is_jax(matrices, damping):
        roots = _staged(matrices, damping, power=-1 / float(order))
    else:
        roots = _on_host(matrices, damping, -1 / float(order), solver_dtype(given))
    if failed_alone(roots, 2):
        raise_if_unsound(matrices, "S")
        raise ValueError("S has a negative eigenvalue, and so no real root. Pass a covariance.")
    return roots


def _on_host(matrices: Array, damping: Array, power: float, stored: np.dtype) -> Array:
    def solve(index: Array) -> Array:
        values, vectors = (part[0] for part in eigh(matrices[index][None]))
        # Entries rounded to `stored` move an eigenvalue by a share of the variances under it.
        variances = matrices[index].diagonal(axis1=-2, axis2=-1).real[..., None, :]
        under = (variances @ squared(vectors))[..., 0, :]
        rounding = rounding_error(values) + rounding_error(np.ones_like(values), stored) * under
        return _power(vectors, *_damped(values, shares[index], rounding), power)

    shares = np.broadcast_to(damping, matrices.shape[:-2])
    return by_pieces(solve, matrices.shape)


@compiled
def _staged(matrices: Array, damping: Array, *, power: float) -> Array:
    return _root(power, matrices, jnp.broadcast_to(damping, matrices.shape[:-2]))


def _damped(values: Array, damping: Array, rounding: Array) -> tuple[Array, Array]:
    """The damped eigenvalues, with ones in place of those left out; and which those are."""
    xp, largest, damping = namespace(values), values[..., -1:], damping[..., None]
    damped = xp.maximum(values + damping * largest, damping * largest / 2)
    null = xp.where(damping > 0, damped <= 0, values <= rounding)
    sound = (values[..., :1] >= -NEGATIVE_LIMIT * spectral_norm(values)) & (damping >= 0)
    return xp.where(sound, xp.where(null, 1, damped), xp.nan), null


def _power(vectors: Array, damped: Array, null: Array, power: float) -> Array:
    return matmul(vectors * (damped**power * ~null)[..., None, :], adjoint(vectors))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _root(power: float, matrices: Array, damping: Array) -> Array:
    values, vectors = eigenpairs(matrices)
    return memberwise(functools.partial(_from_pairs, power), vectors, values, damping)[0]


@_root.defjvp
def _root_jvp(power: float, primals: Array, tangents: Array) -> tuple[Array, Array]:
    values, vectors = eigenpairs(primals[0])
    known = vectors, values, primals[1]
    (root,) = memberwise(functools.partial(_from_pairs, power), *known)
    return root, memberwise(functools.partial(_root_change, power), *known, *tangents)[0]


def _from_pairs(power: float, vectors: Array, values: Array, damping: Array) -> list[Array]:
    return [_power(vectors, *_damped(values, damping, rounding_error(values)), power)]


def _root_change(
    power: float,
    vectors: Array,
    values: Array,
    damping: Array,
    change: Array,
    damping_change: Array,
) -> list[Array]:
    """Daleckii and Krein's formula, for the change of the damped matrix."""
    damped, null = _damped(values, damping, rounding_error(values))
    change = in_basis(vectors, change)
    shift = damping * change[..., -1, -1].real + damping_change * values[..., -1]
    change += jnp.eye(values.shape[-1], dtype=values.dtype) * shift[..., None, None]
    inner = _divided_differences(damped, null, power) * change
    return [matmul(vectors, matmul(inner, adjoint(vectors)))]


def _divided_differences(values: Array, null: Array, power: float) -> Array:
    """Of w ** power, with no cancellation near ties. The function is zero where `null`."""
    logs, heights = jnp.log(values), values**power * ~null
    span, rate = abs(gaps(logs)), heights / values
    slope = jnp.expm1(power * span) * reciprocal_unless(span == 0, jnp.expm1(span))
    kept = jnp.maximum(rate[..., None], rate[..., None, :]) * jnp.where(span == 0, power, slope)
    spans, either = gaps(values * ~null), null[..., :, None] | null[..., None, :]
    return jnp.where(either, gaps(heights) * reciprocal_unless(spans == 0, spans), kept)
