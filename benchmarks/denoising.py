"""denoise beside dipy's MP-PCA rule, on patches of 125 x 32: python -m benchmarks.denoising"""

import importlib.util
import sys

import numpy as np
from scipy import linalg, signal

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

rng = np.random.default_rng(0)
N, P = 125, 32


def serial(rng, shape, axis):
    return signal.lfilter([0.8], [1, -0.6], rng.standard_normal(shape), axis)


NOISES = {
    "white": lambda rng, shape: rng.standard_normal(shape),
    "unequal columns": lambda rng, shape: rng.standard_normal(shape) * np.geomspace(0.5, 2, P),
    "unequal rows": lambda rng, shape: (
        rng.standard_normal(shape) * np.geomspace(0.5, 2, N)[:, None]
    ),
    "correlated along rows": lambda rng, shape: serial(rng, shape, -2),
    "correlated along columns": lambda rng, shape: serial(rng, shape, -1),
    "Student, 3": lambda rng, shape: rng.standard_t(3, shape) / 3**0.5,
}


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


def accuracy():
    print_header("Singular values over the threshold", "Squared error", "dipy", "Noise variance")
    for name, strengths in {
        "none": [0],
        "20, 10, 5": [20, 10, 5],
        "3, 2, 1.5, 1.2": [3, 2, 1.5, 1.2],
        "five at 1.3": [1.3] * 5,
        "16 from 30 to 0.3": np.geomspace(30, 0.3, 16),
        "12 at 10": [10] * 12,
    }.items():
        truth = signals(300, strengths)
        patches = truth + rng.standard_normal(truth.shape)
        found = rj.denoise(patches)
        errors = [((estimate - truth) ** 2).mean() for estimate in (found.signal, mppca(patches))]
        print_row(name, *(f"{error:.4f}" for error in errors), found.noise_variance.mean())
    print_header("Noise", "Squared error", 'noise="white"', "dipy")
    for name, draw in NOISES.items():
        truth = signals(100, [20, 10, 5, 2])
        patches = truth + draw(rng, truth.shape)
        found = [rj.denoise(patches, noise=noise).signal for noise in ("auto", "white")]
        print_row(name, *(((part - truth) ** 2).mean() for part in (*found, mppca(patches))))


def speed():
    patches = signals(4000, [20, 10, 5, 2]) + rng.standard_normal((4000, N, P))
    calls = {
        "dipy": lambda: mppca(patches),
        "denoise": lambda: rj.denoise(patches),
        'noise="white"': lambda: rj.denoise(patches, noise="white"),
    }
    print_header("Call", "µs a patch", "Ratio")
    for name, time in (times := race(calls, 0, 2)).items():
        print_row(name, time / 4000 * 1e6, times["dipy"] / time)


if __name__ == "__main__":
    if not importlib.util.find_spec("dipy"):
        print("dipy is not installed: skipped")
    else:
        for part in sys.argv[1:] or ["accuracy", "speed"]:
            {"accuracy": accuracy, "speed": speed}[part]()
