"""Overlaps, loading errors, new samples' scores, and the dimensions that the estimators pick.

python -m benchmarks.eigenvectors [khan.npz]
"""

import sys

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA

import rmtjax as rj
from benchmarks.timing import print_header, print_row

rng = np.random.default_rng(0)


def data(draws, n, p, spikes):
    """The truth is the first axes, turned by a reflection so that it is dense."""
    normal = np.eye(p)[0] - p**-0.5
    truth = np.eye(len(spikes), p) - 2 * np.outer(normal[: len(spikes)], normal) / (normal @ normal)
    scores = rng.standard_normal((draws, n, len(spikes))) * (np.array(spikes) - 1) ** 0.5
    return rng.standard_normal((draws, n, p)) + scores @ truth, truth


def overlaps():
    errors = "overlaps less true", "Among the significant", "Significant"
    print_header("n x p", "Spike over threshold", "True", *errors, "Loading error over true")
    for n, p in [(400, 100), (200, 200), (100, 1000), (60, 20), (30, 10), (20, 20), (20, 60)]:
        for ratio in (1.5, 2, 4):
            draws = min(max(5_000_000 // (n * p), 100), 2000)
            X, (truth,) = data(draws, n, p, [ratio * (1 + (p / (n - 1)) ** 0.5)])
            fit = rj.fit_spikes(X, rank=1, noise="white")
            cosines, found = fit.components[:, 0] @ truth, fit.pvalues[:, 0] < 0.01
            aligned = fit.components[:, 0] * np.sign(cosines)[:, None]
            spread = ((fit.loading_errors**2).mean() / aligned.var(0, ddof=1).mean()) ** 0.5
            error = fit.overlaps[:, 0] - cosines**2
            means = (part.mean() for part in (cosines**2, error, error[found], found))
            print_row(f"{n} x {p}", ratio, *(f"{mean:.3f}" for mean in means), spread)


def spreads(train, test):
    """New samples' scores over the training scores, in root mean square."""
    fit = rj.fit_spikes(train, max_rank=5)
    pca = PCA(fit.rank).fit(train)
    pairs = (fit.transform(test), fit.scores), (pca.transform(test), pca.transform(train))
    return [((new**2).mean(0) / (old**2).mean(0)) ** 0.5 for new, old in pairs]


def new_samples():
    print_header("Spike at 100 x 2000", "transform", "scikit-learn")
    for spike in (12, 20, 50):
        ratios = [spreads(X[:100], X[100:]) for X in data(10, 300, 2000, [spike])[0]]
        print_row(spike, *np.mean([[r[0] for r in pair] for pair in ratios], 0))


def dimensions():
    def distances(points):
        return np.array([squareform(pdist(cloud)) for cloud in points])

    def with_errors(exact):
        errors = np.triu(rng.normal(0, 0.05, exact.shape), 1)
        return abs(exact + errors + errors.mT)

    print_header("Estimator", "Right at rank 0", "Right at rank 2")
    groups, shares = np.arange(120) % 6, {}
    for spikes in ([], [12, 8]):
        rank = len(spikes)
        tall, wide = (data(300, n, p, spikes)[0] for n, p in [(120, 20), (40, 150)])
        noise = np.exp(rng.standard_normal(20) / 2)
        factors = rng.standard_normal((300, 120, rank)) @ rng.standard_normal((rank, 20))
        shifted = (
            rng.standard_normal(tall.shape) + 2.5 * np.eye(6, 20)[groups] * (groups < rank)[:, None]
        )
        ranks = {
            "factor_analysis": rj.factor_analysis(
                factors + noise * rng.standard_normal(tall.shape)
            ),
            "mds, noisy points in 20 dimensions": rj.mds(distances(tall[:, :80])),
            "mds, in 150 dimensions": rj.mds(
                distances(data(300, 40, 150, 2 * np.array(spikes))[0])
            ),
            "discriminant_analysis": rj.discriminant_analysis(shifted, groups),
        }
        if rank:
            ranks["mds, noisy distances"] = rj.mds(with_errors(distances(wide[..., :2])))
        for name, fit in ranks.items():
            shares.setdefault(name, {})[rank] = np.mean(fit.rank == rank)
    for name, right in shares.items():
        print_row(name, right.get(0, ""), right[2])


if __name__ == "__main__":
    for path in sys.argv[1:]:
        khan = np.load(path)
        print_header("Khan et al. (2001)", *(f"PC{j}" for j in range(1, 6)))
        for name, ratios in zip(
            ("transform", "scikit-learn"), spreads(khan["xtrain"], khan["xtest"]), strict=True
        ):
            print_row(name, *ratios)
    overlaps()
    new_samples()
    dimensions()
