"""Array types, and the conversion of what users pass.

Host input (NumPy arrays and what converts to them) gets float64 arithmetic and NumPy results.
One JAX array or tracer among the arguments makes the call a JAX call, in that array's dtype.
"""

import functools
import sys
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np

# A NumPy or JAX array. Which one follows the input, and a type checker cannot see that.
Array: TypeAlias = Any
# What users pass: either of those, or a number, list, data frame or PyTorch tensor.
ArrayLike: TypeAlias = Any

# By default a float32 product is TF32 on a GPU and bfloat16 on a TPU.
matmul = functools.partial(jnp.matmul, precision="highest")
einsum = functools.partial(jnp.einsum, precision="highest")


def is_jax(*values: object) -> bool:
    """Is there a JAX array, key or tracer anywhere in these pytrees?"""
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values))


def is_traced(*values: object) -> bool:
    """Is there a tracer in these pytrees, so that their values cannot be looked at?"""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _tensor_types() -> tuple[type, ...]:
    """Whoever has a tensor has imported PyTorch, so nobody else pays for that."""
    return (sys.modules["torch"].Tensor,) if sys.modules.get("torch") else ()


def untensored(value: Any, name: str) -> Any:
    """A PyTorch tensor's values as a NumPy array, which shares a CPU tensor's memory. Anything
    else is returned as it is."""
    if not isinstance(value, _tensor_types()):
        return value
    torch, tensor = sys.modules["torch"], cast(Any, value).detach()
    try:
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        if tensor.dtype == torch.bfloat16:  # NumPy knows this type through JAX alone
            return tensor.resolve_neg().view(torch.int16).numpy(force=True).view(jnp.bfloat16)
        if tensor.is_floating_point() and tensor.element_size() == 1:
            tensor = tensor.float()
        return tensor.numpy(force=True)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"The values of the tensor {name} cannot be read ({error}). Inside a PyTorch "
            "transformation, call through rmtjax.torch.wrap."
        ) from error


def as_numbers(value: ArrayLike, name: str) -> Array:
    """`value` as a numeric NumPy or JAX array, in its own dtype, copied only if it must be."""
    if isinstance(value, list | tuple):
        kinds = set(map(type, jax.tree.leaves(value)))
        if any(issubclass(kind, (np.ma.MaskedArray, *_tensor_types())) for kind in kinds):
            value = jax.tree.map(lambda leaf: as_numbers(leaf, name), value)
        if is_jax(value):
            return jnp.asarray(value)
    if isinstance(value, jax.Array):
        return value
    value = untensored(value, name)
    if isinstance(value, np.ma.MaskedArray):  # np.asarray would expose what lies under the mask
        return np.ma.filled(value.astype(np.result_type(value.dtype, np.float32)), np.nan)
    if hasattr(value, "to_numpy") and hasattr(value, "isna"):  # pandas, whose NA is no number
        array = value.to_numpy()
        value = np.where(value.isna(), np.nan, array) if array.dtype == object else array
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: give every row the same length.") from error
    if array.dtype == bool or jnp.issubdtype(array.dtype, jnp.number):
        return array
    if array.dtype != object or value is None:
        found = {"U": "text", "S": "text", "M": "dates", "O": "None"}.get(array.dtype.kind)
        raise ValueError(f"{name} must hold numbers, not {found or array.dtype}.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only numbers ({error}).") from error


def working_dtype(*arrays: Array) -> np.dtype:
    """The JAX arrays' dtype, float32 at least, or float64 if there are none; complex if any is."""
    on_device = [array for array in arrays if isinstance(array, jax.Array)]
    dtype = np.dtype(np.float64)
    if on_device:
        dtype = jnp.promote_types(jnp.result_type(*on_device, 1.0), np.float32)
    any_complex = any(np.iscomplexobj(array) for array in arrays)
    return np.promote_types(dtype, np.complex64) if any_complex else np.dtype(dtype)


def beta_of(array: Array) -> int:
    """Dyson's index: 1 for real data, 2 for complex."""
    return 2 if np.iscomplexobj(array) else 1


def as_floats(**values: ArrayLike) -> tuple[Array, ...]:
    """The named values in one working dtype. Host values stay NumPy arrays."""
    arrays = [as_numbers(value, name) for name, value in values.items()]
    dtype = working_dtype(*arrays)
    return tuple(array.astype(dtype, copy=False) for array in arrays)
