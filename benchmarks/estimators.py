"""The estimators' first calls, warm calls beside scikit-learn's, and missing values.

python -m benchmarks.estimators [first] [warm] [gaps]
"""

import sys
import time

import jax
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.manifold import ClassicalMDS

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race
from rmtjax.sklearn import ShrunkCovariance, SpikedPCA


def pairs(n, p):
    """Ours find the rank, and scikit-learn's are told it."""
    rng, groups = np.random.default_rng(0), np.arange(n) % 4
    scores = rng.standard_normal((n, 3)) + 2 * np.eye(4, 3)[groups]
    X = scores @ rng.standard_normal((3, p)) + rng.standard_normal((n, p))
    distances = cdist(X[:500], X[:500])
    spiked, pca = SpikedPCA().fit(X), PCA(3).fit(X)
    return {
        "factor_analysis": (lambda: rj.factor_analysis(X), lambda: FactorAnalysis(3).fit(X)),
        "mds, of 500 points at most": (
            lambda: rj.mds(distances),
            lambda: ClassicalMDS(3, metric="precomputed").fit(distances),
        ),
        "discriminant_analysis": (
            lambda: rj.discriminant_analysis(X, groups),
            lambda: LinearDiscriminantAnalysis().fit(X, groups),
        ),
        "SpikedPCA.fit": (lambda: SpikedPCA().fit(X), lambda: PCA(3).fit(X)),
        "SpikedPCA.transform": (lambda: spiked.transform(X), lambda: pca.transform(X)),
        "ShrunkCovariance.fit": (lambda: ShrunkCovariance().fit(X), lambda: LedoitWolf().fit(X)),
    }


def warm():
    print_header("n x p", "Call", "ms", "scikit-learn")
    for shape in (100, 10), (1500, 400), (20_000, 50):
        for name, calls in pairs(*shape).items():
            # Not in turns: SciPy's idle BLAS threads would spin through the other's call.
            times = [race({0: call}, 0.25, 2)[0] for call in calls]
            print_row("{} x {}".format(*shape), name, *(1e3 * seconds for seconds in times))


def first():
    """CPU seconds of the first call at a shape, once the eigensolver's kernels are on disk."""
    X, groups = np.random.default_rng(0).standard_normal((100, 30)), np.arange(100) % 3
    X[:, :4] += 2 * X[:, [5]] + groups[:, None]
    cases = {
        "shrink_covariance": (rj.shrink_covariance, X),
        "denoise": (lambda X: rj.denoise(X).signal, X),
        "... white": (lambda X: rj.denoise(X, noise="white").signal, X),
        "sparse_pca": (lambda X: rj.sparse_pca(X, max_rank=3).components, X),
        "factor_analysis": (lambda X: rj.factor_analysis(X, max_rank=3).components, X),
        "mds": (lambda D: rj.mds(D, max_rank=3).coordinates, cdist(X, X)),
        "discriminant_analysis": (lambda X: rj.discriminant_analysis(X, groups).components, X),
    }
    print_header("Function", "NumPy", "grad", "jit")
    for name, (function, data) in cases.items():
        times, array = [], jax.numpy.asarray(data)
        slope = jax.grad(lambda X, f=function: f(X).sum())
        for call, argument in (function, data), (slope, array), (jax.jit(function), array):
            start = time.process_time()
            jax.block_until_ready(call(argument))
            times.append(time.process_time() - start)
        print_row(name, *times)


def gaps(draws=100):
    """`denoise` on unit noise with one component, under patterns of missing values."""
    rng = np.random.default_rng(0)
    print_header("n x p", "Missing", "Wrong rank", "Noise variance")
    for n, p in (120, 30), (30, 120):
        row, column = np.arange(n)[:, None], np.arange(p)
        X = rng.standard_normal((draws, n, p)) + rng.standard_normal((draws, n, 1))
        chance = rng.random(X.shape)
        patterns = {
            "20% at random": chance < 0.2,
            "50% at random": chance < 0.5,
            "80% at random": (chance < 0.8) & (row > 1),
            "rows that stop early": column > rng.integers(p // 5, 3 * p // 2, (draws, n, 1)),
            "half the columns in half the rows": (row < n // 2) & (column < p // 2),
            "90% of five columns": (chance < 0.9) & (column < 5) & (row > 1),
        }
        for name, missing in patterns.items():
            found = rj.denoise(np.where(missing, np.nan, X))
            print_row(f"{n} x {p}", name, np.mean(found.rank != 1), found.noise_variance.mean())


if __name__ == "__main__":
    for part in sys.argv[1:] or ["first", "warm", "gaps"]:
        {"first": first, "warm": warm, "gaps": gaps}[part]()
