"""Pointers to packs: `pointer[i]` loads or stores one, and `pointer + i` moves on.

Nothing is checked. Unlike arrays, pointers cost nothing to pass and are quick to compile.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes, tile_lanes
from rmtjax.linalg.cpu.simd.packs import INDEX, Pack, concatenated, join, primitive, shuffled, split

WORD = ir.IntType(64)


class Pointer(types.Type):
    """Packs `step` numbers apart in our own memory, with an address for each part."""

    def __init__(self, pack: Pack, step: int = 0) -> None:
        self.pack, self.step, self.address_count = pack, step or pack.width, pack.part_count
        super().__init__(f"{type(self).__name__}({pack}, {self.step})")

    def resized(self, width: int) -> "Pointer":
        return Pointer(self.pack.resized(width))

    def load(self, builder: Any, addresses: list[Any]) -> list[Any]:
        return [_load(builder, address, self.pack.vector) for address in addresses]

    def store(self, builder: Any, addresses: list[Any], parts: list[Any]) -> None:
        for address, part in zip(addresses, parts, strict=True):
            builder.store(part, builder.bitcast(address, part.type.as_pointer()), align=1)


class Members(Pointer):
    """Entries of `count` of the caller's arrays, with an address for each.

    Lane j * count + m of a pack is entry j of array m. In memory, complex parts alternate.
    """

    def __init__(self, pack: Pack, count: int) -> None:
        super().__init__(pack, pack.width // count * pack.part_count)
        self.address_count = count

    def resized(self, width: int) -> "Members":
        return Members(self.pack.resized(width), self.address_count)

    def load(self, builder: Any, addresses: list[Any]) -> list[Any]:
        kind = ir.VectorType(self.pack.number, self.step)
        numbers = concatenated(builder, [_load(builder, address, kind) for address in addresses])
        return [shuffled(builder, numbers, places) for places in self._places()]

    def store(self, builder: Any, addresses: list[Any], parts: list[Any]) -> None:
        numbers, order = concatenated(builder, parts), np.argsort(self._places(), None)
        pieces = [
            shuffled(builder, numbers, piece) for piece in order.reshape(-1, self.step).tolist()
        ]
        super().store(builder, addresses, pieces)

    def _places(self) -> list[list[int]]:
        """Where each lane of each part lies, were the arrays' pieces put end to end."""
        places = np.arange(self.address_count * self.step)
        parts = self.pack.part_count
        return places.reshape(self.address_count, -1, parts).T.reshape(parts, -1).tolist()


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


@register_model(Pointer)
@register_model(Members)
class _Addresses(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        addresses = [kind.pack.number.as_pointer()] * kind.address_count
        super().__init__(manager, kind, ir.LiteralStructType(addresses))


def _moved(builder: Any, pointer: Any, index: Any, step: int) -> list[Any]:
    # LLVM would unroll short loops dozens of times: slower to run, and to compile.
    builder.function.attributes.add("optsize")
    offset = builder.mul(index, WORD(step), flags=["nsw"])
    return [builder.gep(base, [offset], True) for base in cgutils.unpack_tuple(builder, pointer)]


def _get(pointer: Any, _: Any) -> Any:
    def emit(builder: Any, base: Any, index: Any) -> Any:
        return join(builder, pointer.load(builder, _moved(builder, base, index, pointer.step)))

    return pointer.pack, emit


def _set(pointer: Any, _: Any, kind: Any) -> Any:
    def emit(builder: Any, base: Any, index: Any, value: Any) -> None:
        parts = _as_pack(builder, value, kind, pointer.pack)
        pointer.store(builder, _moved(builder, base, index, pointer.step), parts)

    return types.none, emit


def _advance(pointer: Any, _: Any) -> Any:
    return pointer, lambda builder, base, i: join(builder, _moved(builder, base, i, pointer.step))


primitive(_get, operator.getitem, on=Pointer)
primitive(_set, operator.setitem, on=Pointer)
primitive(_advance, operator.add, operator.iadd, on=Pointer)


@primitive
def fresh(pointer: Any, index: Any) -> Any:
    """`pointer[index]`, of unknown origin to LLVM.

    It would turn storing `where(mask, x, pointer[index])` into a masked store, which AMD's
    processors take some twenty cycles over.
    """
    pack, load = _get(pointer, index)

    def emit(builder: Any, base: Any, i: Any) -> Any:
        hide = ir.FunctionType(WORD, [WORD])
        return load(builder, base, builder.asm(hide, "", "=r,0", [i], side_effect=False))

    return pack, emit


@primitive
def scatter(pointer: Any, _: Any, kind: Any) -> Any:
    """`scatter(pointer, stride, pack)` stores the pieces of a wider pack, `stride` packs apart."""
    lanes = pointer.pack.width

    def emit(builder: Any, base: Any, stride: Any, value: Any) -> None:
        parts = split(builder, value, kind, kind)
        for start in range(0, kind.width, lanes):
            pieces = [shuffled(builder, part, range(start, start + lanes)) for part in parts]
            index = builder.mul(stride, WORD(start // lanes))
            pointer.store(builder, _moved(builder, base, index, pointer.step), pieces)

    return types.none, emit


def _as_pack(builder: Any, value: Any, kind: Any, pack: Pack) -> list[Any]:
    parts = split(builder, value, kind, pack)
    return parts + [pack.vector(None)] * (pack.part_count - len(parts))


def pack_of(like: Any) -> Pack:
    """An argument called `like` is a pack, a pointer to packs, or a pack type."""
    like = getattr(like, "instance_type", like)
    return getattr(like, "pack", like)


def _constant(kind: Any, value: Callable[[Pack], Any]) -> Any:
    number = WORD if kind is types.int64 else ir.DoubleType()
    return primitive(lambda like: (kind, lambda *_: number(value(pack_of(like)))))


width = _constant(types.int64, lambda pack: pack.width)
size_of = _constant(types.int64, lambda pack: pack.width * pack.scalar.itemsize)
epsilon = _constant(types.float64, lambda pack: float(pack.limits.eps))
max_exponent = _constant(types.float64, lambda pack: float(pack.limits.maxexp))


def _view(width: Callable[[Pack], int]) -> Any:
    return primitive(lambda pointer: (pointer.resized(width(pointer.pack)), lambda _, base: base))


# The same memory as single numbers, as runs that fill a register, and as panels that fill several.
numbers = _view(lambda _: 1)
runs = _view(lambda pack: register_lanes(pack.scalar))
halves = _view(lambda pack: PANEL_REGISTERS // 2 * register_lanes(pack.scalar))
panels = _view(lambda pack: PANEL_REGISTERS * register_lanes(pack.scalar))
tiles = _view(lambda pack: tile_lanes(pack.scalar))


@primitive
def scalars(pointer: Any) -> Any:
    """The same real numbers as Numba's own, which can be compared and branched on."""

    def emit(builder: Any, base: Any) -> Any:
        return _moved(builder, base, WORD(0), 1)[0]

    return types.CPointer(numba.from_dtype(pointer.pack.limits.dtype)), emit


@primitive
def positions(pack: Any, like: Any) -> Any:
    """0, 1, 2, ... along the pieces of a pack that are as wide as `like`."""
    result, lanes = pack_of(pack).real, pack_of(like).width
    counts = result.vector([lane // lanes for lane in range(result.width)])
    return result, lambda builder, *_: join(builder, [counts])


@primitive
def real_parts(pointer: Any) -> Any:
    result = Pointer(pointer.pack.real, pointer.step)
    return result, lambda builder, base: join(builder, [builder.extract_value(base, 0)])


@primitive
def column(pointer: Any, like: Any, _: Any) -> Any:
    """The piece of each pack with the given index, for pieces as wide as `like`."""
    lanes = pack_of(like).width
    result = Pointer(pointer.pack.resized(lanes), pointer.step)
    return result, lambda builder, base, _, i: join(builder, _moved(builder, base, i, lanes))


@primitive
def filled(like: Any, kind: Any) -> Any:
    """A number or a narrower pack, repeated to fill a pack."""
    pack = pack_of(like)
    return pack, lambda builder, _, value: join(builder, _as_pack(builder, value, kind, pack))


@primitive
def at(like: Any, _: Any, __: Any) -> Any:
    """`at(like, address, count)` points to `count` packs."""
    pack = pack_of(like)

    def emit(builder: Any, _: Any, address: Any, count: Any) -> Any:
        start = builder.inttoptr(address, pack.number.as_pointer())
        parts = [start, builder.gep(start, [builder.mul(count, WORD(pack.width))])]
        return join(builder, parts[: pack.part_count])

    return Pointer(pack), emit


@primitive
def entries(like: Any, _: Any) -> Any:
    """`entries(like, address)` points into one of the caller's arrays."""
    pack = pack_of(like)
    number = pack.number.as_pointer()
    return Members(pack, 1), lambda builder, _, address: join(
        builder, [builder.inttoptr(address, number)]
    )


@primitive
def prefetch(_: Any) -> Any:
    """Start to bring an address, which need not be valid, to the second-level cache."""

    def emit(builder: Any, address: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INDEX, INDEX, INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(
            function, [builder.inttoptr(address, cgutils.voidptr_t), *map(INDEX, (0, 2, 1))]
        )

    return types.none, emit


@primitive
def address_of(_: Any) -> Any:
    return types.int64, lambda builder, base: builder.ptrtoint(builder.extract_value(base, 0), WORD)


@primitive
def members(like: Any, _: Any, __: Any, ___: Any, ____: Any) -> Any:
    """`members(like, address, size, start, stop)`: arrays of `size` entries, from `start` on.

    Lanes that would reach `stop` repeat the member before it.
    """
    pack = pack_of(like)

    def emit(builder: Any, _: Any, address: Any, size: Any, start: Any, stop: Any) -> Any:
        base, addresses = builder.inttoptr(address, pack.number.as_pointer()), []
        stride, last = builder.mul(size, WORD(pack.part_count)), builder.sub(stop, WORD(1))
        for lane in range(pack.width):
            index = builder.add(start, WORD(lane))
            index = builder.select(builder.icmp_signed("<", index, last), index, last)
            addresses.append(builder.gep(base, [builder.mul(index, stride)]))
        return join(builder, addresses)

    return Members(pack, pack.width), emit
