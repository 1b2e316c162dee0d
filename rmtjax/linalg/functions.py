"""Functions of Hermitian matrices, with derivatives that are exact to second order at ties."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_jax, is_traced, matmul
from rmtjax._core.devices import host_arithmetic
from rmtjax._core.either import constant, namespace
from rmtjax.linalg.derivatives import (
    eigenpairs,
    gaps,
    in_basis,
    perturb,
    rounding_error,
    spectral_norm,
)
from rmtjax.linalg.eigen import eigh
from rmtjax.linalg.hermitian import (
    adjoint,
    as_square,
    failed_alone,
    raise_if_unsound,
    real_dtype,
)

Function = Callable[..., Array]


def matrix_function(S: ArrayLike, f: Function) -> Array:
    """V f(w) V*, for the eigenvalues w and eigenvectors V of Hermitian matrices `(..., p, p)`.

    `f` is real and acts on each eigenvalue: `jnp.sqrt`, `jnp.log`, `lambda w: w**-0.5`. An
    eigenvalue that only rounding puts below zero counts as zero. The derivative is Daleckii and
    Krein's, from the divided differences of `f`; what `f` closes over is differentiated too.

    >>> matrix_function([[5, 4], [4, 5]], jnp.sqrt)
    array([[2., 1.],
           [1., 2.]])
    """
    (matrices,) = as_floats(S=as_square(S, "S"))
    if not is_jax(matrices) and not _closes_over_tracers(f):
        values, vectors = eigh(matrices)
        with host_arithmetic():
            heights = np.asarray(f(_lift_to_zero(values)))
        return (vectors * heights[..., None, :]) @ adjoint(vectors)
    matrices = jnp.asarray(matrices)
    example = jnp.zeros_like(matrices[..., 0], real_dtype(matrices.dtype))
    closed, parameters = jax.closure_convert(f, example)
    result = _apply(closed, matrices, parameters)
    if failed_alone(result, 2):
        raise_if_unsound(matrices, "S")
    return result


def _closes_over_tracers(f: Function) -> bool:
    try:
        return is_traced(jax.make_jaxpr(f)(np.ones(1)).consts)
    except (TypeError, ValueError):  # written in NumPy, or for the eigenvalues' own shape
        return False


def _lift_to_zero(values: Array) -> Array:
    xp = namespace(values)
    lift = xp.where((values < 0) & (values >= -rounding_error(values)), -values, 0)
    return values + constant(lift)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _apply(f: Function, matrices: Array, parameters: list[Array]) -> Array:
    values, vectors = eigenpairs(matrices)
    heights = f(_lift_to_zero(values), *parameters)
    return matmul(vectors * heights[..., None, :], adjoint(vectors))


@_apply.defjvp
def _apply_jvp(f: Function, primals: Array, tangents: Array) -> tuple[Array, Array]:
    (matrices, parameters), (change, parameter_change) = primals, tangents

    def height(w: Array) -> Array:
        return f(w, *parameters)

    def slope(w: Array) -> Array:
        return _derivative(height, w)

    values, vectors = eigenpairs(lax.stop_gradient(matrices))
    values = _lift_to_zero(values)
    close = _too_close_to_divide(values, height(values), slope(values))
    values, vectors, mixing = _follow(matrices, values, vectors, close)

    spans = jnp.where(close, 1, gaps(values))
    slopes = slope(values)
    first = jnp.where(close, _pair_mean(slopes), gaps(height(values)) / spans)
    curvature = _pair_mean(_derivative(slope, values)) / 2
    second = jnp.where(close, curvature, (first - slopes[..., None]) / spans)  # f[wi, wi, wj]
    second = jnp.where(jnp.isfinite(second), lax.stop_gradient(second), 0)

    change = in_basis(vectors, change)
    cross = second * matmul(mixing, change)
    inner = first * change + cross + adjoint(cross)
    if parameters:

        def shift(w: Array) -> Array:
            return jax.jvp(lambda theta: f(w, *theta), (parameters,), (parameter_change,))[1]

        inner += jnp.eye(values.shape[-1], dtype=values.dtype) * shift(values)[..., None]
        inner += _pair_mean(_derivative(shift, values)) * mixing
    return _apply(f, *primals), _rotate_back(vectors, inner)


@jax.custom_jvp
def _follow(matrices: Array, values: Array, vectors: Array, close: Array) -> tuple[Array, ...]:
    """The decomposition as `matrices` move, and the part of V* S V that stays off the diagonal.

    Close eigenvectors are held still, and that part mixes them. It is zero, but its change is not.
    """
    return values, vectors, jnp.zeros_like(vectors)


@_follow.defjvp
def _follow_jvp(primals: Array, tangents: Array) -> tuple[Array, Array]:
    values, vectors, mixing = _follow(*primals)
    change, close = in_basis(vectors, tangents[0]), primals[3]
    mixed = jnp.where(close & ~jnp.eye(values.shape[-1], dtype=bool), change, 0)
    return (values, vectors, mixing), (*perturb(values, vectors, change, close), mixed)


def _too_close_to_divide(values: Array, heights: Array, slopes: Array) -> Array:
    """Where the mean of two slopes is a better divided difference than the quotient is."""
    eps = jnp.finfo(values.dtype).eps
    spans, mean_slope = gaps(values), _pair_mean(slopes)
    near = abs(spans) <= eps ** (1 / 3) * spectral_norm(values)[..., None]
    straight = abs(gaps(slopes)) <= eps ** (1 / 3) * abs(mean_slope)
    lost = abs(gaps(heights) - mean_slope * spans) <= 4 * eps * _pair_mean(abs(heights))
    return (abs(spans) <= rounding_error(values)[..., None]) | (near & (straight | lost))


def _derivative(f: Function, values: Array) -> Array:
    return jax.jvp(f, (values,), (jnp.ones_like(values),))[1]


def _pair_mean(values: Array) -> Array:
    return (values[..., None, :] + values[..., :, None]) / 2


def _rotate_back(vectors: Array, inner: Array) -> Array:
    return matmul(vectors, matmul(inner, adjoint(vectors)))
