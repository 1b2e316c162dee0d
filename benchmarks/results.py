"""What follows a fit, beside its nearest peer: python -m benchmarks.results"""

import io
import pickle
import tempfile
from pathlib import Path

import numpy as np
from statsmodels.multivariate.factor_rotation import rotate_factors

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race
from rmtjax.report import save_report


def compare(n, p, rank, folder):
    rng = np.random.default_rng(0)
    pattern = (np.arange(p) % rank == np.arange(rank)[:, None]) + rng.normal(0, 0.1, (rank, p))
    X = rng.standard_normal((n, rank)) @ pattern + rng.standard_normal((n, p))
    fit = rj.fit_spikes(X, rank=rank)
    rows = fit.loadings() / np.linalg.norm(fit.loadings(), axis=1, keepdims=True)
    halves = np.stack([X[np.sort(rng.permutation(n)[: n // 2])] for _ in range(40)])

    def stored():
        fit.save(folder / "fit.npz")
        return rj.load(folder / "fit.npz")

    def pickled():
        pickle.dump(fit, file := io.BytesIO())
        return pickle.loads(file.getvalue())

    jobs = [
        (
            "varimax",
            lambda: fit.rotate("varimax"),
            "statsmodels",
            lambda: rotate_factors(rows, "varimax"),
        ),
        (
            "oblimin",
            lambda: fit.rotate("oblimin"),
            "statsmodels",
            lambda: rotate_factors(rows, "quartimin"),
        ),
        (
            "stability",
            lambda: rj.stability(X),
            "a stacked fit of 40 halves",
            lambda: rj.fit_spikes(halves),
        ),
        ("save and load", stored, "pickle, in memory", pickled),
        (
            "report",
            lambda: save_report(fit, folder / "report"),
            "the fit",
            lambda: rj.fit_spikes(X),
        ),
    ]
    for name, ours, peer, theirs in jobs:
        mine, other = race({name: ours, peer: theirs}, least_rounds=2).values()
        print_row(f"{n:,} x {p:,}, rank {rank}", name, mine * 1e3, peer, other * 1e3, other / mine)


if __name__ == "__main__":
    print_header("Table", "Job", "rmtjax, ms", "Beside", "Its time, ms", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for shape in (2800, 25, 5), (200, 2000, 10):
            compare(*shape, Path(folder))
