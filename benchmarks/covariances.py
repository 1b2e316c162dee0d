"""Matrices such as people have, for timing the solvers."""

import numpy as np


def covariance_families(p, dtype, seed=0):
    """By name. Their spectra decay, vanish, or crowd together."""
    rng, ranks = np.random.default_rng(seed), np.arange(1, p + 1)

    def gaussian(*shape):
        if np.dtype(dtype).kind == "c":
            return rng.standard_normal((*shape, 2)).view(complex)[..., 0]
        return rng.standard_normal(shape)

    def gram(rows):
        return rows.conj().T @ rows / len(rows)

    square, tall = gaussian(p, p), gaussian(2 * p, p)
    basis, hidden = np.linalg.qr(square)[0], tall.real
    for _ in range(3):
        hidden = np.maximum(hidden @ rng.standard_normal((p, p)) * (2 / p) ** 0.5, 0)
    levels = 1 + ranks % 4 + 30 * np.finfo(dtype).eps * rng.standard_normal(p)
    matrices = {
        "Wishart": gram(tall),
        "power law": gram(square / ranks[:, None] ** 1.5),
        "exponential": gram(basis * np.geomspace(1, 1e-8, p)[:, None]),
        "low rank": gram(square[: max(1, p // 4)]),
        "spikes": gram(tall + 10 * gaussian(2 * p, 3) @ gaussian(3, p)),
        "clusters": gram(basis * levels[:, None] ** 0.5),
        "ReLU": gram(hidden - hidden.mean(0)),
        "unlike units": gram(tall * rng.permutation(np.geomspace(1, 1e-4, p))),
    }
    return {name: (m / 2 + m.conj().T / 2).astype(dtype) for name, m in matrices.items()}
