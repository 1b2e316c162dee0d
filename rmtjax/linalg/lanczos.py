"""The largest eigenpairs of one large matrix, by block Lanczos with thick restarts.

A block of b vectors finds at most b copies of a repeated eigenvalue. So a narrow block, which
costs little more than one vector, goes first; a block of k follows if it may have missed some.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rmtjax._arrays import Array, matmul
from rmtjax.linalg.derivatives import eigenpairs
from rmtjax.linalg.hermitian import adjoint, hermitian_part, is_sound, largest_entry, unit_scale

NARROW_BLOCK = 4
BLOCKS_A_CYCLE = 7
# Residuals in units of eps * norm, and how many of those apart eigenvalues are told from ties.
TOLERANCE = 8
RESOLUTION = 100


class Found(NamedTuple):
    values: Array  # descending
    vectors: Array
    converged: Array
    tolerance: Array


def basis_size(k: int, block: int) -> tuple[int, int]:
    """The vectors kept at a restart, and all of them."""
    kept = -(-(2 * k + 24) // block) * block
    return kept, kept + BLOCKS_A_CYCLE * block


def pays(p: int, k: int) -> bool:
    return p >= max(500, 4 * basis_size(k, k)[1])


def top_pairs(matrix: Array, k: int) -> tuple[Array, Array]:
    """Descending eigenvalues and their vectors; NaN for a bad matrix."""
    block = min(k, NARROW_BLOCK)
    quick = _iterate(matrix, k, block, _is_usable_as_it_is(matrix))
    spreads = quick.values[: k - block] - quick.values[block - 1 : k - 1]
    complete = quick.converged & (spreads > RESOLUTION * quick.tolerance).all()
    return lax.cond(complete, lambda: quick[:2], lambda: _carefully(matrix, k))


def _carefully(matrix: Array, k: int) -> tuple[Array, Array]:
    def densely() -> tuple[Array, Array]:
        values, vectors = eigenpairs(matrix)
        return values[::-1][:k], vectors[:, ::-1][:, :k]

    scale = unit_scale(largest_entry(matrix))
    found = _iterate(hermitian_part(matrix * scale), k, k, is_sound(matrix))
    return lax.cond(found.converged, lambda: (found.values / scale, found.vectors), densely)


def _is_usable_as_it_is(matrix: Array) -> Array:
    """Finite, of moderate size and Hermitian to rounding? Two products tell, cheaply."""
    probe, limits = _noise(matrix, 1), jnp.finfo(matrix.dtype)
    image = matmul(matrix, probe)
    size, skew = jnp.linalg.norm(image), jnp.linalg.norm(image - adjoint(matmul(probe.T, matrix)))
    return (skew <= 64 * limits.eps * size) & (abs(jnp.log2(size)) < limits.maxexp // 4)


def _noise(matrix: Array, columns: int, turn: Array = 0) -> Array:
    key = jax.random.fold_in(jax.random.key(0, impl="rbg"), turn)
    real = jax.random.uniform(key, (len(matrix), columns), np.float32, -1, 1)
    return (real * len(matrix) ** -0.5).astype(matrix.dtype)


def _iterate(matrix: Array, k: int, block: int, worth_trying: Array) -> Found:
    (kept, size), p, eps = basis_size(k, block), len(matrix), jnp.finfo(matrix.dtype).eps

    def extend(turn: Array, state: tuple[Array, ...], cycle: Array) -> tuple[Array, ...]:
        """The basis has a vector in each row, and is zero past those found so far."""
        basis, projected, new, _ = state
        basis = lax.dynamic_update_slice_in_dim(basis, new.T, turn * block, 0)
        image = matmul(matrix, new)
        overlaps = matmul(basis.conj(), image)
        projected = lax.dynamic_update_slice_in_dim(projected, overlaps, turn * block, 1)
        remainder = image - matmul(basis.T, overlaps)
        # Noise of rounding's size supplies new directions where the space has closed on itself.
        floor = eps * abs(projected).max() + jnp.finfo(eps).tiny ** 0.75
        new = remainder + floor * _noise(matrix, block, 1 + cycle * size + turn)
        for _ in range(2):
            new = jnp.linalg.qr(new - matmul(basis.T, matmul(basis.conj(), new)))[0]
        return basis, projected, new, remainder

    def restart(state: tuple[Array, ...]) -> tuple[Array, ...]:
        basis, values, new, _, cycle, norm = state
        projected = jnp.diag(jnp.pad(values, (0, size - kept))).astype(matrix.dtype)
        basis, projected, new, remainder = lax.fori_loop(
            jnp.where(cycle > 0, kept // block, 0),
            size // block,
            lambda turn, state: extend(turn, state, cycle),
            (basis, projected, new, new),
        )
        values, mixes = eigenpairs(hermitian_part(jnp.triu(projected) + jnp.triu(projected, 1)))
        norm, values, mixes = jnp.maximum(norm, abs(values).max()), values[::-1], mixes[:, ::-1]
        residuals = matmul(matmul(adjoint(new), remainder), mixes[-block:, :k])
        converged = (jnp.linalg.norm(residuals, axis=0) <= TOLERANCE * eps * norm).all()
        basis = jnp.pad(matmul(mixes[:, :kept].T, basis), ((0, size - kept), (0, 0)))
        return basis, values[:kept], new, converged, cycle + 1, norm

    def goes_on(state: tuple[Array, ...]) -> Array:
        # Past 2 p products with a vector, the dense solver would have been as quick.
        return worth_trying & ~state[3] & (state[4] * BLOCKS_A_CYCLE * block < 2 * p)

    first = jnp.linalg.qr(_noise(matrix, block))[0]
    basis, values = jnp.zeros((size, p), matrix.dtype), jnp.zeros(kept, eps.dtype)
    basis, values, _, converged, _, norm = lax.while_loop(
        goes_on, restart, (basis, values, first, False, 0, values[0])
    )
    return Found(values[:k], basis[:k].T, converged, TOLERANCE * eps * norm)
