"""Triton's interpreter in the place of a card. It runs a kernel's own source on NumPy arrays.

It cannot show a race or a time. Added here: outputs start poisoned, and every address is checked.
"""

import threading

import jax
import numpy as np
from triton.runtime import interpreter

from rmtjax.linalg import banded, dispatch, gpu
from rmtjax.linalg.gpu import solvers
from rmtjax.linalg.routine import routine

_one_at_a_time = threading.Lock()
_arrays = []


class Pointer:
    """All that the interpreter needs of an argument."""

    def __init__(self, shape, dtype, content=None):
        poison = np.nan if np.dtype(dtype).kind == "f" else -(2**30)
        self.array, self.dtype = np.full(shape, poison, dtype), dtype
        if content is not None:
            self.array[...] = content

    def data_ptr(self):
        return self.array.ctypes.data


def launch(kernel, arguments, results, grid, warps, **constants):
    def run(*arrays):
        arrays = iter(arrays)
        given = [
            x if isinstance(x, int) else Pointer(x.shape, x.dtype, next(arrays)) for x in arguments
        ]
        outputs = [Pointer(result.shape, result.dtype) for result in results]
        inputs = [x for x in given if isinstance(x, Pointer)]
        before = [x.array.tobytes() for x in inputs]
        with _one_at_a_time, np.errstate(all="ignore"):
            _arrays[:] = [(x.data_ptr(), x.data_ptr() + x.array.nbytes) for x in inputs + outputs]
            kernel[grid](*given, *outputs, **constants)
        assert before == [x.array.tobytes() for x in inputs], "an input was written"
        return [output.array for output in outputs]

    return jax.pure_callback(run, results, *(x for x in arguments if not isinstance(x, int)))


def _checked(access, mask_at):
    def checked(builder, *arguments):
        addresses = arguments[0].data[arguments[mask_at].data]
        if addresses.size:
            low, high = int(addresses.min()), int(addresses.max())
            assert any(start <= low and high < end for start, end in _arrays), "out of bounds"
        return access(builder, *arguments)

    return checked


def install(patch):
    """Make the CPU take what a card would, with the interpreter running the kernels."""
    builder = interpreter.InterpreterBuilder
    patch.setattr(builder, "create_masked_load", _checked(builder.create_masked_load, 1))
    patch.setattr(builder, "create_masked_store", _checked(builder.create_masked_store, 2))
    # These two would copy PyTorch's tensors to the host and back.
    patch.setattr(interpreter.GridExecutor, "_init_args_hst", lambda _, *given: given)
    patch.setattr(interpreter.GridExecutor, "_restore_args_dev", lambda *_: None)
    patch.setattr(solvers, "launch", launch)

    def top_values(first, *_, top):
        return [((top,), first[1])]

    for module, name, results, solve in (
        (dispatch, "eigh", dispatch.eigh_results, gpu.eigh),
        (dispatch, "tridiagonal_eigvalsh", top_values, gpu.tridiagonal_eigvalsh),
        (banded, "_at_once", top_values, banded._on_cuda),
    ):
        patch.setattr(module, name, routine(f"interpreted_{name}", results, default=solve))
