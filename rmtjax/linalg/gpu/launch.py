"""A Triton kernel as a step of a JAX program."""

import inspect
from collections.abc import Sequence
from typing import Any

import jax

from rmtjax._core.arrays import Array

# The newest that every CUDA 13 assembler takes for cards up to Hopper. Later cards need their own.
PTX_VERSION, LAST_CAPABILITY_FOR_IT = 87, 90


def compute_capability() -> int:
    """Of the first card, as in 90 for an H100."""
    return int(jax.local_devices(backend="cuda")[0].compute_capability.replace(".", ""))


def launch(
    kernel: Any,
    arguments: Sequence[Array | int],
    results: Sequence[jax.ShapeDtypeStruct],
    grid: tuple[int, ...],
    warps: int,
    **constants: Any,
) -> Sequence[Array]:
    """The arrays that the kernel fills. What it does not write is undefined."""
    import jax_triton

    capability = compute_capability()
    options: dict[str, Any] = {"out_shape": results}
    if "out_type" in inspect.signature(jax_triton.triton_call).parameters:  # from jax-triton 0.4
        backend: dict[str, Any] = {"enable_fp_fusion": True}
        if capability <= LAST_CAPABILITY_FOR_IT:
            backend["ptx_version"] = PTX_VERSION
        options = {"out_type": results, "backend_options": backend}
    return jax_triton.triton_call(
        *arguments,
        kernel=kernel,
        name=kernel.__name__,
        grid=grid,
        num_warps=warps,
        num_stages=1,
        compute_capability=capability,
        **options,
        **constants,
    )
