"""A model's named arrays, from a pytree, a module or a file, and the matrix that each is."""

import functools
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import safetensors

from rmtjax._core.arrays import as_numbers, is_traced

# Arrays with these names are vectors, even where heads or stacked layers give them more axes.
VECTORS = ("bias", "scale")
# What Flax calls the attention kernels that split their outputs into heads.
SPLIT_INTO_HEADS = ("query", "key", "value")


class Parameter(NamedTuple):
    """`read` loads the values, so that one array at a time is in memory."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[], Any]

    @property
    def matrix_shape(self) -> tuple[int, int]:
        """A convolution becomes its outputs against all else, in the order that it is stored in."""
        *_, module, kind = ["", *re.split(r"[./]", self.name)]
        shape = self.shape
        if len(shape) < 2 or kind in VECTORS:
            return 1, math.prod(shape)
        if kind == "kernel":  # Flax and Keras: (*window, inputs, outputs)
            outputs_first = len(shape) == 3 and module in SPLIT_INTO_HEADS
        else:  # PyTorch and Equinox: (outputs, inputs, *window). A window is the smaller end.
            outputs_first = kind == "weight" or math.prod(shape[2:]) <= math.prod(shape[:-2])
        split = 1 if outputs_first else -1
        return math.prod(shape[:split]), math.prod(shape[split:])

    def matrix(self) -> np.ndarray | None:
        """None if it holds whole numbers: indices, or quantised weights without their scales."""
        values = self.read()
        if is_traced(values):
            raise ValueError("fit_layers needs the weights' values: call it outside jit and grad.")
        values = np.asarray(as_numbers(values, self.name))
        is_inexact = jnp.issubdtype(values.dtype, jnp.inexact)
        return values.reshape(self.matrix_shape) if is_inexact else None


def parameters_of(model: Any) -> list[Parameter]:
    """In the model's own order. If that is merely alphabetical, layer 10 is put after layer 9."""
    if isinstance(model, str | os.PathLike):
        found = sorted(_in_files(Path(model)), key=lambda parameter: parameter.name)
    else:
        found = list(_in_tree(model.state_dict() if hasattr(model, "state_dict") else model))
    names = [parameter.name for parameter in found]
    return sorted(found, key=_natural_order) if names == sorted(names) else found


def _natural_order(parameter: Parameter) -> list[str | int]:
    parts = re.split(r"([0-9]{1,18})", parameter.name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _in_tree(tree: Any, *path: str) -> Iterator[Parameter]:
    if isinstance(tree, Mapping):  # JAX would sort the keys, and lose the order of the layers
        for key, child in tree.items():
            yield from _in_tree(child, *path, str(key))
        return
    leaves = jax.tree.leaves_with_path(tree, is_leaf=lambda node: isinstance(node, Mapping))
    for keys, leaf in leaves:
        if keys[-1:] == (jax.tree_util.GetAttrKey("value"),):  # Flax's box around an array
            keys = keys[:-1]
        names = *path, *(jax.tree_util.keystr((key,), simple=True) for key in keys)
        if isinstance(leaf, Mapping):
            yield from _in_tree(leaf, *names)
        elif hasattr(leaf, "shape"):
            read = functools.partial(lambda leaf: leaf, leaf)
            yield Parameter(".".join(names) or "weight", tuple(leaf.shape), read)


def _in_files(path: Path) -> Iterator[Parameter]:
    """One safetensors file, or a folder of a model's shards."""
    for file in sorted(path.glob("*.safetensors")) if path.is_dir() else [path]:
        with _opened(file) as tensors:
            for name in tensors.keys():  # noqa: SIM118, since it is no dict
                shape = tuple(tensors.get_slice(name).get_shape())
                yield Parameter(name, shape, functools.partial(_read, file, name))


def _read(file: Path, name: str) -> np.ndarray:
    # Opened anew each time, or the pages read so far would stay mapped.
    with _opened(file) as tensors:
        try:
            return tensors.get_tensor(name)
        except (AttributeError, TypeError, safetensors.SafetensorError) as error:
            raise ValueError(
                f"{name} is stored as {tensors.get_slice(name).get_dtype()}, which NumPy lacks. "
                "Load the model with PyTorch, dequantise it, and pass it to fit_layers."
            ) from error


def _opened(file: Path) -> Any:
    file.open("rb").close()  # for the system's own account of a missing file
    try:
        return safetensors.safe_open(file, "numpy")
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{file} is not a whole safetensors file ({error}). Load a checkpoint of another kind "
            "yourself, and pass its arrays to fit_layers."
        ) from error
