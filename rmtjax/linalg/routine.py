"""JAX primitives for functions of stacks that have a kernel on some platforms.

The choice is made when a program is lowered, so only the kernels it needs are ever compiled.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from rmtjax._core.arrays import Array
from rmtjax._core.cache import compiled
from rmtjax.linalg.chunks import batches_in_front
from rmtjax.linalg.hermitian import real_dtype

# The shape and dtype of one member of a stack.
Member = tuple[tuple[int, ...], np.dtype]
Implementation = Callable[..., Sequence[Array]]


def eigh_results(matrix: Member, *_: Member, vectors: bool) -> list[Member]:
    shape, dtype = matrix
    values = shape[:1], real_dtype(dtype)
    return [values, matrix] if vectors else [values]


def svd_results(matrix: Member, *, vectors: bool) -> list[Member]:
    (m, n), dtype = matrix
    values, bases = ((min(m, n),), real_dtype(dtype)), [(m, min(m, n)), (min(m, n), n)]
    return [values, *((shape, dtype) for shape in bases if vectors)]


def routine(
    name: str, results: Callable[..., Sequence[Member]], **implementations: Implementation
) -> Implementation:
    """A function `f(*stacks, batch_ndim, **options)` that works under `jit`, `vmap` and sharding.

    `results(*members, **options)` describes one member's results. `implementations` are JAX
    functions of `(*stacks, **options)`, one for each platform and a `default` in plain XLA, which
    `jax.export` takes for every platform.
    """

    def describe(*stacks: Any, batch_ndim: int, **options: Any) -> list[Any]:
        members = [(stack.shape[batch_ndim:], stack.dtype) for stack in stacks]
        return _stacked(stacks[0], batch_ndim, results(*members, **options))

    def map_over(stacks: Any, axes: Any, *, batch_ndim: int, **options: Any) -> tuple[Any, Any]:
        stacks = batches_in_front(stacks, axes)
        outputs = primitive.bind(*stacks, batch_ndim=batch_ndim + 1, **options)
        return outputs, [0] * len(outputs)

    def lower(implementation: Implementation, ctx: Any, *stacks: Any, **options: Any) -> Any:
        del options["batch_ndim"]
        if _needs_plain_xla(ctx):
            implementation = implementations["default"]
        if 0 in ctx.avals_in[0].shape:
            return [mlir.ir_constant(np.empty(aval.shape, aval.dtype)) for aval in ctx.avals_out]
        return mlir.lower_fun(functools.partial(implementation, **options))(ctx, *stacks)

    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(describe)
    primitive.def_impl(compiled(primitive.bind))
    batching.primitive_batchers[primitive] = map_over
    for platform, implementation in implementations.items():
        rule = functools.partial(lower, implementation)
        mlir.register_lowering(primitive, rule, None if platform == "default" else platform)
    return primitive.bind


def _needs_plain_xla(ctx: Any) -> bool:
    """Kernels live in this process only, and a GPU's are shared out by the arrays' mesh alone."""
    context = ctx.module_context
    several_gpus = (
        "cuda" in context.platforms and getattr(context.axis_context, "num_devices", 1) > 1
    )
    no_mesh = several_gpus and ctx.avals_in[0].sharding.mesh.empty
    return context.lowering_parameters.for_export or no_mesh


def call_kernel(
    target: str, stacks: Sequence[Array], batch_ndim: int, results: Sequence[Member], **options: Any
) -> Sequence[Array]:
    """Call an FFI target on row-major stacks. Each device gets its own shard of the batch."""
    attributes = tuple(options.items())
    return _kernel_call.bind(
        *stacks, target=target, batch_ndim=batch_ndim, results=tuple(results), options=attributes
    )


def _stacked(stack: Any, batch_ndim: int, members: Sequence[Member]) -> list[Any]:
    """Abstract arrays with the batch axes of `stack`, sharded as those are."""
    spec = stack.sharding.spec
    sharding = stack.sharding.update(spec=jax.P(*spec[:batch_ndim]))
    batch = stack.shape[:batch_ndim]
    return [
        stack.update(shape=batch + shape, dtype=np.dtype(dtype), weak_type=False, sharding=sharding)
        for shape, dtype in members
    ]


def _sharding_rule(operands: Sequence[Any], results: Sequence[Any], batch_ndim: int) -> Any:
    """Shardy's way to say that the batch axes correspond, and that no other axis may be split."""
    sizes = list(operands[0].shape[:batch_ndim])

    def factor(index: int) -> str:
        return chr(ord("i") + index) if index < 18 else f"z_{index - 17}"

    def axes(array: Any) -> str:
        own = range(len(sizes), len(sizes) + array.ndim - batch_ndim)
        sizes.extend(array.shape[batch_ndim:])
        return "[" + ", ".join(map(factor, [*range(batch_ndim), *own])) + "]"

    mapping = "->".join(f"({', '.join(map(axes, side))})" for side in (operands, results))
    listing = ", ".join(f"{factor(index)}={size}" for index, size in enumerate(sizes))
    whole = ", ".join(map(factor, range(batch_ndim, len(sizes))))
    return mlir.ir.Attribute.parse(
        f"#sdy.op_sharding_rule<{mapping} {{{listing}}} need_replication={{{whole}}}, custom>"
    )


def _lower_kernel_call(
    ctx: Any, *stacks: Any, target: str, batch_ndim: int, results: Any, options: Any
) -> Any:
    _partition_by_batch(target)
    attributes = {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(batch_ndim)}),
        "sdy.sharding_rule": _sharding_rule(ctx.avals_in, ctx.avals_out, batch_ndim),
    }
    return jax.ffi.ffi_lowering(target, extra_attributes=attributes)(ctx, *stacks, **dict(options))


_partition_by_batch = functools.cache(jax.ffi.register_ffi_target_as_batch_partitionable)
_kernel_call = Primitive("rmtjax_kernel")
_kernel_call.multiple_results = True
_kernel_call.def_abstract_eval(
    lambda *stacks, batch_ndim, results, **_: _stacked(stacks[0], batch_ndim, results)
)
mlir.register_lowering(_kernel_call, _lower_kernel_call)
