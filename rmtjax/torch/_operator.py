"""One PyTorch operator that runs any program, on the tensors' own memory."""

import functools

import jax
import numpy as np
import torch
from torch import Tensor

from rmtjax._core.devices import require_xla
from rmtjax.torch._programs import Program, by_name

torch.library.define("rmtjax::run", "(Tensor[] tensors, str name) -> Tensor[]")

# A compiled graph holds only the name, and so cannot keep its program alive.
_in_compiled_graphs: set[Program] = set()


def empty(output: jax.ShapeDtypeStruct, inputs: list[Tensor]) -> Tensor:
    """A tensor like a program's output."""
    return torch.empty(
        output.shape, dtype=getattr(torch, output.dtype.name), device=_device(inputs)
    )


def jax_dtype(dtype: torch.dtype) -> np.dtype:
    return np.dtype(str(dtype).removeprefix("torch."))


def _device(tensors: list[Tensor]) -> torch.device:
    """PyTorch lets a number on the CPU meet a tensor elsewhere."""
    return next((t.device for t in tensors if t.device.type != "cpu"), tensors[0].device)


@functools.cache
def _jax_reaches(kind: str) -> bool:
    try:
        return bool(jax.devices(kind))
    except RuntimeError:
        return False


@torch.library.impl("rmtjax::run", "default")
def _run(tensors: list[Tensor], name: str) -> list[Tensor]:
    require_xla()
    program, device = by_name[name], _device(tensors)
    shared = device if _jax_reaches(device.type) else "cpu"
    inputs = [tensor.detach().to(shared).contiguous() for tensor in tensors]
    with jax.enable_x64(program.x64):
        arrays = [jax.dlpack.from_dlpack(tensor) for tensor in inputs]
        # Waiting matters: the caller may overwrite the inputs next.
        outputs = [torch.from_dlpack(array) for array in jax.block_until_ready(program(*arrays))]
        if program.eagerly and _starts_with_nan(outputs):
            program.eagerly(*arrays)
    taken = {tensor.data_ptr() for tensor in inputs}
    return [output.to(device, copy=output.data_ptr() in taken) for output in outputs]


def _starts_with_nan(outputs: list[Tensor]) -> bool:
    inexact = (t for t in outputs if t.numel() and (t.is_floating_point() or t.is_complex()))
    return any(bool(tensor.ravel()[0].isnan()) for tensor in [*inexact][:1])


@torch.library.register_fake("rmtjax::run")
def _shapes(tensors: list[Tensor], name: str) -> list[Tensor]:
    _in_compiled_graphs.add(program := by_name[name])
    return [empty(output, tensors) for output in program.outputs]
