"""Gauss-Legendre rules on (0, 1), as NumPy constants."""

import functools

import numpy as np
from numpy.typing import DTypeLike


@functools.lru_cache(64)
def gauss_legendre(size: int, dtype: DTypeLike = np.float64) -> tuple[np.ndarray, np.ndarray]:
    """Ascending nodes, and weights. Newton steps in the angle keep the end ones accurate."""
    angle = np.pi * (np.arange(size) + 0.75) / (size + 0.5)
    for _ in range(6):
        z = np.cos(angle)
        previous, legendre = np.ones(size), z
        for k in range(1, size):
            previous, legendre = legendre, ((2 * k + 1) * z * legendre - k * previous) / (k + 1)
        slope = size * (z * legendre - previous) / np.sin(angle)
        angle = angle - legendre / slope
    return (np.sin(angle / 2) ** 2).astype(dtype), (1 / slope**2).astype(dtype)


@functools.cache
def integrals_to_the_end(size: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """The matrix that takes a function's values at the nodes to its integrals from them to 1."""
    nodes, weights = gauss_legendre(size)
    legendre = np.polynomial.legendre.legvander(2 * nodes - 1, size)
    integrals = np.column_stack([1 - legendre[:, 1], legendre[:, :-2] - legendre[:, 2:]]) / 2
    return (integrals @ legendre[:, :size].T * weights).astype(dtype)
