"""Functions of Hermitian matrices, with derivatives that are exact to second order at ties."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_jax, is_traced, matmul
from rmtjax._core.devices import host_arithmetic
from rmtjax._core.either import constant, namespace
from rmtjax.linalg.chunks import memberwise
from rmtjax.linalg.derivatives import (
    eigenpairs,
    gaps,
    in_basis,
    perturb,
    rounding_error,
    spectral_norm,
)
from rmtjax.linalg.eigen import eigh, solver_dtype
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

    `f` is real and acts on each eigenvalue alone: `jnp.sqrt`, `jnp.log`, `lambda w: w**-0.5`. One
    that looks at the others, as by `w.max()`, raises `ValueError`. An eigenvalue that only
    rounding puts below zero counts as zero. The derivative is Daleckii and Krein's, from the
    divided differences of `f`; what `f` closes over is differentiated too.

    >>> matrix_function([[5, 4], [4, 5]], jnp.sqrt)
    array([[2., 1.],
           [1., 2.]])
    """
    given = as_square(S, "S")
    (matrices,) = as_floats(S=given)
    if not is_jax(matrices) and not _closes_over_tracers(f):
        values, vectors = eigh(matrices)
        with host_arithmetic():
            _raise_unless_elementwise(f, values.shape, values.dtype)
            heights = np.asarray(f(_lift_to_zero(values, solver_dtype(given))))
        return (vectors * heights[..., None, :]) @ adjoint(vectors)
    matrices = jnp.asarray(matrices)
    example = jnp.zeros_like(matrices[..., 0], real_dtype(matrices.dtype))
    shape = tuple(2 if jax.export.is_symbolic_dim(size) else size for size in example.shape)
    _raise_unless_elementwise(_concrete(f, shape, example.dtype), shape, example.dtype)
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


def _concrete(f: Function, shape: tuple[int, ...], dtype: np.dtype) -> Function:
    """`f` with ones in place of any tracers that it closes over."""
    traced = jax.make_jaxpr(f)(jax.ShapeDtypeStruct(shape, dtype))
    constants = [np.ones(c.shape, c.dtype) if is_traced(c) else c for c in traced.consts]
    return lambda w: jax.core.eval_jaxpr(traced.jaxpr, constants, w)[0]


def _raise_unless_elementwise(f: Function, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Make half of some trial eigenvalues huge, and see whether `f` of the others moves."""
    trial = np.linspace(0.25, 0.75, math.prod(shape), dtype=dtype).reshape(shape)
    even = np.arange(trial.size).reshape(shape) % 2 == 0
    with np.errstate(all="ignore"), jax.core.eval_context():
        before = np.broadcast_to(f(trial), shape)
        for kept in even, ~even:
            after = np.broadcast_to(f(np.where(kept, trial, trial * 2**60)), shape)
            if not np.array_equal(before[kept], after[kept], equal_nan=True):
                raise ValueError(
                    "f must act on each eigenvalue alone, but it looks at the others. Compute "
                    "what it needs of them outside f, from eigvalsh(S), or use inverse_root."
                )


def _lift_to_zero(values: Array, stored: np.dtype | None = None) -> Array:
    xp = namespace(values)
    lift = xp.where((values < 0) & (values >= -rounding_error(values, stored)), -values, 0)
    return values + constant(lift)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _apply(f: Function, matrices: Array, parameters: list[Array]) -> Array:
    values, vectors = eigenpairs(matrices)
    heights = jnp.broadcast_to(f(_lift_to_zero(values), *parameters), values.shape)
    return memberwise(_compose, vectors, heights)[0]


def _compose(vectors: Array, heights: Array) -> list[Array]:
    return [matmul(vectors * heights[..., None, :], adjoint(vectors))]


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
    spectra = [values, height(values), slope(values), _derivative(slope, values)]
    if parameters:

        def shift(w: Array) -> Array:
            return jax.jvp(lambda theta: f(w, *theta), (parameters,), (parameter_change,))[1]

        spectra += [shift(values), _derivative(shift, values)]
    spectra = [jnp.broadcast_to(spectrum, values.shape) for spectrum in spectra]
    return _apply(f, *primals), memberwise(_change, vectors, mixing, change, *spectra)[0]


def _change(vectors: Array, mixing: Array, change: Array, *spectra: Array) -> list[Array]:
    """`spectra` are w, f and its two derivatives; then, if f itself moves, its shift and slope."""
    values, heights, slopes, curvatures, *shifts = spectra
    close = _too_close_to_divide(values, heights, slopes)
    spans = jnp.where(close, 1, gaps(values))
    first = jnp.where(close, _pair_mean(slopes), gaps(heights) / spans)
    second = jnp.where(close, _pair_mean(curvatures) / 2, (first - slopes[..., None]) / spans)
    second = jnp.where(jnp.isfinite(second), lax.stop_gradient(second), 0)  # f[wi, wi, wj]

    change = in_basis(vectors, change)
    cross = second * matmul(mixing, change)
    inner = first * change + cross + adjoint(cross)
    if shifts:
        inner += jnp.eye(values.shape[-1], dtype=values.dtype) * shifts[0][..., None]
        inner += _pair_mean(shifts[1]) * mixing
    return [matmul(vectors, matmul(inner, adjoint(vectors)))]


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
