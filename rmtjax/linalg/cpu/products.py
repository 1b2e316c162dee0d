"""Products with a few vectors, one a row, for NumPy arrays or inside an XLA program."""

from collections.abc import Sequence

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.devices import cores
from rmtjax.linalg.cpu.jobs import Plan, run_in_xla, run_on_host


def hermitian_product(matrices: Array, vectors: Array) -> Sequence[Array]:
    """Each matrix times its vectors. Only the lower triangle is read."""
    count, p = vectors.shape[-2:]
    bands, dtype = min(cores(), 1 + p // 128), vectors.dtype
    sizes, results = (p, count, bands), [((bands, count, p), dtype)]
    plan = Plan(("product", dtype.name), sizes, results, p * p * count / 8 / bands, tasks=bands)
    return [_run(plan, matrices, vectors).sum(-3)]


def skinny_product(few: Array, many: Array, *, inner: bool) -> Sequence[Array]:
    """`few @ many`, or if `inner`, `few @ adjoint(many)`."""
    count, (m, p), dtype, bands = few.shape[-2], many.shape[-2:], few.dtype, cores()
    kernel, results = ("skinny", dtype.name, inner), [((count, m if inner else p), dtype)]
    plan = Plan(kernel, (count, m, p, bands), results, m * p * count / 4 / bands, tasks=bands)
    return [_run(plan, few, many)]


def _run(plan: Plan, *stacks: Array) -> Array:
    if isinstance(stacks[0], np.ndarray):
        return run_on_host(plan, [*map(np.ascontiguousarray, stacks)], stacks[0].ndim - 2)[0]
    return run_in_xla(plan, stacks, stacks[0].ndim - 2)[0]
