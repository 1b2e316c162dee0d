"""Any function of JAX arrays as a function of tensors."""

import functools
import sys
import uuid
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import torch

from rmtjax.torch._autograd import call
from rmtjax.torch._operator import jax_dtype
from rmtjax.torch._programs import Program, replaced

MOST_PROGRAMS = 256

# A compiled graph can hold a name, but no function.
runners: weakref.WeakValueDictionary[str, Callable[..., Any]] = weakref.WeakValueDictionary()


def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, taking and returning tensors, with autograd from its JAX derivatives.

    It runs under `jax.jit`, and is compiled for each new shape. Tensors, at any depth of lists and
    dicts, are traced. Every other argument is a constant, and a new value compiles again: pass a
    number that changes as a tensor. The result has the function's structure, with tensors for
    arrays, in float32 at least.

    >>> x = torch.tensor(0.9793, requires_grad=True)
    >>> wrap(rj.TracyWidom().cdf)(x).backward()
    >>> x.grad  # the density
    tensor(0.0696)
    """

    def run(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        if not tensors:
            raise ValueError(f"No argument is a tensor. Call {function} itself, or convert one.")
        program = _program(function, structure, *map(_key, leaves))
        return jax.tree.unflatten(program.structure, call(program, tensors))

    name = uuid.uuid4().hex
    runners[name] = run

    @functools.wraps(function, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" not in sys.modules:  # so nothing is being compiled
            return run(*args, **kwargs)
        from rmtjax.torch._compiling import in_graph

        return in_graph(name, *args, **kwargs)

    return wrapped


class _Bytes(NamedTuple):
    """A constant array, in a form that can be hashed."""

    content: bytes
    dtype: np.dtype
    shape: tuple[int, ...]


def _key(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return jax.ShapeDtypeStruct(tuple(map(int, leaf.shape)), jax_dtype(leaf.dtype))
    if isinstance(leaf, np.ndarray | jax.Array):
        return _Bytes(np.asarray(leaf).tobytes(), leaf.dtype, leaf.shape)
    if isinstance(leaf, torch.SymInt | torch.SymFloat):  # a number that `torch.compile` saw change
        return int(leaf) if isinstance(leaf, torch.SymInt) else float(leaf)
    return leaf


@functools.lru_cache(MOST_PROGRAMS, typed=True)
def _program(function: Callable[..., Any], structure: Any, *keys: Any) -> Program:
    is_traced = [isinstance(key, jax.ShapeDtypeStruct) for key in keys]
    inputs = [key for key in keys if isinstance(key, jax.ShapeDtypeStruct)]
    leaves = [
        np.frombuffer(key.content, key.dtype).reshape(key.shape) if isinstance(key, _Bytes) else key
        for key in keys
    ]

    def of_arrays(*arrays: jax.Array) -> Any:
        args, kwargs = jax.tree.unflatten(structure, replaced(leaves, is_traced, arrays))
        return function(*args, **kwargs)

    program = Program(of_arrays, inputs, x64=any(one.dtype.char in "dD" for one in inputs))
    program.eagerly = of_arrays
    return program
