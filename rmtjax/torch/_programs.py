"""A JAX function for fixed shapes, and those that PyTorch's transformations derive from it.

All take and return flat lists of arrays. Nothing here knows of tensors.
"""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rmtjax._core.arrays import Array

Mask = tuple[bool, ...]

# A PyTorch operator takes no Python object, so it is told a program's name.
by_name: "weakref.WeakValueDictionary[str, Program]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


def _remembered(method: Callable[..., "Program"]) -> Callable[..., "Program"]:
    """As `functools.cache`, but released with the program."""

    @functools.wraps(method)
    def derive(self: "Program", *options: Any) -> "Program":
        if (key := (method, options)) not in self.derived:
            self.derived[key] = method(self, *options)
        return self.derived[key]

    return derive


class Pullback(NamedTuple):
    """The backward pass of a program that returns its residuals."""

    program: "Program"  # from the residuals and the results' cotangents to the gradients
    wanted: Mask  # which inputs get one
    places: list[int]  # of the residuals, among the inputs followed by the outputs
    results: int  # how many of the outputs come before those that are only residuals


class Program:
    """`function(*arrays)` returns a pytree, whose leaves are the program's outputs."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Any], x64: bool) -> None:
        self.inputs, self.x64, self.jitted = list(inputs), x64, jax.jit(function)
        self.structure: Any
        with jax.enable_x64(x64):
            self.outputs, self.structure = jax.tree.flatten(self.jitted.eval_shape(*inputs))
        # PyTorch keeps compiled graphs on disk, and must not confuse two processes' numbers.
        self.name = f"{next(_numbers)} {[(out.shape, out.dtype.name) for out in self.outputs]}"
        self.derived: dict[Any, Program] = {}
        # The same call without `jit`, which raises for bad values where `jit` gives NaN.
        self.eagerly: Callable[..., Any] | None = None
        self.pullback: Pullback | None = None
        by_name[self.name] = self

    def __call__(self, *arrays: Array) -> list[Array]:
        return jax.tree.leaves(self.jitted(*arrays))

    @_remembered
    def with_residuals(self, wanted: Mask) -> "Program":
        """Also returns what the gradient needs, so that the backward pass solves nothing again."""

        traced: dict[str, Any] = {}

        def forward(*arrays: Array) -> list[Array]:
            def function(*some: Array) -> tuple[list[Array], list[Array]]:
                outputs = self(*replaced(arrays, wanted, some))
                return _inexact(outputs), outputs

            _, pull, outputs = jax.vjp(function, *chosen(arrays, wanted), has_aux=True)
            residuals, traced["pull"] = jax.tree.flatten(pull)
            # A residual that is an input or an output is not returned again, which would copy it.
            known = set(map(id, [*arrays, *outputs]))
            outputs += {id(one): one for one in residuals if id(one) not in known}.values()
            places = {id(one): place for place, one in enumerate([*arrays, *outputs])}
            traced["places"] = [places[id(one)] for one in residuals]
            return outputs

        program = Program(forward, self.inputs, self.x64)
        places, pulls = traced["places"], traced["pull"]

        def backward(*arrays: Array) -> list[Array]:
            pull = jax.tree.unflatten(pulls, arrays[: len(places)])
            return _conjugates(pull(_conjugates(arrays[len(places) :])))

        residuals = [(program.inputs + program.outputs)[place] for place in places]
        pullback = Program(backward, residuals + _inexact(self.outputs), self.x64)
        program.pullback = Pullback(pullback, wanted, places, len(self.outputs))
        program.eagerly = self.eagerly
        return program

    @_remembered
    def vjp(self, wanted: Mask, given: Mask) -> "Program":
        """From the inputs and the `given` outputs' cotangents to the `wanted` inputs' gradients."""

        def backward(*arrays: Array) -> list[Array]:
            inputs, cotangents = arrays[: len(wanted)], arrays[len(wanted) :]
            _, pull = jax.vjp(
                lambda *some: chosen(self(*replaced(inputs, wanted, some)), given),
                *chosen(inputs, wanted),
            )
            return _conjugates(pull(_conjugates(cotangents)))

        return Program(backward, self.inputs + chosen(self.outputs, given), self.x64)

    @_remembered
    def jvp(self, given: Mask) -> "Program":
        """From the inputs and the `given` ones' tangents to the inexact outputs' tangents."""

        def forward(*arrays: Array) -> list[Array]:
            inputs, tangents = arrays[: len(given)], list(arrays[len(given) :])
            return jax.jvp(
                lambda *some: _inexact(self(*replaced(inputs, given, some))),
                chosen(inputs, given),
                tangents,
            )[1]

        return Program(forward, self.inputs + chosen(self.inputs, given), self.x64)

    @_remembered
    def vmap(self, axes: tuple[int | None, ...], size: int) -> "Program":
        inputs = [
            one if axis is None else one.update(shape=(*one.shape[:axis], size, *one.shape[axis:]))
            for one, axis in zip(self.inputs, axes, strict=True)
        ]
        return Program(jax.vmap(self, axes), inputs, self.x64)


def chosen(items: Sequence[Any], mask: Sequence[bool]) -> list[Any]:
    return list(itertools.compress(items, mask))


def replaced(items: Sequence[Any], mask: Sequence[bool], new: Sequence[Any]) -> list[Any]:
    """`items`, with the `new` ones in order where `mask` is true."""
    rest = iter(new)
    return [next(rest) if is_new else item for item, is_new in zip(items, mask, strict=True)]


def is_inexact(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.inexact)


def _inexact(arrays: Sequence[Array]) -> list[Array]:
    return list(filter(is_inexact, arrays))


def _conjugates(arrays: Sequence[Array]) -> list[Array]:
    """PyTorch's complex gradient is the conjugate of JAX's."""
    return [array.conj() for array in arrays]
