"""Accumulating beside a plain product, and a streamed fit beside scikit-learn's IncrementalPCA.

python -m benchmarks.moments [accumulate] [fit]
"""

import sys
import time

import jax
import numpy as np
from sklearn.decomposition import IncrementalPCA

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race
from rmtjax.sklearn import SpikedPCA

ROWS, COLUMNS = 1_000_000, 500


def table(n, p, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, p)) + rng.standard_normal((n, 5)) @ rng.standard_normal((5, p))


def accumulate():
    print_header("Batch", "Input", "X.T @ X, ms", "update, ms", "Share of its speed")
    product = jax.jit(lambda X: jax.numpy.matmul(X.T, X, precision="highest"))
    for n, p in (20_000, 500), (1000, 500), (100_000, 50):
        X = table(n, p)
        for name, batch in {
            "float64": X,
            "float64, means of 1e6": X + 1e6,
            "float32": X.astype(np.float32),
            "JAX, float32": jax.numpy.asarray(X),
        }.items():
            moments = rj.Moments.empty(p).update(batch)
            multiply = product if "JAX" in name else lambda X: X.T @ X
            calls = lambda f=multiply, b=batch: f(b), lambda m=moments, b=batch: m.update(b)
            plain, ours = race(dict(enumerate(calls)), 0.2).values()
            print_row(f"{n} x {p}", name, 1e3 * plain, 1e3 * ours, plain / ours)


def fit(peer_rows=20_000):
    """IncrementalPCA takes the same time for each batch, so it is timed on some and scaled."""
    print_header("Rows in a batch", "SpikedPCA.partial_fit, s", "IncrementalPCA, s", "Ratio")
    for n in 2500, 10_000:
        batches, times = [table(n, COLUMNS, seed) for seed in range(2)], []
        for model, rows in (SpikedPCA(), ROWS), (IncrementalPCA(10), peer_rows):
            start = time.perf_counter()
            for number in range(rows // n):
                model.partial_fit(batches[number % 2])
            assert model.components_.shape[1] == COLUMNS
            times.append((time.perf_counter() - start) * ROWS / rows)
        print_row(n, *times, times[1] / times[0])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accumulate", "fit"]:
        {"accumulate": accumulate, "fit": fit}[part]()
