"""The classical estimators and the scikit-learn classes, beside scikit-learn's own.

python -m benchmarks.estimators
"""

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
    spiked, pca, shrunk = SpikedPCA().fit(X), PCA(3).fit(X), ShrunkCovariance().fit(X)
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
        "ShrunkCovariance.transform, 10 rows": (lambda: shrunk.transform(X[:10]), lambda: None),
    }


if __name__ == "__main__":
    print_header("n x p", "Call", "ms", "scikit-learn")
    for shape in (100, 10), (1500, 400), (20_000, 50):
        for name, calls in pairs(*shape).items():
            times = race(dict(enumerate(calls)), 0.2, 2).values()
            print_row("{} x {}".format(*shape), name, *(1e3 * time for time in times))
