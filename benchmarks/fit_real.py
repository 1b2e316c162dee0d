"""How still the rank holds on real tables, beside parallel analysis.

python -m benchmarks.fit_real [FOLDER [PART OF A NAME]]

scikit-learn's tables are always used. The folder holds the others; docs/validation.md names them.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

import rmtjax as rj
from benchmarks.fit_noise import parallel_analysis
from benchmarks.timing import print_header, print_row

SUBSETS, SHUFFLES = 10, 20


def bundled_tables():
    names = "breast_cancer", "diabetes", "digits", "iris", "wine"
    tables = {name.replace("_", " "): getattr(datasets, f"load_{name}")().data for name in names}
    return tables | {"linnerud": np.hstack(datasets.load_linnerud(return_X_y=True))}


def other_tables(folder):
    bfi = pd.read_csv(folder / "psychometrics/bfi.csv", index_col=0).to_numpy()
    prices = pd.read_csv(folder / "finance/sp500_dataset.csv.gz", index_col=0).to_numpy()
    returns = np.diff(np.log(prices), axis=0)
    french = pd.read_csv(folder / "finance/french.csv.bz2", index_col=0).drop(columns="RF")
    khan = np.load(folder / "expression/khan.npz")
    genotypes = np.load(folder / "genetics/hapmap3.npz")["genotypes"][::3, ::4]
    scan = np.load(folder / "dmri/small_64D.npz")["data"]
    return {
        "bfi": bfi[:, :25],
        "bfi, with sex, education and age": bfi,
        "bfi, 200 people": bfi[:200, :25],
        "S&P 500 returns": returns,
        "S&P 500 returns, the last year": returns[-250:],
        "French returns": french.to_numpy(),
        "French returns, the last ten years": french.to_numpy()[-120:],
        "khan": khan["xtrain"],
        "khan, test set": khan["xtest"],
        "HapMap, a twelfth": np.where(genotypes < 0, np.nan, genotypes),
        "HGDP allele counts": np.load(folder / "genetics/ehgdp_allele_counts.npz")["counts"],
        "diffusion MRI": scan.reshape(-1, 65),
        "diffusion MRI, one patch": scan[:5, :5, :5].reshape(-1, 65),
        "rootstock": pd.read_csv(folder / "manova/rootstock.csv").to_numpy()[:, 2:],
        "plastic": pd.read_csv(folder / "manova/plastic.csv").iloc[:, 1:4].to_numpy(),
    }


def main(tables):
    print_header(
        "Table", "Shape", "Rank", "90% of the rows", "Less one row", "Shuffled", "Parallel analysis"
    )
    ranges, false = [], []
    for name, X in tables.items():
        rng, X, n = np.random.default_rng(0), np.asarray(X, float), len(X)
        rank = rj.estimate_rank(X)
        most, nearly = (
            [rj.estimate_rank(X[np.sort(rng.permutation(n)[:size])]) for _ in range(SUBSETS)]
            for size in (round(0.9 * n), n - 1)
        )
        false.append([rj.estimate_rank(rng.permuted(X, axis=0)) > 0 for _ in range(SHUFFLES)])
        ranges.append(np.ptp(most) / max(rank, 5))
        spans = (" to ".join(map(str, sorted({min(r), max(r)}))) for r in (most, nearly))
        shape = "{} x {}".format(*X.shape)
        print_row(name, shape, rank, *spans, sum(false[-1]), parallel_analysis(X, rng))
    print(f"\nMean range {np.mean(ranges):.1%}; components in {np.mean(false):.1%} of shuffles.")


if __name__ == "__main__":
    tables = bundled_tables() | (other_tables(Path(sys.argv[1])) if sys.argv[1:] else {})
    main({name: X for name, X in tables.items() if "".join(sys.argv[2:]) in name})
