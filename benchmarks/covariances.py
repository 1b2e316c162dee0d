"""Matrices such as people have: their spectra decay, vanish, or crowd together."""

import numpy as np

FAMILIES = (
    "Wishart",
    "power law",
    "exponential",
    "low rank",
    "spikes",
    "clusters",
    "ReLU",
    "unlike units",
)


def covariance(family, p, dtype, seed=0):
    rows = _rows(family, p, np.dtype(dtype), np.random.default_rng(seed))
    matrix = rows.conj().T @ rows / len(rows)
    return (matrix / 2 + matrix.conj().T / 2).astype(dtype)


def _rows(family, p, dtype, rng):
    def gaussian(*shape):
        if dtype.kind == "c":
            return rng.standard_normal((*shape, 2)).view(complex)[..., 0]
        return rng.standard_normal(shape)

    def with_spectrum(values):
        return np.linalg.qr(gaussian(p, p))[0] * np.sqrt(values)[:, None]

    ranks = np.arange(1, p + 1)
    match family:
        case "Wishart":
            return gaussian(2 * p, p)
        case "power law":  # eigenvalues fall as k^-3
            return gaussian(p, p) / ranks[:, None] ** 1.5
        case "exponential":
            return with_spectrum(np.geomspace(1, 1e-16, p))
        case "low rank":
            return gaussian(max(1, p // 4), p)
        case "spikes":
            return gaussian(2 * p, p) + 10 * gaussian(2 * p, 3) @ gaussian(3, p)
        case "clusters":  # four, each a few dozen roundings wide
            return with_spectrum(1 + ranks % 4 + 30 * np.finfo(dtype).eps * rng.standard_normal(p))
        case "ReLU":  # the activations of a third layer
            hidden = rng.standard_normal((2 * p, p))
            for _ in range(3):
                hidden = np.maximum(hidden @ rng.standard_normal((p, p)) * (2 / p) ** 0.5, 0)
            return hidden - hidden.mean(0)
        case "unlike units":
            return gaussian(2 * p, p) * rng.permutation(np.geomspace(1, 1e-4, p))
    raise ValueError(family)
