"""The samplers' arguments."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, as_numbers, is_jax, is_traced


def as_key(key: Any) -> Array:
    """One typed JAX key, from a key of either kind or a seed."""
    if isinstance(key, int | np.integer) and 0 <= int(key) < 2**64:
        words: Array = np.array(divmod(int(key), 2**32), np.uint32)
        return jax.random.wrap_key_data(words, impl="threefry2x32")
    if isinstance(key, jax.Array):
        if key.dtype == np.uint32 and key.ndim == 1:
            return jax.random.wrap_key_data(key)
        if key.ndim == 0 and jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
            return key
        if key.ndim == 0 and jnp.issubdtype(key.dtype, np.integer):
            return jax.random.key(key)
    raise ValueError(
        f"key must be one JAX key or a whole number from 0 to 2**64 - 1, not {key!r}. "
        "For several keys, use jax.vmap."
    )


def draws_dtype(key: Any, *parameters: Array) -> np.dtype:
    """float64 on the host; else the JAX parameters' precision, or failing those JAX's default."""
    if not is_jax(key, parameters):
        return np.dtype(np.float64)
    on_device = [leaf.real for leaf in jax.tree.leaves(parameters) if is_jax(leaf)]
    return np.dtype(jnp.promote_types(jnp.result_type(*on_device, 1.0), np.float32))


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """A size that decides the shapes of arrays."""
    if is_traced(value):
        raise ValueError(f"{name} sets array sizes and cannot be traced: make it static.")
    number = np.asarray(as_numbers(value, name))
    if number.ndim or np.iscomplexobj(number) or not least <= number < np.inf or number % 1:
        raise ValueError(f"{name} must be one whole number, at least {least}, not {value!r}.")
    return int(number)


def positive_number(value: Any, name: str) -> float:
    if is_traced(value):
        raise ValueError(f"{name} chooses the method and cannot be traced: make it static.")
    number = np.asarray(as_numbers(value, name))
    if number.ndim or np.iscomplexobj(number) or not 1e-100 < float(number) < 1e18:
        raise ValueError(f"{name} must be one positive number below 1e18, not {value!r}.")
    return float(number)


def wishart_dof(dof: Any, p: int, name: str) -> float:
    """A Wishart law exists for whole degrees of freedom, and for any above p - 1."""
    dof = positive_number(dof, name)
    if dof <= p - 1 and not dof.is_integer():
        raise ValueError(f"{name} must be a whole number, or above p - 1 = {p - 1}, not {dof}.")
    return dof


def how_many(top: Any, available: int) -> int:
    top = available if top is None else whole_number(top, "top")
    if top > available:
        raise ValueError(f"top is {top}, but only {available} eigenvalues differ from zero.")
    return top


def as_spikes(spikes: ArrayLike, p: int) -> Array:
    """Shape `(..., r)`. One bad list from the host raises; see `screened` for the others."""
    (spikes,) = as_floats(spikes=spikes)
    spikes = spikes if spikes.ndim else spikes[None]
    if np.iscomplexobj(spikes) or spikes.shape[-1] > p:
        raise ValueError(
            f"spikes must be at most p = {p} real numbers, not {spikes.shape[-1]} {spikes.dtype}."
        )
    if spikes.ndim == 1 and not is_traced(spikes) and not _sound(np.asarray(spikes)):
        raise ValueError(
            f"spikes are population eigenvalues, so finite and not negative, but are {spikes}."
        )
    return spikes


def screened(spikes: Array) -> tuple[Array, Array]:
    """Harmless spikes in place of bad ones, and a factor for the result: 1, or NaN if bad."""
    sound = _sound(spikes)
    return jnp.where(sound, spikes, 1), jnp.where(sound, 1, jnp.nan).astype(spikes.dtype)


def _sound(spikes: Array) -> Array:
    return ((spikes >= 0) & (spikes < np.inf)).all(-1)
