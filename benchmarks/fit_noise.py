"""False components and exact counts in noise that is not white, beside other rules.

python -m benchmarks.fit_noise [false | peers | counts | ordered] [DRAWS]
"""

import sys

import numpy as np

import rmtjax as rj
from benchmarks import structures
from benchmarks.noises import COUNTED, EVERY_KIND, KINDS, LONGER_MEMORY, draw, signal
from benchmarks.timing import print_header, print_row

SHAPES = [(20, 20), (200, 50), (50, 200), (400, 100)]
STRENGTHS = (3, 2.25, 1.75)
TEN_COLUMNS_EACH = ("repeated markers", "linked markers")
# A mean that cannot be negative, or a scale that depends on the entry, turns one very strong spike
# into several true components.
DISCRETE = ("counts", "genotypes", "ratings", "markers")


def pure_noise(kind, rng, draws, n, p):
    columns = -(-p // 10) if kind in TEN_COLUMNS_EACH else p
    return draw(kind, rng, draws, n, columns)[..., :p]


def filled(X):
    """Other rules take no NaN, so they get the column means."""
    X = X - np.nanmean(X, -2, keepdims=True)
    return np.nan_to_num(X)


def gavish_donoho(X):
    values, (n, p) = np.linalg.svd(X, compute_uv=False), sorted(X.shape)
    ratio = n / p
    factor = 0.56 * ratio**3 - 0.95 * ratio**2 + 1.82 * ratio + 1.43
    return np.sum(values > factor * np.median(values))


def parallel_analysis(X, rng):
    """Horn's: the correlation eigenvalues that are above those of 19 shuffles, a 5% test."""
    X = filled(X)
    X = X[:, X.std(0) > 0]
    X = X / X.std(0)
    values, *shuffled = (
        rj.spectrum(rng.permuted(X, axis=0) if turn else X).eigenvalues for turn in range(20)
    )
    return int(np.cumprod(values > np.max(shuffled, 0)).sum())


def false_components(draws):
    print_header("Noise", *(f"{n} x {p}" for n, p in SHAPES))
    for seed, kind in enumerate(EVERY_KIND):
        rng = np.random.default_rng(seed)
        stacks = (
            pure_noise(kind, rng, min(2 * draws, draws * 10_000 // (n * p)), n, p)
            for n, p in SHAPES
        )
        print_row(kind, *(f"{np.mean(rj.estimate_rank(X) != 0):.1%}" for X in stacks))


def peers(draws):
    rules = {
        "rmtjax": lambda X, rng: rj.estimate_rank(X),
        "plain Tracy-Widom": lambda X, rng: rj.estimate_rank(filled(X), noise="white"),
        "Gavish-Donoho": lambda X, rng: [gavish_donoho(table) for table in filled(X)],
        "parallel analysis": lambda X, rng: [parallel_analysis(table, rng) for table in X],
    }
    try:
        from sklearn.decomposition import PCA

        # It cannot answer 0, so only its components past the first are held against it.
        rules['PCA("mle"), over 1'] = lambda X, rng: [
            PCA("mle").fit(table).n_components_ - 1 for table in filled(X)
        ]
    except ImportError:
        print("Skipped: scikit-learn")
    print_header("Noise, 150 x 30", *rules)
    for seed, kind in enumerate(KINDS):
        rng = np.random.default_rng(seed)
        X = pure_noise(kind, rng, draws, 150, 30)
        print_row(
            kind, *(f"{np.mean(np.not_equal(rule(X, rng), 0)):.0%}" for rule in rules.values())
        )


def surviving_power(kind, rng, n, p):
    """Rounding, redrawing and a floor at zero weaken a spike: regress the data on what went in."""
    if not any(word in kind for word in DISCRETE):
        return 1.0
    S = np.concatenate([signal(rng, n, p, STRENGTHS) for _ in range(50)])
    X = KINDS[kind](rng, S)[:, :: 10 if kind in TEN_COLUMNS_EACH else 1]
    squared = (np.mean((X - X.mean(0)) * S, 0) / X.std(0) / S.std(0)) ** 2
    return np.mean(np.sqrt(squared / (1 - squared))) ** 2 / S.var()


def exact_counts(draws, n=200, p=60):
    print_header("Noise", "3 of 3 found", "4 of 4, with one of 15", "95% intervals cover")
    for seed, kind in enumerate([*COUNTED, *LONGER_MEMORY]):
        rng = np.random.default_rng(seed)
        fit = rj.fit_spikes(draw(kind, rng, draws, n, p, STRENGTHS), max_rank=5)
        # The signal's singular values are fixed, so intervals for drawn ones cover a little more.
        power = np.square(STRENGTHS) * (n * p) ** 0.5 / (n - 1) * surviving_power(kind, rng, n, p)
        # Clipping lowers the variance of heavy tails; the spike is in the data's own units.
        truth = (1 + power) * (1 if "Student entries" in kind else fit.noise_variance[:, None])
        low, high = (end[:, :3] for end in fit.confidence_interval())
        covered = ((low < truth) & (truth < high))[fit.rank == 3]
        strong = ""
        if not any(word in kind for word in DISCRETE):
            ranks = rj.estimate_rank(draw(kind, rng, draws, n, p, (15, *STRENGTHS)))
            strong = f"{np.mean(ranks == 4):.0%}"
        share = f"{covered.mean():.0%}" if covered.size else ""
        print_row(kind, f"{np.mean(fit.rank == 3):.0%}", strong, share)


def ordered_components(draws):
    cases = [(strength, spread) for spread in (0, 0.5) for strength in (2, 5)]
    print_header("Components", "Shape", "White, 2", "White, 5", "Unequal, 2", "Unequal, 5")
    for seed, (name, (n, p, _)) in enumerate(structures.STRUCTURES.items()):
        rng = np.random.default_rng(seed)
        stacks = (structures.draw(name, rng, draws, *case) for case in cases)
        shares = (np.mean(rj.estimate_rank(X) == rank) for X, rank in stacks)
        print_row(name, f"{n} x {p}", *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    tables = {
        "false": false_components,
        "peers": peers,
        "counts": exact_counts,
        "ordered": ordered_components,
    }
    for name in sys.argv[1:2] or tables:
        tables[name](int(sys.argv[2]) if sys.argv[2:] else 200)
