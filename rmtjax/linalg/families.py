"""Hard Hermitian matrices, and the errors of a decomposition in units of p * eps * norm.

The spectra are those of LAPACK's test driver for symmetric eigenproblems.
"""

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike


def families(p: int, dtype: np.dtype | str, seed: int = 0) -> dict[str, Array]:
    """A dictionary of p x p matrices by name."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    eps, steps = float(limits.eps), np.linspace(0, 1, p)

    def gaussian(*shape: int) -> Array:
        real, imaginary = rng.standard_normal((2, *shape))
        return real + 1j * imaginary if np.dtype(dtype).kind == "c" else real

    def rotated(values: Array) -> Array:
        basis = np.linalg.qr(gaussian(p, p))[0]
        return basis * values @ basis.conj().T

    def tridiagonal(diagonal: ArrayLike, off_diagonal: ArrayLike) -> Array:
        band = np.diag(np.broadcast_to(off_diagonal, p - 1), 1)
        return np.diag(np.broadcast_to(diagonal, p)) + band + band.T

    signs, rows = rng.choice([-1, 1], p), np.arange(p)
    spectra = {
        "even": signs * (1 - (1 - eps) * steps),
        "geometric": signs * eps**steps,
        "one large": signs * np.where(rows == 0, 1, eps),
        "one small": np.where(rows == 0, eps, 1),
        "two values": 1.0 * signs,
        "tight cluster": 1 + 10 * eps * rows,
        "loose cluster": 1 + eps**0.5 * steps,
        "close pairs": 1 + rows // 2 + 1000 * eps * rows,
        "one spike": np.where(rows == 0, 1000, 1 + steps),
    }
    square, tall, wide, column = (gaussian(n, p) for n in (p, 2 * p, p // 2 + 1, 1))
    indefinite, grades = square + square.conj().T, eps ** (2 * steps)
    matrices = {name: rotated(values) for name, values in spectra.items()}
    matrices |= {f"{name}, diagonal": np.diag(spectra[name]) for name in list(spectra)[:3]}
    matrices |= {
        "zero": np.zeros((p, p)),
        "identity": np.eye(p),
        "ones": np.ones((p, p)),
        "rank one": column.conj().T @ column,
        "covariance": tall.conj().T @ tall / (2 * p),
        "singular covariance": wide.conj().T @ wide,
        "indefinite": indefinite,
        "huge": indefinite * (float(limits.max) / (100 * p)),
        "tiny": indefinite * (float(limits.tiny) / eps**2),
        "graded down": indefinite * np.outer(grades, grades),
        "graded up": (indefinite * np.outer(grades, grades))[::-1, ::-1],
        "nearly diagonal": np.diag(steps) + indefinite * float(limits.tiny) ** 0.5,
        "two equal blocks": np.kron(np.eye(2), indefinite[: (p + 1) // 2, : (p + 1) // 2])[:p, :p],
        "exchange": np.eye(p)[::-1],
        "Wilkinson": tridiagonal(abs(rows - (p - 1) / 2), 1),
        "glued Wilkinson": tridiagonal(abs(rows % 7 - 3), np.where(rows[1:] % 7, 1, eps**0.5)),
        "Clement": tridiagonal(0, np.sqrt(rows[1:] * (p - rows[1:]))),
        "second difference": tridiagonal(2, -1),
    }
    return {name: (m / 2 + m.conj().T / 2).astype(dtype) for name, m in matrices.items()}


def errors(stack: Array, values: Array, vectors: Array | None = None) -> dict[str, Array]:
    """Each member's eigenvalue error against LAPACK and, with vectors, residual and skewness."""
    stack, p = np.asarray(stack), stack.shape[-1]
    unit, exact = p * np.finfo(stack.dtype).eps, np.result_type(stack.dtype, np.float64)
    size = abs(stack).max((-2, -1), keepdims=True).astype(float)
    size[size == 0] = 1
    scaled, values = stack.astype(exact) / size, np.asarray(values, float) / size[..., 0]
    truth = np.linalg.eigvalsh(scaled)
    norm = np.maximum(abs(truth).max(-1), np.finfo(float).tiny)
    found = {"values": abs(values - truth).max(-1) / norm / unit}
    if vectors is not None:
        vectors = np.asarray(vectors, exact)
        residual = np.linalg.norm(scaled @ vectors - vectors * values[..., None, :], axis=-2)
        found["residual"] = residual.max(-1) / norm / unit
        found["orthogonality"] = abs(vectors.conj().mT @ vectors - np.eye(p)).max((-2, -1)) / unit
    return found
