"""What counts as a Hermitian matrix, and what is said of one that does not."""

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_numbers, is_traced
from rmtjax._core.checks import raise_if_not_finite

# More asymmetry than this share of the largest entry is a mistake, not rounding.
ASYMMETRY_LIMIT = 0.01
# Its multiples' fractional parts make a trial vector that follows no pattern of real data.
GOLDEN_RATIO = (1 + 5**0.5) / 2


def as_square(matrices: ArrayLike, name: str) -> Array:
    """Square matrices in the last two axes."""
    array = as_numbers(matrices, name)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise ValueError(
            f"{name} must be a square matrix or a stack of them, but has shape {array.shape}. "
            "For a table of data, use spectrum or covariance."
        )
    return array


def adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)


def hermitian_part(matrices: Array) -> Array:
    return matrices / 2 + adjoint(matrices) / 2  # halved first, or the sum could overflow


def real_dtype(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype


def largest_entry(matrices: Array) -> Array:
    """The largest real or imaginary part in size; infinite if any entry is NaN."""
    size = jnp.maximum(abs(matrices.real), abs(matrices.imag))
    # A vectorised maximum may drop NaN.
    return jnp.where(jnp.isnan(size), jnp.inf, size).max((-2, -1), initial=0)


def is_sound(matrices: Array) -> Array:
    """Is each member finite, and Hermitian within the limit?"""
    size = largest_entry(matrices)
    asymmetry = largest_entry(matrices / 2 - adjoint(matrices) / 2)
    return jnp.isfinite(size) & (asymmetry <= ASYMMETRY_LIMIT / 2 * size)


def unit_scale(size: Array) -> Array:
    """A power of two that brings `size` near 1. It and its inverse are both normal numbers."""
    limit = jnp.finfo(size.dtype).maxexp - 2
    exponent = jnp.floor(jnp.log2(jax.lax.stop_gradient(size))) + 1  # a TPU rejects frexp's casts
    return 2.0 ** -jnp.where(jnp.isfinite(exponent), exponent, 0).clip(-limit, limit)


def failed_alone(result: Array, member_ndim: int) -> bool:
    """Did a call on one matrix, whose values can be looked at, give NaN? Then it should raise."""
    return result.ndim == member_ndim and not is_traced(result) and bool(np.isnan(result).any())


def raise_if_unsound(matrix: Array, name: str) -> None:
    matrix = np.asarray(matrix)
    raise_if_not_finite(matrix, name)
    skew = abs(matrix / 2 - adjoint(matrix) / 2)
    if skew.max() > ASYMMETRY_LIMIT / 4 * abs(matrix).max():
        row, column = np.unravel_index(skew.argmax(), skew.shape)
        raise ValueError(
            f"{name} is not {'Hermitian' if np.iscomplexobj(matrix) else 'symmetric'}: "
            f"{name}[{row}, {column}] is {matrix[row, column]:.6g} and {name}[{column}, {row}] is "
            f"{matrix[column, row]:.6g}. Pass both triangles, or ({name} + {name}.conj().T) / 2."
        )
