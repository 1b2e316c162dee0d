"""What every law shares: checked parameters, held as a pytree."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, as_numbers, is_jax, is_traced


class Parameterised:
    """A pytree whose leaves are the attributes in `_leaves`; those in `_static` are constants.

    `_leaves` gives each array's own axes (1 for a vector, 2 for a matrix); the axes before them
    are batch axes, and broadcast.
    """

    _leaves: ClassVar[dict[str, int]] = {}
    _static: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        leaves = [getattr(self, name) for name in self._leaves]
        return leaves, tuple(getattr(self, name) for name in self._static)

    @classmethod
    def _unflatten(cls, static: tuple[Any, ...], leaves: Iterable[Any]) -> Self:
        law = object.__new__(cls)
        vars(law).update(zip((*cls._static, *cls._leaves), (*static, *leaves), strict=True))
        return law

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)}" for name in (*self._leaves, *self._static))
        return f"{type(self).__name__}({', '.join(fields)})"

    def _requirements(self) -> dict[str, Array]:
        """Each demand on the parameters, in words, and where it is met."""
        return {}

    def _store(self, **parameters: ArrayLike) -> None:
        """Keep the array parameters. A single bad law raises; in a stack or trace it gives NaN."""
        for name, value in parameters.items():
            array = as_numbers(value, name)
            if (
                array.ndim < self._leaves[name]
                or 0 in array.shape[array.ndim - self._leaves[name] :]
            ):
                kind = ("number", "vector", "matrix")[self._leaves[name]]
                raise ValueError(f"{name} must be a non-empty {kind}; its shape is {array.shape}.")
            if np.iscomplexobj(array) and self._leaves[name] < 2:
                raise ValueError(f"{name} must be real.")
            # Whole numbers become floats, so that the law can be differentiated as a pytree.
            setattr(self, name, array if is_jax(array) else as_floats(array=array)[0])
        if self._shape == () and not is_traced(self):
            with np.errstate(all="ignore"):
                requirements = jax.tree.map(np.asarray, self)._requirements()
            for demand, met in requirements.items():
                if not met:
                    raise ValueError(f"{demand}: {self}.")

    @property
    def _shape(self) -> tuple[int, ...]:
        shapes = {name: np.shape(getattr(self, name)) for name in self._leaves}
        try:
            return np.broadcast_shapes(*(s[: len(s) - self._leaves[n]] for n, s in shapes.items()))
        except ValueError:
            raise ValueError(f"The parameters' shapes do not broadcast: {shapes}.") from None

    def _with(self, **values: ArrayLike) -> tuple[Any, ...]:
        """This law and the named values, all in one working dtype."""
        leaves, static = self._flatten()
        arrays = as_floats(**dict(zip(self._leaves, leaves, strict=True)), **values)
        return self._unflatten(static, arrays[: len(leaves)]), *arrays[len(leaves) :]

    def _nan_if_invalid(self, result: Array, own_axes: int = 0) -> Array:
        met = list(self._requirements().values())
        if not met:
            return result
        valid = functools.reduce(operator.and_, met)
        return jnp.where(jnp.reshape(valid, jnp.shape(valid) + (1,) * own_axes), result, jnp.nan)


def positive(value: Array) -> Array:
    return (value > 0) & (value < np.inf)


def one_of(value: Any, name: str, options: tuple[Any, ...]) -> Any:
    if is_traced(value) or np.ndim(value) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return next(option for option in options if option == value)


def draws_shape(shape: ArrayLike, batch: tuple[int, ...]) -> tuple[int, ...]:
    """The draws' own axes come first, then the law's batch axes."""
    sizes = np.atleast_1d(shape)
    if sizes.size and (sizes.ndim > 1 or sizes.dtype.kind not in "iu" or sizes.min() < 0):
        raise ValueError(f"shape must be a size or a tuple of sizes, not {shape!r}.")
    return (*sizes.tolist(), *batch)
