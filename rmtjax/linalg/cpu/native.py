"""Kernels as machine code: compiled once on a machine, then loaded without importing Numba."""

import contextlib
import ctypes
import functools
import gc
import hashlib
import importlib
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rmtjax._core.cache import remembered
from rmtjax.linalg.cpu.machine import ENTRY, LINKED, processor

Function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
FROM_LIBC = {"malloc", "free", "madvise"}

# A child forked in mid-compilation would wait for ever on LLVM's locks.
loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=loading.acquire, after_in_parent=loading.release, after_in_child=loading.release
    )
_never_freed: list[Any] = []


def load(module: str, options: Sequence[Any], links: Sequence[int]) -> int:
    """The address of `<module>.entry(*options)`, a C function of one word.

    `links` are the addresses that it reads with `linked`; its own is at index -1.
    """
    with loading:
        import llvmlite
        from llvmlite import binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
        identity = module, *options, *processor(), llvm.get_process_triple(), llvmlite.__version__
        code = remembered((*identity, _sources(module)), lambda: _compile(module, options))
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        table = (ctypes.c_int64 * (len(links) + 1))(engine.get_function_address(ENTRY), *links)
        if links:
            slot = ctypes.c_int64.from_address(engine.get_global_value_address(LINKED))
            slot.value = ctypes.addressof(table) + 8
        engine.detach()  # XLA's threads may still be in this code while Python exits
        _never_freed.append(table)
        return table[0]


@functools.cache
def _sources(module: str) -> str:
    """Numba's own cache would miss an edit to any file but the entry's."""
    here = Path(__file__).parent
    own = here.parents[2].joinpath(*module.split(".")).with_suffix(".py")
    others = "jobs.py", "machine.py", "native.py", "../ffi.py", "../hermitian.py"
    paths = [own, *sorted(here.glob("*/*.py")), *(here / name for name in others)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _target_machine() -> Any:
    from llvmlite import binding as llvm

    target = llvm.Target.from_triple(llvm.get_process_triple())
    name, features = processor()
    relocation = "static" if target.name.startswith("x86") else "default"  # as in Numba
    return target.create_target_machine(name, features, opt=3, reloc=relocation, jit=True)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Its passes over all that JAX has imported would take a fifth of a compilation."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def _compile(module: str, options: Sequence[Any]) -> bytes:
    import numba
    from llvmlite import binding as llvm

    from rmtjax.linalg.cpu.simd.system import OPTIONS

    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError("rmtjax must compile a kernel: run it once without NUMBA_DISABLE_JIT.")
    entry = importlib.import_module(module).entry(*options)
    compiled = numba.cfunc("int64(int64)", **OPTIONS)(entry)
    # The mark has kept Numba's optimiser from unrolling, and would now keep loops unaligned.
    code = llvm.parse_assembly(compiled.inspect_llvm().replace(" optsize", " nounwind"))
    for function in code.functions:
        if function.name == compiled.native_name:
            function.name = ENTRY
        elif not function.is_declaration:
            function.linkage = "internal"
    # With the whole program in view, LLVM sees that nothing raises, and drops the calls to Python.
    machine, passes = _target_machine(), llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(code, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    outside = {function.name for function in code.functions if function.is_declaration}
    if foreign := {name for name in outside - FROM_LIBC if not name.startswith("llvm.")}:
        raise RuntimeError(f"The kernel {module} would need {sorted(foreign)} to be loaded.")
    return machine.emit_object(code)
