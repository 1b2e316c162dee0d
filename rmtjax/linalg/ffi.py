"""XLA's foreign function interface for handlers written in Numba.

The structs follow `xla/ffi/api/c_api.h` in jaxlib, as far as the fields that are used.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending

intrinsic: Any = extending.intrinsic  # its stubs would have callers pass the typing context

API_VERSION = 0, 3
METADATA_EXTENSION = 1
INTERNAL_ERROR = 13

WORD, ENUM = np.dtype(np.int64), np.dtype(np.int32)  # a word is a pointer, a size or an int64


def struct(**fields: np.dtype) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def _versioned(**fields: np.dtype) -> np.dtype:
    return struct(struct_size=WORD, extension_start=WORD, **fields)


ApiVersion = _versioned(major_version=ENUM, minor_version=ENUM)
Extension = struct(struct_size=WORD, type=ENUM, next=WORD)
MetadataExtension = struct(extension_base=Extension, metadata=WORD)
Metadata = struct(struct_size=WORD, api_version=ApiVersion, traits=ENUM)
Buffer = _versioned(dtype=ENUM, data=WORD, rank=WORD, dims=WORD)
Scalar = struct(dtype=ENUM, value=WORD)
CallFrame = _versioned(
    api=WORD,
    ctx=WORD,
    stage=ENUM,
    args=_versioned(size=WORD, types=WORD, args=WORD),
    rets=_versioned(size=WORD, types=WORD, rets=WORD),
    attrs=_versioned(size=WORD, types=WORD, names=WORD, attrs=WORD),
    future=WORD,
)
Api = _versioned(
    api_version=ApiVersion,
    internal_api=WORD,
    XLA_FFI_Error_Create=WORD,
    _error_details=WORD,
    XLA_FFI_Error_Destroy=WORD,
    XLA_FFI_Handler_Register=WORD,
    XLA_FFI_Stream_Get=WORD,
    _types_state_and_memory=np.dtype((WORD, 6)),
    XLA_FFI_ThreadPool_Schedule=WORD,
    XLA_FFI_ThreadPool_NumThreads=WORD,
    XLA_FFI_Future_Create=WORD,
    XLA_FFI_Future_SetAvailable=WORD,
    XLA_FFI_Future_SetError=WORD,
)
ErrorCreateArgs = _versioned(message=WORD, errc=ENUM)
ThreadPoolScheduleArgs = _versioned(ctx=WORD, task=WORD, data=WORD)
ErrorDestroyArgs = _versioned(error=WORD)
FutureCreateArgs = _versioned(future=WORD)
FutureSetErrorArgs = _versioned(future=WORD, error=WORD)


@intrinsic
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of integers; it returns a word."""

    def emit(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        values = numba.core.cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return numba.int64(numba.int64, arguments), emit


@intrinsic
def view(_: Any, address: Any, layout: Any) -> Any:
    """The struct at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(layout.dtype))

    return layout.dtype(numba.int64, layout), emit


@intrinsic
def request(_: Any, layout: Any) -> Any:
    """A struct on the caller's stack, zero but for its `struct_size`, and its address."""
    result = numba.types.Tuple([layout.dtype, numba.int64])

    def emit(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        word, size = ir.IntType(64), layout.dtype.size
        content = ir.ArrayType(word, size // 8)([size] + [0] * (size // 8 - 1))
        memory = numba.core.cgutils.alloca_once_value(builder, content)
        record = builder.bitcast(memory, context.get_value_type(layout.dtype))
        return context.make_tuple(builder, result, [record, builder.ptrtoint(memory, word)])

    return result(layout), emit


@intrinsic
def word(_: Any, address: Any, index: Any) -> Any:
    """An element of the array of words at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        start = builder.inttoptr(args[0], ir.IntType(64).as_pointer())
        return builder.load(builder.gep(start, [args[1]]))

    return numba.int64(numba.int64, numba.int64), emit


@numba.njit
def answered_metadata_query(frame: Any) -> bool:
    """XLA calls a handler once, when it is registered, only to learn its version."""
    if not frame.extension_start:
        return False
    extension = view(frame.extension_start, MetadataExtension)
    if extension.extension_base.type != METADATA_EXTENSION:
        return False
    metadata = view(extension.metadata, Metadata)
    metadata.api_version.major_version, metadata.api_version.minor_version = API_VERSION
    metadata.traits = 0
    return True


@numba.njit
def argument(frame: Any, index: int) -> Any:
    return view(word(frame.args.args, index), Buffer)


@numba.njit
def result(frame: Any, index: int) -> Any:
    return view(word(frame.rets.rets, index), Buffer)


@numba.njit
def integer_attribute(frame: Any, index: int) -> int:
    """An int64 attribute; XLA sorts them by name."""
    return word(view(word(frame.attrs.attrs, index), Scalar).value, 0)


@numba.njit
def new_error(api: int, message: int) -> int:
    """An error for XLA; `message` is the address of a C string."""
    failure, address = request(ErrorCreateArgs)
    failure.message, failure.errc = message, INTERNAL_ERROR
    return call(view(api, Api).XLA_FFI_Error_Create, (address,))
