"""sparse_pca beside scikit-learn and PCA.

python -m benchmarks.sparse_pca [accuracy] [speed] [DECAY.png]
"""

import sys

import numpy as np
from sklearn.decomposition import SparsePCA

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

rng = np.random.default_rng(0)
P = 1000
SPARSE = np.r_[np.full(10, 0.1**0.5), np.zeros(P - 10)]


def stack(truth, n, spike, draws):
    X = rng.standard_normal((draws, n, len(truth)))
    return X + rng.standard_normal((draws, n, 1)) * ((spike - 1) ** 0.5 * truth)


def overlap(components, truth):
    return np.mean((components[:, 0] @ truth) ** 2)


def pca(X):
    return rj.fit_spikes(X, rank=1, noise="white").components


def accuracy():
    X = stack(SPARSE, 100, 6, 40)
    print_header("n = 100, p = 1000, 10 non-zeros, spike 6", "Squared cosine")
    print_row("sparse_pca", overlap(rj.sparse_pca(X).components, SPARSE))
    print_row("PCA", overlap(pca(X), SPARSE))
    for alpha in (2, 3, 4):
        found = np.array([SparsePCA(1, alpha=alpha).fit(table).components_ for table in X])
        print_row(f"scikit-learn, alpha {alpha}", overlap(found, SPARSE))
    print_header("Component", "Spike", "sparse_pca", "PCA")
    for name, truth in {
        "dense, Gaussian": rng.standard_normal(P),
        "dense, equal": np.ones(P),
        "half its energy in one entry": np.r_[P**0.5, np.ones(P - 1)],
        "300 non-zeros": 1.0 * (np.arange(P) < 300),
        "entries 1 / j": 1 / np.arange(1, P + 1),
    }.items():
        truth = truth / np.linalg.norm(truth)
        for spike in (6, 30):
            X = stack(truth, 100, spike, 20)
            found = rj.sparse_pca(X, rank=1).components, pca(X)
            print_row(name, spike, *(overlap(components, truth) for components in found))
    print_header("Pure noise", "Share with a component")
    for shape in [(200, 50, 300), (2000, 100, 10)]:
        print_row(shape[1:], np.mean(rj.sparse_pca(rng.standard_normal(shape)).rank > 0))


def speed():
    X = stack(SPARSE, 100, 6, 4)
    calls = {
        "sparse_pca": lambda: [rj.sparse_pca(table) for table in X],
        "sparse_pca, rank=1": lambda: [rj.sparse_pca(table, 1) for table in X],
        "scikit-learn, alpha 3": lambda: [SparsePCA(1, alpha=3).fit(table) for table in X],
        "scikit-learn, default alpha": lambda: [SparsePCA(1).fit(table) for table in X],
    }
    print_header("100 x 1000", "ms")
    for name, time in race(calls, 0, 2).items():
        print_row(name, 1e3 * time / len(X))


def decay(path):
    from matplotlib.figure import Figure

    sizes, errors = np.array([50, 100, 200, 400, 800]), []
    for n in sizes:
        X = stack(SPARSE, n, 6, 10)
        errors.append([1 - overlap(c, SPARSE) for c in (rj.sparse_pca(X, 1).components, pca(X))])
    ax = Figure(figsize=(5.5, 3.8), layout="constrained").subplots()
    ax.loglog(sizes, errors, "o-", label=["sparse_pca", "PCA"])
    # Cai, Ma and Wu (2013), up to a constant: s log(e p / s) (1 + h) / (n h^2), h = spike - 1.
    ax.loglog(sizes, 10 * np.log(np.e * P / 10) * 6 / 25 / sizes, "k--", label="minimax rate")
    ax.set(xlabel="n", ylabel="squared sine", title="p = 1000, 10 non-zeros, spike 6")
    ax.set_xticks(sizes, map(str, sizes))
    ax.set_xticks([], minor=True)
    ax.legend()
    ax.figure.savefig(path, dpi=110)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        decay(part) if part.endswith(".png") else {"accuracy": accuracy, "speed": speed}[part]()
