"""Which kernel serves which stack, and on which devices. XLA serves the others."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType

from rmtjax._core.arrays import Array
from rmtjax.linalg import portable
from rmtjax.linalg.gpu.verdicts import DENSE_SIZES, DTYPES, Case, serves

WIDEST_FOR_BISECTION = 8  # a wider band would not fit a thread's registers


def eigh(matrices: Array, *, vectors: bool) -> Sequence[Array]:
    """Ascending eigenvalues, and the eigenvectors if asked. A bad member is NaN."""
    p = matrices.shape[-1]
    size = next((size for size in DENSE_SIZES if 1 < p <= size), None)
    case = _case("eigh" if vectors else "eigvalsh", matrices.dtype, size)
    return solve(case, [matrices], matrices.ndim - 2) or portable.eigh(matrices, vectors=vectors)


def tridiagonal_eigvalsh(diagonal: Array, off_diagonal: Array, *, top: int) -> Sequence[Array]:
    """The `top` largest eigenvalues, ascending."""
    stacks, case = [diagonal, off_diagonal], tridiagonal_case(diagonal.shape[-1], diagonal.dtype)
    found = solve(case, stacks, diagonal.ndim - 1, top=top)
    return found or portable.tridiagonal_eigvalsh(*stacks, top=top)


def tridiagonal_case(p: int, dtype: np.dtype) -> Case | None:
    return _case("tridiagonal_eigvalsh", dtype, 0 if p > 1 else None)


def band_case(method: str, width: int, dtype: np.dtype) -> Case | None:
    """The kernel for a method of `linalg.banded`."""
    if method == "bisection":
        return _case("bisect_band", dtype, width if width <= WIDEST_FOR_BISECTION else None)
    return _case("reduce_band", dtype, 0 if method == "rotations" else None)


def solve(
    case: Case | None, stacks: Sequence[Array], batch_ndim: int, **options: Any
) -> Sequence[Array] | None:
    """The results of the kernel, each device solving its own members, or None if XLA should."""
    batch, sharding = stacks[0].shape[:batch_ndim], jax.typeof(stacks[0]).sharding
    if case is None or (split := _split(sharding, batch)) is None:
        return None
    axes = set(jax.tree.leaves(tuple(split)))
    if not serves(case, math.prod(batch) // math.prod(sharding.mesh.shape[axis] for axis in axes)):
        return None
    from rmtjax.linalg.gpu import solvers

    def locally(*stacks: Array) -> list[Array]:
        own = stacks[0].shape[:batch_ndim]
        flat = [stack.reshape(-1, *stack.shape[batch_ndim:]) for stack in stacks]
        results = getattr(solvers, case.solver)(*flat, **options)
        return [result.reshape(own + result.shape[1:]) for result in results]

    mesh = sharding.mesh
    if not (free := set(mesh.axis_names) - set(mesh.manual_axes)):
        return locally(*stacks)
    specs: Any = {"in_specs": split, "out_specs": split, "axis_names": free}
    return jax.shard_map(locally, mesh=mesh, check_vma=False, **specs)(*stacks)


def _case(solver: str, dtype: np.dtype, size: int | None) -> Case | None:
    return Case(solver, dtype.name, size) if size is not None and dtype.name in DTYPES else None


def _split(sharding: Any, batch: tuple[int, ...]) -> jax.P | None:
    """How to share out the members. XLA cannot split a Triton call, and would gather them all."""
    mesh, spec = sharding.mesh, tuple(sharding.spec)
    kinds = zip(mesh.axis_names, mesh.axis_types, strict=True)
    automatic = tuple(
        axis for axis, kind in kinds if kind == AxisType.Auto and mesh.shape[axis] > 1
    )
    if not automatic:
        return None if any(spec[len(batch) :]) else jax.P(*spec[: len(batch)])
    devices = math.prod(mesh.shape[axis] for axis in automatic)
    # Hosts may differ in their verdicts, and must not differ in what they send each other.
    if any(spec) or not batch or batch[0] % devices or jax.process_count() > 1:
        return None
    return jax.P(automatic)
