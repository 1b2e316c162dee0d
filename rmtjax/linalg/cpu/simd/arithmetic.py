"""Operators and functions of packs. A narrower operand repeats to match a wider one."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rmtjax.linalg.cpu.machine import PANEL_REGISTERS
from rmtjax.linalg.cpu.simd.packs import (
    Mask,
    Pack,
    call_llvm,
    common,
    concatenated,
    join,
    primitive,
    shuffled,
    split,
)

FUSE = ("contract",)  # a product and a sum may become one instruction; nothing is reordered
Parts = list[Any]


def _lanewise(result: Any, formula: Callable[..., Parts], *kinds: Any) -> Any:
    def emit(builder: Any, *values: Any) -> Any:
        like = result if all(isinstance(kind, Mask) for kind in kinds) else common(*kinds)
        operands = [split(builder, *pair, like) for pair in zip(values, kinds, strict=True)]
        return join(builder, formula(builder, *operands))

    return result, emit


def _add(builder: Any, x: Parts, y: Parts) -> Parts:
    sums = [builder.fadd(a, b, flags=FUSE) for a, b in zip(x, y, strict=False)]
    return sums + x[len(y) :] + y[len(x) :]


def _negate(builder: Any, x: Parts) -> Parts:
    return [builder.fneg(part, flags=FUSE) for part in x]


def _subtract(builder: Any, x: Parts, y: Parts) -> Parts:
    return _add(builder, x, _negate(builder, y))


def _conjugate(builder: Any, x: Parts) -> Parts:
    return x[:1] + _negate(builder, x[1:])


def _multiply(builder: Any, x: Parts, y: Parts) -> Parts:
    products = [builder.fmul(a, b, flags=FUSE) for a in x for b in y]
    if len(products) < 4:
        return products
    return _add(builder, products[:2], [*_negate(builder, products[3:]), products[2]])


def _abs2(builder: Any, x: Parts) -> Parts:
    return _multiply(builder, x, _conjugate(builder, x))[:1]


def _divide(builder: Any, x: Parts, y: Parts) -> Parts:
    if len(y) == 2:
        x, y = _multiply(builder, x, _conjugate(builder, y)), _abs2(builder, y)
    return [builder.fdiv(part, y[0]) for part in x]


def _extreme(relation: str, builder: Any, x: Parts, y: Parts) -> Parts:
    return [builder.select(builder.fcmp_ordered(relation, x[0], y[0]), x[0], y[0])]


def _magnitude(builder: Any, x: Parts) -> Parts:
    sizes = [[call_llvm(builder, "fabs", part)] for part in x]
    return functools.reduce(functools.partial(_extreme, ">", builder), sizes)


def _binary(formula: Callable[..., Parts], *functions: Any) -> Any:
    return primitive(lambda x, y: _lanewise(common(x, y), formula, x, y), *functions, on=Pack)


def _unary(formula: Callable[..., Parts], *functions: Any, is_real: bool = False) -> Any:
    return primitive(lambda x: _lanewise(x.real if is_real else x, formula, x), *functions, on=Pack)


def _comparison(relation: str, function: Any) -> None:
    def compare(builder: Any, x: Parts, y: Parts) -> Parts:
        return [builder.fcmp_ordered(relation, x[0], y[0])]

    primitive(lambda x, y: _lanewise(Mask(common(x, y).width), compare, x, y), function, on=Pack)


def _logic(instruction: str, *functions: Any) -> None:
    def combine(builder: Any, x: Parts, y: Parts) -> Parts:
        return [getattr(builder, instruction)(x[0], y[0])]

    primitive(
        lambda x, y: _lanewise(Mask(max(x.width, y.width)), combine, x, y), *functions, on=Mask
    )


_binary(_add, operator.add, operator.iadd)
_binary(_subtract, operator.sub, operator.isub)
_binary(_multiply, operator.mul, operator.imul)
_binary(_divide, operator.truediv)
_unary(_negate, operator.neg)
_comparison("<", operator.lt)
_comparison("<=", operator.le)
_comparison(">", operator.gt)
_comparison("==", operator.eq)
_logic("and_", operator.and_, operator.iand)
_logic("or_", operator.or_, operator.ior)
primitive(lambda x: _lanewise(x, lambda b, x: [b.not_(x[0])], x), operator.invert, on=Mask)

# `larger` and `smaller` return their second argument if either is NaN.
larger = _binary(functools.partial(_extreme, ">"))
smaller = _binary(functools.partial(_extreme, "<"))
copysign = _binary(lambda builder, x, y: [call_llvm(builder, "copysign", *x, *y)])
sqrt = _unary(lambda builder, x: [call_llvm(builder, "sqrt", *x)])
conj = _unary(_conjugate)
real = _unary(lambda _, x: x[:1], is_real=True)
abs2 = _unary(_abs2, is_real=True)
magnitude = _unary(_magnitude, is_real=True)  # of a complex number, the size of its larger part


@primitive
def where(mask: Any, x: Any, y: Any) -> Any:
    result = common(mask, x, y)

    def choose(builder: Any, mask: Parts, x: Parts, y: Parts) -> Parts:
        x, y = ([*parts, result.vector(None)] for parts in (x, y))
        return [builder.select(mask[0], x[i], y[i]) for i in range(result.part_count)]

    return _lanewise(result, choose, mask, x, y)


@primitive
def power_of_two(x: Any) -> Any:
    """The largest that is no more than `x` in size, kept where its inverse is a normal number."""
    limits = x.limits
    integers = ir.VectorType(ir.IntType(limits.bits), x.width)
    exponent_bits = integers([(2**limits.nexp - 1) << limits.nmant] * x.width)
    low, high = ([x.vector([2.0 ** (sign * limits.minexp)] * x.width)] for sign in (1, -1))

    def round_down(builder: Any, parts: Parts) -> Parts:
        bits = builder.and_(builder.bitcast(parts[0], integers), exponent_bits)
        rounded = [builder.bitcast(bits, x.vector)]
        return _extreme("<", builder, _extreme(">", builder, rounded, low), high)

    return _lanewise(x, round_down, x)


@primitive
def lanes_set(mask: Any) -> Any:
    """An integer with a bit for each lane: zero if the mask holds nowhere."""

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.bitcast(builder.extract_value(value, 0), ir.IntType(mask.width))
        return builder.zext(bits, ir.IntType(64))

    return types.int64, emit


@primitive
def folded(x: Any, like: Any) -> Any:
    """The sum of the pieces of `x` that are as wide as the pack `like`."""

    def emit(builder: Any, value: Any, _: Any) -> Any:
        parts, width = split(builder, value, x, x), x.width
        while width > like.width:
            width //= 2
            halves = range(width), range(width, 2 * width)
            low, high = ([shuffled(builder, part, half) for part in parts] for half in halves)
            parts = _add(builder, low, high)
        return join(builder, parts)

    return x.resized(like.width), emit


@primitive
def leading(x: Any, like: Any, count: Any) -> Any:
    """`x` with zeros after its first `count` pieces as wide as `like`; `count` is at least 1."""

    def emit(builder: Any, value: Any, _: Any, limit: Any) -> Any:
        if x.width == like.width:
            return value
        pieces = x.vector([lane // like.width for lane in range(x.width)])
        kept = builder.fcmp_ordered("<", pieces, split(builder, limit, count, x)[0])
        parts = split(builder, value, x, x)
        return join(builder, [builder.select(kept, part, x.vector(None)) for part in parts])

    return x, emit


@primitive
def registers(panel: Any) -> Any:
    """A real panel, or its mask, as a tuple of registers."""
    lanes = panel.width // PANEL_REGISTERS

    def emit(builder: Any, value: Any) -> Any:
        vector, starts = builder.extract_value(value, 0), range(0, panel.width, lanes)
        pieces = [shuffled(builder, vector, range(start, start + lanes)) for start in starts]
        return cgutils.pack_array(builder, [join(builder, [piece]) for piece in pieces])

    piece = Mask(lanes) if isinstance(panel, Mask) else panel.resized(lanes)
    return types.UniTuple(piece, PANEL_REGISTERS), emit


@primitive
def as_panel(pieces: Any) -> Any:
    """The inverse of `registers`."""

    def emit(builder: Any, value: Any) -> Any:
        vectors = [builder.extract_value(value, [i, 0]) for i in range(len(pieces))]
        return join(builder, [concatenated(builder, vectors)])

    return pieces.dtype.resized(pieces.dtype.width * len(pieces)), emit
