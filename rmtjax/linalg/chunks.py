"""Functions of long stacks in an XLA program, a chunk at a time so that memory does not grow."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from rmtjax._core.arrays import Array

Function = Callable[..., Sequence[Array]]

# Numbers in a chunk: a CPU's stay in its cache, and an accelerator's must repay each launch.
CPU_ENTRIES, ACCELERATOR_ENTRIES = 2**20, 2**26


def loop(function: Function, stacks: Sequence[Array], most: int) -> Sequence[Array]:
    """`function` of at most `most` members at a time. The first stack is one of matrices.

    A result overwrites a stack of its own shape, so XLA can give both one buffer.
    """
    batch = stacks[0].shape[:-2]
    if any(map(jax.export.is_symbolic_dim, batch)) or math.prod(batch) <= most:
        return function(*stacks)
    count, members = math.prod(batch), [stack.shape[len(batch) :] for stack in stacks]
    turns = -(-count // most)
    chunk = -(-count // turns)
    # A member a row, or XLA would transpose whole stacks to suit LAPACK's order.
    held = [stack.reshape(count, -1) for stack in stacks]

    def of_rows(rows: Sequence[Array]) -> Sequence[Array]:
        return function(
            *(r.reshape(chunk, *shape) for r, shape in zip(rows, members, strict=False))
        )

    parts = jax.eval_shape(lambda: of_rows([whole[:chunk] for whole in held]))
    free, places = list(range(len(stacks))), []
    for part in parts:
        shape = count, math.prod(part.shape[1:])
        alike = [i for i in free if (held[i].shape, held[i].dtype) == (shape, part.dtype)]
        if alike:
            free.remove(alike[0])
        else:  # made like a stack, so that under `shard_map` it varies between devices too
            held.append(jnp.zeros_like(held[0], part.dtype, shape))
        places.append(alike[0] if alike else len(held) - 1)

    def fill(turn: Array, held: list[Array]) -> list[Array]:
        start = jnp.minimum(turn * chunk, count - chunk)  # the last chunk slides back to fit
        old = [lax.dynamic_slice_in_dim(whole, start, chunk) for whole in held]
        is_new = jnp.arange(chunk, dtype=start.dtype)[:, None] >= turn * chunk - start
        for place, part in zip(places, of_rows(old), strict=True):
            rows = jnp.where(is_new, part.reshape(chunk, -1), old[place])
            held[place] = lax.dynamic_update_slice_in_dim(held[place], rows, start, 0)
        return held

    held = lax.fori_loop(0, turns, fill, held)
    pairs = zip(places, parts, strict=True)
    return [held[place].reshape(*batch, *part.shape[1:]) for place, part in pairs]


def memberwise(function: Function, *stacks: Array) -> Sequence[Array]:
    """`function(*stacks)`, which on one device is a `loop`, as are its `vmap` and its transpose.

    The stacks share their batch axes, and the first is one of matrices. `function` takes any batch
    axes, keeps members apart and closes over no array. Its own derivative is not chunked.
    """
    if not all(jax.typeof(stack).sharding.mesh.empty for stack in stacks):
        return function(*stacks)
    return _memberwise.bind(*stacks, function=function)


def _describe(*stacks: Any, function: Function) -> list[Any]:
    return jax.make_jaxpr(function)(*stacks).out_avals


def _lower(on_cpu: bool, ctx: Any, *values: Any, function: Function) -> Any:
    def looped(*stacks: Array) -> Sequence[Array]:
        entries = CPU_ENTRIES if on_cpu else ACCELERATOR_ENTRIES
        size = max(math.prod(stack.shape[stacks[0].ndim - 2 :]) for stack in stacks)
        return loop(function, stacks, max(1, entries // max(1, size)))

    context = ctx.module_context
    whole = context.lowering_parameters.for_export
    whole |= getattr(context.axis_context, "num_devices", 1) > 1
    return mlir.lower_fun(function if whole else looped)(ctx, *values)


def _map_over(stacks: Any, axes: Any, *, function: Function) -> tuple[Any, Any]:
    results = memberwise(function, *batches_in_front(stacks, axes))
    return results, [0] * len(results)


def batches_in_front(stacks: Sequence[Array], axes: Sequence[int | None]) -> list[Array]:
    """The stacks of a batching rule, each with the mapped axis first."""
    pairs = list(zip(stacks, axes, strict=True))
    size = next(stack.shape[axis] for stack, axis in pairs if axis is not None)
    return [batching.bdim_at_front(stack, axis, size) for stack, axis in pairs]


def _merged(chosen: Sequence[bool], these: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    sources = {True: iter(these), False: iter(others)}
    return [next(sources[flag]) for flag in chosen]


def _split(chosen: Sequence[bool], items: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    pairs = list(zip(chosen, items, strict=True))
    return [item for flag, item in pairs if flag], [item for flag, item in pairs if not flag]


def _jvp(stacks: Any, tangents: Any, *, function: Function) -> Any:
    moves = [type(tangent) is not ad.Zero for tangent in tangents]
    moving, still = _split(moves, stacks)
    return jax.jvp(
        lambda *given: function(*_merged(moves, given, still)), moving, _split(moves, tangents)[0]
    )


def _transpose(cotangents: Any, *stacks: Any, function: Function) -> list[Any]:
    linear = [ad.is_undefined_primal(stack) for stack in stacks]
    used = [type(cotangent) is not ad.Zero for cotangent in cotangents]
    (unknown, known), ndim = _split(linear, stacks), stacks[0].ndim - 2
    members, count = [(x.aval.shape[ndim:], x.aval.dtype) for x in unknown], len(known)
    if not any(used):
        return [None] * len(stacks)

    def transposed(*given: Array) -> Sequence[Array]:
        def forward(*tangents: Array) -> Sequence[Array]:
            return _split(used, function(*_merged(linear, tangents, given[:count])))[0]

        batch = given[0].shape[:-2]
        shapes = [jax.ShapeDtypeStruct(batch + shape, dtype) for shape, dtype in members]
        return jax.linear_transpose(forward, *shapes)(list(given[count:]))

    results = memberwise(transposed, *known, *_split(used, cotangents)[0])
    return _merged(linear, results, [None] * count)


_memberwise = Primitive("rmtjax_memberwise")
_memberwise.multiple_results = True
_memberwise.def_impl(lambda *stacks, function: function(*stacks))
_memberwise.def_abstract_eval(_describe)
batching.primitive_batchers[_memberwise] = _map_over
ad.primitive_jvps[_memberwise] = _jvp
ad.primitive_transposes[_memberwise] = _transpose
mlir.register_lowering(_memberwise, functools.partial(_lower, False))
mlir.register_lowering(_memberwise, functools.partial(_lower, True), "cpu")
