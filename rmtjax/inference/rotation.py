"""Rotations towards simple structure, in which each variable loads on few components.

Each returns a matrix R. The rotated loadings are `loadings @ R`, and uncorrelated scores of unit
variance become `scores @ inv(R).T`, which have unit variance too. Each variable counts equally,
however much of it the components explain (Kaiser's normalisation).
"""

import numpy as np
from scipy.optimize import minimize

from rmtjax._core.stopping import checkpoint

MOST_STEPS, TOLERANCE = 5000, 1e-12


def _normalised(loadings: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(loadings, axis=1)
    return loadings[lengths > 0] / lengths[lengths > 0, None]


def varimax(loadings: np.ndarray) -> np.ndarray:
    """The orthogonal R that maximises the variance of each column's squared loadings."""
    rows = _normalised(loadings)
    R, last = np.eye(loadings.shape[1]), 0.0
    for _ in range(MOST_STEPS):
        checkpoint()
        L = rows @ R
        squares = L * L
        # Without the shift, two components can swap back and forth for ever.
        gradient = rows.T @ (L * (squares - squares.mean(0) + 1 / len(R)))
        left, sizes, right = np.linalg.svd(gradient)
        R = left @ right
        if abs(sizes.sum() - last) <= TOLERANCE * last:
            break
        last = sizes.sum()
    return R


def oblimin(loadings: np.ndarray) -> np.ndarray:
    """The oblique R that minimises the sum of products of squared loadings in different columns.

    This is direct oblimin with delta 0, started from varimax.
    """
    size, A = loadings.shape[1], _normalised(loadings)

    def criterion(free: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        lengths = np.linalg.norm(free.reshape(size, size), axis=0)
        T = free.reshape(size, size) / lengths
        L = A @ (inverse := np.linalg.inv(T)).T
        squares = L * L
        others = (squares.sum(1, keepdims=True) - squares) / len(A)
        gradient = -(L.T @ (L * others) @ inverse).T
        along_the_spheres = gradient - T * (T * gradient).sum(0)
        return (squares * others).sum() / 4, (along_the_spheres / lengths).ravel()

    options = {"maxiter": MOST_STEPS, "ftol": 0, "gtol": 1e-10}
    best = minimize(criterion, varimax(A).ravel(), jac=True, method="L-BFGS-B", options=options)
    T = best.x.reshape(size, size)
    return np.linalg.inv(T / np.linalg.norm(T, axis=0)).T


ROTATIONS = {"varimax": varimax, "oblimin": oblimin}
