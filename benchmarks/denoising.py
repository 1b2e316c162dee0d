"""denoise beside dipy's MP-PCA rule, on patches of 125 x 32: python -m benchmarks.denoising"""

import importlib.util
import sys

import numpy as np
from scipy import linalg

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

rng = np.random.default_rng(0)
N, P = 125, 32


def mppca(patches):
    """The body of the loop in dipy's `genpca`, with dipy's own classifier."""
    from dipy.denoise.localpca import _pca_classifier

    result = np.empty_like(patches)
    for patch, out in zip(patches, result, strict=True):
        mean = patch.mean(0)
        rows = patch - mean
        values, vectors = linalg.eigh(rows.T @ rows / N)
        variance, _ = _pca_classifier(values, N)
        vectors[:, values < (1 + (P / N) ** 0.5) ** 2 * variance] = 0
        out[:] = rows @ vectors @ vectors.T + mean
    return result


def signals(count, strengths):
    """Singular values in units of the least that can be detected, over unit noise."""
    left, right = (np.linalg.qr(rng.standard_normal((count, m, len(strengths))))[0] for m in (N, P))
    return 10 + left * (np.array(strengths) * (N * P) ** 0.25) @ right.mT


def main():
    print_header("Singular values over the threshold", "Squared error", "dipy", "Noise variance")
    for name, strengths in {
        "none": [0],
        "20, 10, 5": [20, 10, 5],
        "3, 2, 1.5, 1.2": [3, 2, 1.5, 1.2],
        "five at 1.3": [1.3] * 5,
        "16 from 30 to 0.3": np.geomspace(30, 0.3, 16),
        "12 at 10": [10] * 12,
    }.items():
        truth = signals(500, strengths)
        patches = truth + rng.standard_normal(truth.shape)
        found = rj.denoise(patches)
        errors = [((estimate - truth) ** 2).mean() for estimate in (found.signal, mppca(patches))]
        print_row(name, *(f"{error:.4f}" for error in errors), found.noise_variance.mean())
    patches = signals(4000, [20, 10, 5, 2]) + rng.standard_normal((4000, N, P))
    times = race({"rmtjax": lambda: rj.denoise(patches), "dipy": lambda: mppca(patches)}, 0, 2)
    print_header("µs a patch", "dipy", "Ratio")
    print_row(*(time / 4000 * 1e6 for time in times.values()), times["dipy"] / times["rmtjax"])


if __name__ == "__main__":
    sys.exit(
        main() if importlib.util.find_spec("dipy") else print("dipy is not installed: skipped")
    )
