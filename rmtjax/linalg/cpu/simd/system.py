"""What kernels need of the system: memory, atomic counters and addresses of C functions."""

import sys
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils

from rmtjax.linalg.cpu.machine import LINKED
from rmtjax.linalg.cpu.simd.packs import primitive
from rmtjax.linalg.cpu.simd.pointers import WORD, at, size_of

OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_UNWRAPPED: dict[str, Any] = {**OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
stage: Any = numba.njit(**_UNWRAPPED)
inlined: Any = numba.njit(**_UNWRAPPED, forceinline=True)

CACHE_LINE, HUGE_PAGE, MADV_HUGEPAGE = 64, 2**21, 14
Words = types.CPointer(types.int64)


@primitive
def words(_: Any) -> Any:
    """The 64-bit integers at an address."""
    return Words, lambda builder, address: builder.inttoptr(address, WORD.as_pointer())


@primitive
def fetch_add(_: Any, __: Any, ___: Any) -> Any:
    """`fetch_add(words, index, step)` adds atomically, and returns what was there before."""

    def emit(builder: Any, base: Any, index: Any, step: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(base, [index]), step, "seq_cst")

    return types.int64, emit


@primitive
def peek(_: Any, __: Any) -> Any:
    """`peek(words, index)` reads a word that other threads write."""

    def emit(builder: Any, base: Any, index: Any) -> Any:
        return builder.load_atomic(builder.gep(base, [index]), "seq_cst", 8)

    return types.int64, emit


@primitive
def replace_if(_: Any, __: Any, ___: Any, ____: Any) -> Any:
    """`replace_if(words, index, old, new)` is atomic, and says whether the word was still `old`."""

    def emit(builder: Any, base: Any, index: Any, old: Any, new: Any) -> Any:
        outcome = builder.cmpxchg(builder.gep(base, [index]), old, new, "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean, emit


@primitive
def linked(_: Any) -> Any:
    """An address given when the code was loaded: stored code can hold none of its own."""

    def emit(builder: Any, index: Any) -> Any:
        table = builder.module.globals.get(LINKED)
        if table is None:
            table = ir.GlobalVariable(builder.module, WORD, LINKED)
            table.linkage, table.initializer = "weak", WORD(0)
        base = builder.inttoptr(builder.load(table), WORD.as_pointer())
        return builder.load(builder.gep(base, [index]))

    return types.int64, emit


def _call_libc(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(WORD, [WORD] * len(arguments))
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def _libc(name: str) -> Any:
    return primitive(lambda _: (types.int64, lambda builder, word: _call_libc(builder, name, word)))


malloc, free = _libc("malloc"), _libc("free")


@primitive
def _ask_for_huge_pages(_: Any, __: Any) -> Any:
    def emit(builder: Any, start: Any, size: Any) -> None:
        if sys.platform == "linux":
            _call_libc(builder, "madvise", start, size, WORD(MADV_HUGEPAGE))

    return types.none, emit


@stage
def new_block(size: int) -> int:
    """`malloc`. A large block takes huge pages, as NumPy's arrays do, to spare page faults."""
    block = malloc(size)
    if block and size >= 2 * HUGE_PAGE:
        start = (block + HUGE_PAGE - 1) & -HUGE_PAGE
        _ask_for_huge_pages(start, (block + size - start) & -HUGE_PAGE)
    return block


@primitive
def local_words(count: Any) -> Any:
    """The address of a constant number of zeroed words on the calling function's stack."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(builder: Any, _: Any) -> Any:
        block = ir.ArrayType(WORD, count.literal_value)
        return builder.ptrtoint(cgutils.alloca_once_value(builder, block(None)), WORD)

    return types.int64, emit


# An arena is two words: the newest of a list of blocks, and whether a request was refused.
@stage
def reserve(arena: Any, size: int) -> int:
    block = new_block(size + 2 * CACHE_LINE)
    if block:
        words(block)[0], arena[0] = arena[0], block
    else:
        arena[1] = 1
    return (block + 8 + CACHE_LINE) & -CACHE_LINE


@inlined
def allocate(arena: Any, like: Any, count: int) -> Any:
    """Room for `count` packs, not initialised, until the arena is released."""
    count = (count + 15) & -16  # so that the imaginary parts are aligned too
    return at(like, reserve(arena, count * size_of(like)), count)


@inlined
def carve(cursor: Any, like: Any, count: int) -> Any:
    """The same from one block. `cursor` is a word that holds the next free address in it."""
    count = (count + 15) & -16
    start = (cursor[0] + CACHE_LINE - 1) & -CACHE_LINE
    cursor[0] = start + count * size_of(like)
    return at(like, start, count)


@inlined
def carve_bytes(cursor: Any, size: int) -> int:
    start = (cursor[0] + CACHE_LINE - 1) & -CACHE_LINE
    cursor[0] = start + size
    return start


@stage
def release(arena: Any) -> None:
    while arena[0]:
        block, arena[0] = arena[0], words(arena[0])[0]
        free(block)
