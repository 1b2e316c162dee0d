"""The largest eigenpairs of one large matrix, by block Lanczos with thick restarts.

A block of b vectors finds at most b copies of a repeated eigenvalue. So a narrow block, which
costs little more than one vector, goes first; a block of k follows if it may have missed some.
The same source runs in NumPy and in JAX. Vectors are rows.
"""

from typing import NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import choose
from rmtjax.linalg.backends import Backend, backend_of
from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT, adjoint, hermitian_part

NARROW_BLOCK = 4
BLOCKS_A_CYCLE = 7
# Residuals in units of eps * norm, and how many of those apart eigenvalues are told from ties.
TOLERANCE = 8
RESOLUTION = 100


class Found(NamedTuple):
    values: Array  # descending
    vectors: Array  # one a column
    converged: Array
    tolerance: Array


def basis_size(k: int, block: int) -> tuple[int, int]:
    """The vectors kept at a restart, and all of them."""
    kept = -(-(2 * k + 24) // block) * block
    return kept, kept + BLOCKS_A_CYCLE * block


def pays(p: int, k: int) -> bool:
    return p >= max(500, 4 * basis_size(k, k)[1])


def top_pairs(matrix: Array, k: int) -> tuple[Array, Array]:
    """Descending eigenvalues and their vectors, one a column; NaN for a bad matrix."""
    on, block = backend_of(matrix), min(k, NARROW_BLOCK)
    usable = _is_usable_as_it_is(on, matrix)
    quick = _iterate(on, matrix, k, block, usable)
    spreads = quick.values[: k - block] - quick.values[block - 1 : k - 1]
    complete = quick.converged & (spreads > RESOLUTION * quick.tolerance).all()
    return choose(complete, lambda: quick[:2], lambda: _carefully(on, matrix, k, usable))


def _carefully(on: Backend, matrix: Array, k: int, usable: Array) -> tuple[Array, Array]:
    def densely() -> tuple[Array, Array]:
        values, vectors = on.eigh(matrix)
        return values[::-1][:k], vectors[:, ::-1][:, :k]

    def cleaned() -> tuple[Array, ...]:
        size = abs(matrix).max().clip(limits.tiny)
        scaled = matrix / size
        # The dense solver judges the doubtful cases.
        return (
            hermitian_part(scaled),
            size,
            (abs(scaled - adjoint(scaled)) <= ASYMMETRY_LIMIT / 2).all(),
        )

    limits = np.finfo(matrix.dtype)
    clean, size, sound = choose(usable, lambda: (matrix, limits.dtype.type(1), usable), cleaned)
    found = _iterate(on, clean, k, k, sound)
    return choose(found.converged, lambda: (found.values * size, found.vectors), densely)


def _is_usable_as_it_is(on: Backend, matrix: Array) -> Array:
    """Finite, of moderate size and Hermitian to rounding? Two products tell, cheaply."""
    probe, limits = on.xp.asarray(_noise(matrix, 1)), np.finfo(matrix.dtype)
    image = on.inner(probe, matrix).conj()
    size, skew = _lengths(image)[0], _lengths(image - on.apply(matrix, probe))[0]
    return (skew <= 64 * limits.eps * size) & (abs(on.xp.log2(size)) < limits.maxexp // 4)


def _noise(matrix: Array, rows: int) -> np.ndarray:
    real = np.random.default_rng(0).uniform(-1, 1, (rows, len(matrix)))
    return (real * len(matrix) ** -0.5).astype(matrix.dtype)


def _lengths(rows: Array) -> Array:
    return (rows * rows.conj()).real.sum(1) ** 0.5


def _orthonormal(on: Backend, rows: Array, passes: int) -> Array:
    """Each pass takes the root of eps off the condition number (Stathopoulos and Wu, 2002)."""
    for _ in range(passes):
        values, mixes = on.eigh(on.inner(rows, rows))
        floor = np.finfo(values.dtype).eps * values[-1]
        rows = on.combine(adjoint(mixes * on.xp.maximum(values, floor) ** -0.5), rows)
    return rows


def _iterate(on: Backend, matrix: Array, k: int, block: int, worth_trying: Array) -> Found:
    (kept, size), p, limits = basis_size(k, block), len(matrix), np.finfo(matrix.dtype)
    xp, noise = on.xp, on.xp.asarray(_noise(matrix, block))

    def extend(state: tuple[Array, ...]) -> tuple[Array, ...]:
        """The basis is zero past the vectors found so far."""
        filled, products, basis, projected, new, _ = state
        basis, image = on.put(basis, new, filled, 0), on.apply(matrix, new)
        overlaps = on.inner(image, basis)
        projected = on.put(projected, overlaps.T, filled, 1)
        remainder = image - on.combine(overlaps, basis)
        # Noise of rounding's size supplies new directions where the space has closed on itself.
        unit = abs(projected).max() + _lengths(image).max() + limits.tiny**0.5
        new = _orthonormal(on, remainder / unit + limits.eps * xp.roll(noise, products + 1, 1), 2)
        new = _orthonormal(on, new - on.combine(on.inner(new, basis), basis), 1)
        return filled + block, products + 1, basis, projected, new, remainder

    def restart(state: tuple[Array, ...]) -> tuple[Array, ...]:
        products, basis, values, new, _, norm = state
        projected = xp.diag(xp.pad(values, (0, size - kept))).astype(matrix.dtype)
        start = xp.where(products > 0, kept, 0), products, basis, projected, new, new
        _, products, basis, projected, new, remainder = on.repeat(
            lambda s: s[0] < size, extend, start
        )
        values, mixes = on.eigh(hermitian_part(xp.triu(projected) + xp.triu(projected, 1)))
        norm, values, mixes = xp.maximum(norm, abs(values).max()), values[::-1], mixes[:, ::-1]
        residuals = on.combine(mixes[-block:, :k].T, on.inner(remainder, new))
        converged = (_lengths(residuals) <= TOLERANCE * limits.eps * norm).all()
        basis = xp.pad(on.combine(mixes[:, :kept].T, basis), ((0, size - kept), (0, 0)))
        return products, basis, values[:kept], new, converged, norm

    def goes_on(state: tuple[Array, ...]) -> Array:
        # Past 2 p products with a vector, the dense solver would have been as quick.
        return worth_trying & ~state[4] & (state[0] * block < 2 * p)

    basis, values = xp.zeros((size, p), matrix.dtype), xp.zeros(kept, limits.dtype)
    start = 0, basis, values, _orthonormal(on, noise, 2), np.False_, values[0]
    _, basis, values, _, converged, norm = on.repeat(goes_on, restart, start)
    return Found(values[:k], basis[:k].T, converged, TOLERANCE * limits.eps * norm)
