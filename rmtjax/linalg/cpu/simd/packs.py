"""The types of packs of numbers and of masks, and their form in LLVM."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

INDEX = ir.IntType(32)


class Pack(types.Type):
    """`width` numbers, one a lane. A complex pack holds its real and imaginary parts apart."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.scalar, self.width = np.dtype(dtype), width
        self.limits = np.finfo(self.scalar)
        self.part_count = 2 if self.scalar.kind == "c" else 1
        self.number = ir.DoubleType() if self.limits.bits == 64 else ir.FloatType()
        self.vector = ir.VectorType(self.number, width)
        super().__init__(f"{self.scalar}x{width}")

    @property
    def real(self) -> "Pack":
        return Pack(self.limits.dtype, self.width)

    def resized(self, width: int) -> "Pack":
        return Pack(self.scalar, width)


class Mask(types.Type):
    """The result of comparing packs."""

    def __init__(self, width: int) -> None:
        self.width, self.vector, self.part_count = width, ir.VectorType(ir.IntType(1), width), 1
        super().__init__(f"mask{width}")


@register_model(Pack)
@register_model(Mask)
class _Parts(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pack | Mask) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([kind.vector] * kind.part_count))


def primitive(rule: Callable[..., Any], *functions: Any, on: type = types.Type) -> Any:
    """Define an operation, or extend `functions` (operators, say) to arguments of the class `on`.

    `rule` maps argument types to the result's type and `emit(builder, *values)`, or to None.
    Numba's `overload` would compile a function for each combination of types, which is slow.
    """
    signature = inspect.signature(rule)

    def result_type(*kinds: Any) -> Any:
        found = any(isinstance(kind, on) for kind in kinds) and rule(*kinds)
        return found[0] if found else None

    def lower(context: Any, builder: Any, typed: Any, values: Sequence[Any]) -> Any:
        result = rule(*typed.args)[1](builder, *values)
        return context.get_dummy_value() if result is None else result

    result_type.__signature__ = signature  # type: ignore[attr-defined]
    count = len(signature.parameters)
    patterns = [kinds for kinds in itertools.product((on, types.Any), repeat=count) if on in kinds]
    for function in functions or [rule]:
        type_callable(function)(lambda _: result_type)
        for pattern in patterns if functions else [[types.Any] * count]:
            lower_builtin(function, *pattern)(lower)
    return rule


def shuffled(builder: Any, vector: Any, lanes: Sequence[int], other: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(INDEX, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector if other is None else other, order)


def concatenated(builder: Any, vectors: Sequence[Any]) -> Any:
    """One vector from a power of two of them."""
    while len(vectors) > 1:
        low, high, *rest = vectors
        vectors = [*rest, shuffled(builder, low, range(2 * low.type.count), high)]
    return vectors[0]


def split(builder: Any, value: Any, kind: Any, like: Pack | Mask) -> list[Any]:
    """The vectors of a value, repeated to the width of `like`. A plain number fills every lane."""
    if isinstance(kind, Pack | Mask):
        parts = cgutils.unpack_tuple(builder, value, kind.part_count)
        if isinstance(kind, Pack) and isinstance(like, Pack) and kind.number != like.number:
            convert = builder.fpext if like.limits.bits == 64 else builder.fptrunc
            parts = [convert(part, ir.VectorType(like.number, kind.width)) for part in parts]
    else:
        assert isinstance(like, Pack)
        if isinstance(kind, types.Integer):
            value = builder.sitofp(value, like.number)
        elif value.type != like.number:
            value = builder.fptrunc(value, like.number)
        parts = [builder.insert_element(ir.VectorType(like.number, 1)(None), value, INDEX(0))]
    width = parts[0].type.count
    lanes = [lane % width for lane in range(like.width)]
    return parts if width == like.width else [shuffled(builder, part, lanes) for part in parts]


def join(builder: Any, parts: Sequence[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, parts)


def common(*kinds: Any) -> Pack:
    """The pack that holds the result of arithmetic on these."""
    dtype = np.result_type(*(kind.scalar for kind in kinds if isinstance(kind, Pack)))
    return Pack(dtype, max(getattr(kind, "width", 1) for kind in kinds))


def call_llvm(builder: Any, name: str, *vectors: Any) -> Any:
    """An intrinsic of LLVM whose arguments and result are vectors of one type."""
    vector = vectors[0].type
    kind = ir.FunctionType(vector, [vector] * len(vectors))
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)
