"""Solvers in plain XLA, for the devices and sizes that have no kernel."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from rmtjax._core.arrays import Array
from rmtjax.linalg.chunks import loop
from rmtjax.linalg.hermitian import hermitian_part, is_sound, largest_entry, unit_scale

# Vendor solvers take workspace for the whole batch, a small matrix costing as much as 32 x 32.
MOST_ENTRIES_AT_ONCE = 2**26


def eigh(matrices: Array, *, vectors: bool) -> Sequence[Array]:
    """XLA's solver, which neither scales its input nor keeps a bad member to itself."""

    def solve(stack: Array) -> Sequence[Array]:
        sound = is_sound(stack)[..., None]
        scale = unit_scale(largest_entry(stack))[..., None]
        clean = jnp.where(sound[..., None], hermitian_part(stack * scale[..., None]), 0)
        columns, values = lax.linalg.eigh(clean, symmetrize_input=False)
        values = jnp.where(sound, values / scale, jnp.nan)
        return [values, jnp.where(sound[..., None], columns, jnp.nan)] if vectors else [values]

    return in_chunks(solve, matrices)


def svd(matrices: Array, *, vectors: bool) -> Sequence[Array]:
    """Descending singular values and, if asked, the thin U and V*. A bad member is NaN."""

    def solve(stack: Array) -> Sequence[Array]:
        size = largest_entry(stack)[..., None]
        sound, scale = jnp.isfinite(size), unit_scale(size)
        clean = jnp.where(sound[..., None], stack * scale[..., None], 0)
        found = lax.linalg.svd(clean, full_matrices=False, compute_uv=vectors)
        values, bases = (found[1], found[::2]) if vectors else (found, ())
        spoiled = [jnp.where(sound[..., None], basis, jnp.nan) for basis in bases]
        return [jnp.where(sound, values / scale, jnp.nan), *spoiled]

    return in_chunks(solve, matrices)


def in_chunks(
    solve: Callable[[Array], Sequence[Array]], matrices: Array, entries: int | None = None
) -> Sequence[Array]:
    """`solve` of a stack, in a loop over parts of at most `entries` numbers."""
    m, n = matrices.shape[-2:]
    if any(map(jax.export.is_symbolic_dim, (m, n))):
        return solve(matrices)
    most = max(1, (entries or MOST_ENTRIES_AT_ONCE) // (max(m, 32) * max(n, 32)))
    return loop(solve, [matrices], most)


def tridiagonal_eigvalsh(diagonal: Array, off_diagonal: Array, *, top: int) -> Sequence[Array]:
    """The `top` largest eigenvalues, ascending, by bisection on Sturm's count."""
    p, limits = diagonal.shape[-1], jnp.finfo(diagonal.dtype)
    size = largest_entry(jnp.concatenate([diagonal, off_diagonal], -1)[..., None])[..., None]
    scale = unit_scale(size)
    squares = jnp.pad((off_diagonal * scale) ** 2, [(0, 0)] * (diagonal.ndim - 1) + [(1, 0)])
    rows = [jnp.moveaxis(part, -1, 0)[..., None] for part in (diagonal * scale, squares)]

    def eliminate(shift: Array, state: tuple[Array, Array], row: Array) -> tuple[Array, None]:
        pivot = row[0] - shift - row[1] / state[0]
        pivot = jnp.where(abs(pivot) < limits.eps**2, -(limits.eps**2), pivot)
        return (pivot, state[1] + (pivot < 0)), None

    def halve(state: tuple[Array, Array], _: None) -> tuple[Array, None]:
        middle, radius = state
        start = jnp.ones_like(middle), jnp.zeros_like(middle, jnp.int32)
        below = lax.scan(functools.partial(eliminate, middle), start, rows, unroll=4)[0][1]
        too_high = below > jnp.arange(p - top, p, dtype=jnp.int32)
        return (middle + jnp.where(too_high, -radius, radius) / 2, radius / 2), None

    start = jnp.zeros_like(diagonal[..., :top]), 3 * size * scale
    values = lax.scan(halve, start, length=limits.nmant + 4)[0][0]
    return [jnp.where(jnp.isfinite(size), values / scale, jnp.nan)]
