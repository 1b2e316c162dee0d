"""Eigenvalues of real symmetric tridiagonal matrices, for the samplers."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from rmtjax._core.arrays import Array, ArrayLike, as_floats
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax.linalg import dispatch
from rmtjax.linalg.derivatives import spectral_norm
from rmtjax.linalg.hermitian import unit_scale


@boundary
def tridiagonal_eigvalsh(
    diagonal: ArrayLike, off_diagonal: ArrayLike, top: int | None = None
) -> Array:
    """All eigenvalues, or the `top` largest, ascending, from shapes `(..., p)` and `(..., p - 1)`.

    Derivatives are those of simple eigenvalues: a matrix with no zero off-diagonal has no others.

    >>> tridiagonal_eigvalsh([2, 2], [1]).round(12)
    array([1., 3.])
    """
    diagonal, off_diagonal = as_floats(diagonal=diagonal, off_diagonal=off_diagonal)
    *batch, p = diagonal.shape
    if off_diagonal.shape != (*batch, p - 1) or not (top is None or 1 <= top <= p):
        raise ValueError(
            f"A diagonal of shape {diagonal.shape} needs an off-diagonal of {(*batch, p - 1)} and "
            f"top from 1 to {p}, not {off_diagonal.shape} and {top}."
        )
    return _staged(diagonal, off_diagonal, top=top or p)


@compiled
def _staged(diagonal: Array, off_diagonal: Array, *, top: int) -> Array:
    return _values(top, diagonal, off_diagonal)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _values(top: int, diagonal: Array, off_diagonal: Array) -> Array:
    batch_ndim = diagonal.ndim - 1
    return dispatch.tridiagonal_eigvalsh(diagonal, off_diagonal, batch_ndim=batch_ndim, top=top)[0]


@_values.defjvp
def _values_jvp(top: int, primals: Array, tangents: Array) -> tuple[Array, Array]:
    values = _values(top, *primals)
    v = _eigenvectors(primals[0], primals[1], values)
    on_diagonal = (v * v * tangents[0][..., None]).sum(-2)
    beside = (v[..., 1:, :] * v[..., :-1, :] * tangents[1][..., None]).sum(-2)
    return values, on_diagonal + 2 * beside


def _eigenvectors(diagonal: Array, off_diagonal: Array, values: Array) -> Array:
    """One a column, by the twisted factorisation of Dhillon and Parlett (2004)."""
    scale = unit_scale(spectral_norm(jnp.concatenate([diagonal, off_diagonal], -1)))
    floor = jnp.finfo(values.dtype).eps
    shifted = jnp.moveaxis((diagonal * scale)[..., None] - (values * scale)[..., None, :], -2, 0)
    off = jnp.moveaxis(off_diagonal * scale, -1, 0)[..., None]
    edge = jnp.zeros_like(shifted[:1, ..., :1])
    before, after = jnp.concatenate([edge, off]), jnp.concatenate([off, edge])

    def eliminate(previous: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        pivot = row[0] - row[1] ** 2 / previous
        pivot = pivot + floor * (abs(pivot) < floor / 2)
        return pivot, pivot

    ones = jnp.ones_like(values)
    down = lax.scan(eliminate, ones, (shifted, before))[1]
    up = lax.scan(eliminate, ones, (shifted, after), reverse=True)[1]
    twist = abs(down + up - shifted).argmin(0)
    index = jnp.arange(len(shifted)).reshape(-1, *[1] * values.ndim)
    above = lax.cumprod(jnp.where(index < twist, -after / down, 1), axis=0, reverse=True)
    below = lax.cumprod(jnp.where(index > twist, -before / up, 1), axis=0)
    vectors = above * below
    return jnp.moveaxis(vectors * lax.rsqrt((vectors**2).sum(0)), 0, -2)
