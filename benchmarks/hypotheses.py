"""The tests' levels and speed beside statsmodels: `python -m benchmarks.hypotheses`."""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

try:
    from statsmodels.multivariate.cancorr import CanCorr
    from statsmodels.multivariate.manova import MANOVA
except ImportError:
    CanCorr = MANOVA = None
    print("Skipped: statsmodels is not installed.")

DRAWS, PEER_DRAWS = 10_000, 200
# Rows, responses and groups (or columns of X): small, moderate, and p near n.
SIZES = [(12, 2, 3), (60, 5, 6), (41, 30, 6)]


def peer_regression(Y, X):
    design = np.column_stack([np.ones(len(X)), X])
    table = MANOVA(Y, design).mv_test([("all", np.eye(design.shape[1])[1:])])["all"]["stat"]
    return table.loc["Roy's greatest root", "Pr > F"]


def peer_manova(Y, groups):
    return peer_regression(Y, np.eye(groups.max() + 1)[groups][:, 1:])


def peer_cca(Y, X):
    return CanCorr(Y, X).corr_test().stats_mv.loc["Roy's greatest root", "Pr > F"]


def levels():
    rng = np.random.default_rng(0)
    print_header("Test", "n, p, q", "rmtjax, %", "statsmodels' Roy, %")
    for n, p, q in SIZES:
        Y, other = rng.standard_normal((2, DRAWS, n, p))
        X, groups = rng.standard_normal((DRAWS, n, q)), np.arange(n) % q
        tests = {
            "manova": (rj.manova(Y, groups), peer_manova, [groups] * PEER_DRAWS),
            "regression_test": (rj.regression_test(Y, X), peer_regression, X),
            "cca": (rj.cca(X, Y), peer_cca, X),
            "equal_covariance_test": (rj.equal_covariance_test(Y, other), None, None),
            "sphericity_test": (rj.sphericity_test(Y), None, None),
        }
        for name, (result, peer, second) in tests.items():
            theirs = ""
            if peer and MANOVA:
                theirs = 100 * np.mean([peer(Y[i], second[i]) < 0.05 for i in range(PEER_DRAWS)])
            print_row(name, f"{n}, {p}, {q}", 100 * np.mean(result.pvalue < 0.05), theirs)


def tails(draws=2000):
    """The tests of covariances: percent rejected by default, and by the Gaussian law."""
    rng = np.random.default_rng(0)
    kinds = {
        "Gaussian": rng.standard_normal,
        "Student, 5": lambda shape: rng.standard_t(5, shape),
        "Student rows, 5": lambda s: rng.standard_normal(s) / rng.chisquare(5, (*s[:2], 1)) ** 0.5,
        "exponential": lambda shape: rng.exponential(size=shape),
        "lognormal": lambda shape: rng.lognormal(size=shape),
    }
    print_header("Test", "n x p", *kinds)
    for name, shapes in {
        "equal_covariance_test": [(100, 10), (30, 5), (30, 1)],
        "sphericity_test": [(100, 10), (30, 100), (30, 5), (10, 4)],
    }.items():
        test, samples = getattr(rj, name), 1 + (name == "equal_covariance_test")
        options = {"permutations": 100} if samples == 2 else {}
        for shape in shapes:
            cells = []
            for draw in kinds.values():
                data = [draw((draws, *shape)) for _ in range(samples)]
                results = (test(*data, method=method, **options) for method in ("auto", "exact"))
                cells.append(
                    "{:.1f} ({:.0f})".format(*(100 * np.mean(r.pvalue < 0.05) for r in results))
                )
            print_row(f"`{name}`", "{} x {}".format(*shape), *cells)


def speed(members=1000, looped=50):
    Y, groups = np.random.default_rng(0).standard_normal((members, 60, 5)), np.arange(60) % 6
    jitted, single = jax.jit(lambda Y: rj.manova(Y, groups).pvalue), jnp.asarray(Y)
    calls = {
        "NumPy, the stack": lambda: rj.manova(Y, groups).pvalue,
        "jit, float32, the stack": lambda: jitted(single),
        "NumPy, in a loop": lambda: [rj.manova(y, groups).pvalue for y in Y[:looped]],
    }
    if MANOVA:
        calls["statsmodels, in a loop"] = lambda: [peer_manova(y, groups) for y in Y[:looped]]
    best = {
        name: t * (members / looped if "loop" in name else 1) for name, t in race(calls).items()
    }
    print_header(f"{members} MANOVAs of 60 x 5, 6 groups", "ms", "Ratio")
    for name, seconds in best.items():
        print_row(name, 1e3 * seconds, best.get("statsmodels, in a loop", np.nan) / seconds)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "levels", "tails"]:
        {"speed": speed, "levels": levels, "tails": tails}[part]()
