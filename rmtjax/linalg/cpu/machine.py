"""The processor that the kernels are compiled for."""

import contextlib
import functools
import os

import numpy as np

# A panel is this many registers: enough independent work to cover the latency of a division.
PANEL_REGISTERS = 4

# The names, in machine code, of a kernel and of its table of linked addresses.
ENTRY, LINKED = "rmtjax_entry", "rmtjax_linked"


@functools.cache
def processor() -> tuple[str, str]:
    """Its name and features for LLVM. Numba's settings override them, as they do in Numba."""
    from llvmlite import binding

    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = ""
    if name != "generic":
        with contextlib.suppress(RuntimeError):  # LLVM cannot ask on every system
            features = binding.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", features)


@functools.cache
def register_bytes() -> int:
    features = processor()[1].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


@functools.cache
def register_lanes(dtype: np.dtype | str) -> int:
    """How many real numbers fill a register. Complex ones take two registers."""
    return register_bytes() // np.finfo(dtype).dtype.itemsize


def tile_lanes(dtype: np.dtype | str) -> int:
    """The width of a product's tile: four rows of it take half of the registers."""
    registers = 4 if register_bytes() == 64 else 2
    return register_lanes(dtype) * registers // (2 if np.dtype(dtype).kind == "c" else 1)
