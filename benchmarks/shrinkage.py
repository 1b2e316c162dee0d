"""shrink_covariance beside Ledoit-Wolf and non-linear-shrinkage.

python -m benchmarks.shrinkage [accuracy] [speed] [PRICES.csv or RETURNS.csv ...]
"""

import functools
import importlib.util
import sys
import warnings

import numpy as np
from sklearn.covariance import ledoit_wolf

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

rng = np.random.default_rng(0)
ESTIMATORS = {"rmtjax": rj.shrink_covariance, "Ledoit-Wolf": lambda X: ledoit_wolf(X)[0]}


def populations(p):
    """The first is Ledoit and Wolf's (2020) standard case."""
    i = np.arange(p)
    return {
        "1, 3, 10": np.select([i < 0.2 * p, i < 0.6 * p], [1.0, 3], 10),
        "identity": np.ones(p),
        "uniform 1 to 10": np.linspace(1, 10, p),
        "Toeplitz 0.7": np.linalg.eigvalsh(0.7 ** abs(i[:, None] - i)),
        "three spikes": np.r_[3, 8, 40, np.ones(p - 3)],
    }


def gains(estimators, n, variances, draws, tail_dof=None):
    """Each one's fall in squared error from the sample covariance's, in percent of the oracle's."""
    errors = np.zeros(len(estimators) + 2)
    # Along the columns' own axes the sample variances would give the answer away.
    axes = np.linalg.qr(np.random.default_rng(1).standard_normal((len(variances),) * 2))[0]

    def turned(estimator):
        if isinstance(estimator, functools.partial):  # the limit, which is told the axes
            return estimator
        return lambda X: axes.T @ estimator(X @ axes.T) @ axes

    for _ in range(draws):
        X = rng.standard_normal((n, len(variances))) * variances**0.5
        if tail_dof:
            X *= np.sqrt((tail_dof - 2) / rng.chisquare(tail_dof, (n, 1)))
        S = np.cov(X.T)
        U = np.linalg.eigh(S)[1]
        estimates = [S, U * (variances @ U**2) @ U.T, *(_tried(turned(f), X) for f in estimators)]
        errors += [((estimate - np.diag(variances)) ** 2).sum() for estimate in estimates]
    return 100 * (errors[0] - errors[2:]) / (errors[0] - errors[1])


def _tried(estimator, X):
    try:
        return estimator(X)
    except ValueError:  # non-linear-shrinkage calls some matrices singular
        return np.nan


def accuracy():
    from benchmarks.shrinkage_limit import told_the_spectrum

    print_header("n x p", "Population", *ESTIMATORS, "Limit of any rule")
    for n, p in [(2000, 200), (400, 200), (200, 200), (100, 200), (60, 20)]:
        for name, variances in populations(p).items():
            limit = functools.partial(told_the_spectrum, variances=variances)
            found = gains([*ESTIMATORS.values(), limit], n, variances, 6000 // p)
            print_row(f"{n} x {p}", name, *(f"{gain:.1f}" for gain in found))
    found = gains(ESTIMATORS.values(), 400, populations(200)["1, 3, 10"], 20, tail_dof=5)
    print_row("400 x 200", "1, 3, 10; Student rows", *(f"{gain:.1f}" for gain in found))


def speed():
    peer = ESTIMATORS["non-linear-shrinkage"]
    print_header("Shape", "ms", "non-linear-shrinkage", "Ratio")
    singles = [(60, 20), (150, 50), (400, 200), (100, 1000), (20_000, 50)]
    for shape in [*singles, (2000, 60, 20), (5000, 30, 8)]:
        axes = np.linalg.qr(rng.standard_normal((shape[-1],) * 2))[0]
        X = rng.standard_normal(shape) * populations(shape[-1])["1, 3, 10"] ** 0.5 @ axes
        calls = [
            lambda X=X: rj.shrink_covariance(X),
            lambda X=X: [peer(table) for table in X.reshape(-1, *X.shape[-2:])],
        ]
        ours, theirs = (1e3 * t for t in race(dict(enumerate(calls)), 0.3, 2).values())
        print_row(" x ".join(map(str, shape)), ours, theirs, f"{theirs / ours:.1f}x")


def portfolio(path, window=60, held_for=20):
    """Out-of-sample variance of the minimum-variance portfolio, over the sample covariance's."""
    import pandas

    table = pandas.read_csv(path, index_col=0).select_dtypes(float).dropna()
    # In Kenneth French's file, the factors and the risk-free rate are not assets.
    table = table.drop(columns=["MktRF", "SMB", "HML", "Mom", "RF"], errors="ignore").to_numpy()
    returns = table[1:] / table[:-1] - 1 if (table > 0).all() else table
    variances = {}
    rules = {**ESTIMATORS, "precision loss": lambda X: rj.shrink_covariance(X, "precision")}
    for name, estimator in {"sample": rj.covariance, **rules}.items():
        earned = []
        for end in range(window, len(returns), held_for):
            if not returns[end - window : end].any(0).all():
                continue  # an asset did not trade, so the peers' matrices are singular
            weights = np.linalg.solve(
                estimator(returns[end - window : end]), np.ones(table.shape[1])
            )
            earned.extend(returns[end : end + held_for] @ weights / weights.sum())
        variances[name] = np.var(earned)
    print_header(path.split("/")[-1], *rules)
    print_row("variance", *(variances[name] / variances["sample"] for name in rules))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if importlib.util.find_spec("nonlinshrink"):
        ESTIMATORS["non-linear-shrinkage"] = importlib.import_module("nonlinshrink").shrink_cov
    else:
        print("non-linear-shrinkage is not installed: skipped")
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        if part == "accuracy":
            accuracy()
        elif part != "speed":
            portfolio(part)
        elif "non-linear-shrinkage" in ESTIMATORS:
            speed()
