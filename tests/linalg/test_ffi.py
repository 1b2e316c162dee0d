import shutil
import subprocess

import jax
import pytest

from rmtjax.linalg import ffi

STRUCTS = {
    "Api": ffi.Api,
    "Buffer": ffi.Buffer,
    "CallFrame": ffi.CallFrame,
    "Error_Create_Args": ffi.ErrorCreateArgs,
    "Error_Destroy_Args": ffi.ErrorDestroyArgs,
    "Future_Create_Args": ffi.FutureCreateArgs,
    "Future_SetError_Args": ffi.FutureSetErrorArgs,
    "Metadata": ffi.Metadata,
    "Metadata_Extension": ffi.MetadataExtension,
    "Scalar": ffi.Scalar,
    "ThreadPool_Schedule_Args": ffi.ThreadPoolScheduleArgs,
}


def fields(layout, prefix="", start=0):
    for name, (inner, offset) in (layout.fields or {}).items():
        if not name.startswith("_"):
            yield prefix + name, start + offset, inner.itemsize
            yield from fields(inner, f"{prefix}{name}.", start + offset)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_structs_match_the_header_that_jaxlib_ships():
    claims = [
        f"offsetof(XLA_FFI_{name}, {path}) == {offset} "
        f"&& sizeof(XLA_FFI_{name}{{}}.{path}) == {size}"
        for name, layout in STRUCTS.items()
        for path, offset, size in fields(layout)
    ] + [
        f"XLA_FFI_API_MAJOR == {ffi.API_VERSION[0]} && XLA_FFI_API_MINOR >= {ffi.API_VERSION[1]}",
        f"XLA_FFI_Extension_Metadata == {ffi.METADATA_EXTENSION}",
        f"XLA_FFI_Error_Code_INTERNAL == {ffi.INTERNAL_ERROR}",
    ]
    source = '#include "xla/ffi/api/c_api.h"\n' + "".join(f"static_assert({c});\n" for c in claims)
    command = ["c++", "-std=c++17", "-fpermissive", "-fsyntax-only", "-xc++", "-"]
    check = subprocess.run(
        [*command, "-I", jax.ffi.include_dir()], input=source, text=True, capture_output=True
    )
    assert check.returncode == 0, check.stderr
