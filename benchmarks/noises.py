"""Kinds of noise that real data have, with spikes of known strength put in before colouring."""

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.signal import lfilter


def signal(rng, n, p, strengths):
    """Strength 1 is the singular value at which a spike leaves the bulk of unit noise."""
    left, right = (np.linalg.qr(rng.standard_normal((d, len(strengths))))[0] for d in (n, p))
    return left * strengths @ right.T * (n * p) ** 0.25


def gaussian(rng, S):
    return S + rng.standard_normal(S.shape)


def scales(rng, *shape, spread=0.5):
    return np.exp(spread * rng.standard_normal(shape))


def autoregressive(X, a):
    X = np.concatenate([X[:1], X[1:] * np.sqrt(1 - a * a)])
    return lfilter([1], [1, -a], X, axis=0)


def loud_block(rng, S):
    return gaussian(rng, S) * np.where(np.arange(S.shape[1]) < max(S.shape[1] // 4, 1), 3, 1)


def counts(rng, S, dispersion=0.0):
    mean = np.geomspace(0.2, 20, S.shape[1])
    rate = np.maximum(mean + S * np.sqrt(mean + dispersion * mean**2), 0)
    if dispersion:
        rate = rate * rng.gamma(1 / dispersion, dispersion, S.shape)
    return rng.poisson(rate)


def genotypes(rng, S, frequency=None):
    f = rng.uniform(0.05, 0.5, S.shape[1]) if frequency is None else frequency
    return rng.binomial(2, np.clip(f + S * np.sqrt(f * (1 - f) / 2), 0, 1))


def ratings(rng, S):
    p = S.shape[1]
    return np.round(gaussian(rng, S) * rng.uniform(0.8, 1.4, p) + rng.uniform(2, 4, p)).clip(1, 5)


def outliers(rng, S, count=5):
    X = gaussian(rng, S)
    X.flat[rng.choice(X.size, count)] = rng.choice([-1, 1], count) * np.geomspace(10, 1e4, count)
    return X


def wild_row(rng, S):
    return gaussian(rng, S) * np.where(np.arange(len(S)) == 3, 30, 1)[:, None]


def linked(rng, S, redrawn):
    """Ten neighbouring markers for each column of S; a share of each one's calls is its own."""
    X = np.repeat(genotypes(rng, S, 0.3), 10, axis=1)
    return np.where(rng.random(X.shape) < redrawn, rng.binomial(2, 0.3, X.shape), X)


def linkage_chain(rng, S):
    """Each marker copies the last for a share of the people, which varies along the genome."""
    X = genotypes(rng, S, 0.3)
    for j, share in enumerate(rng.uniform(0, 0.95, S.shape[1] - 1), 1):
        X[:, j] = np.where(rng.random(len(X)) < share, X[:, j - 1], X[:, j])
    return X


def missing(rng, X, uneven=False):
    n, p = X.shape
    chance = 0.8 * rng.random((n, 1)) * rng.random(p) if uneven else 0.2
    return np.where(rng.random(X.shape) < chance, np.nan, X)


def missing_corner(rng, S):
    X = gaussian(rng, S)
    X[: len(X) * 2 // 5, : S.shape[1] // 2] = np.nan
    return X


def batches_removed(rng, S):
    X = gaussian(rng, S)
    batch = rng.permutation(len(X)) % max(len(X) // 10, 2)
    return X - np.array([X[batch == b].mean(0) for b in range(batch.max() + 1)])[batch]


def stationary(b, a=(1,)):
    """The filter b(z) / a(z) down each column, begun long before the first row."""

    def make(rng, S):
        X = np.concatenate([rng.standard_normal((100, S.shape[1])), gaussian(rng, S)])
        return lfilter(b, a, X, axis=0)[100:]

    return make


def along_columns(make):
    return lambda rng, S: make(rng, S.T).T


def smoothed(rng, S):
    return gaussian_filter1d(gaussian(rng, S), 1, axis=0)


def wrapped_seasons(rng, S):
    X = gaussian(rng, S)
    return X + 0.7 * np.roll(X, 4, 0)


def variance_blocks(rng, S):
    n, p = S.shape
    return gaussian(rng, S) * (1 + ((np.arange(n) < n / 3)[:, None] == (np.arange(p) < p / 3)))


def own_autoregression(rng, S):
    X = gaussian(rng, S)
    return np.stack([autoregressive(column, rng.uniform(0, 0.8)) for column in X.T], 1)


def log_counts(rng, S):
    depth = scales(rng, len(S), 1, spread=0.3)
    rate = np.geomspace(3, 50, S.shape[1])
    return np.log1p(rng.poisson(depth * np.maximum(rate + S * rate**0.5, 0)) / depth)


KINDS = {
    "white": gaussian,
    "unequal columns": lambda rng, S: gaussian(rng, S) * scales(rng, S.shape[1]),
    "slightly unequal columns": lambda rng, S: (
        gaussian(rng, S) * scales(rng, S.shape[1], spread=0.15)
    ),
    "unequal rows": lambda rng, S: gaussian(rng, S) * scales(rng, len(S), 1),
    "unequal rows and columns": lambda rng, S: (
        gaussian(rng, S) * scales(rng, S.shape[1]) * scales(rng, len(S), 1)
    ),
    "mixed units": lambda rng, S: gaussian(rng, S) * 10 ** rng.uniform(-3, 3, S.shape[1]),
    "a block of loud columns": loud_block,
    "Poisson counts": counts,
    "over-dispersed counts": lambda rng, S: counts(rng, S, 0.5),
    "genotypes": genotypes,
    "ratings": ratings,
    "Student entries, 3 dof": lambda rng, S: S + rng.standard_t(3, S.shape) / 3**0.5,
    "Student entries, 5 dof": lambda rng, S: S + rng.standard_t(5, S.shape) * 0.6**0.5,
    "Student rows, 4 dof": lambda rng, S: gaussian(rng, S) / rng.chisquare(4, (len(S), 1)) ** 0.5,
    "five gross outliers": outliers,
    "one wild row": wild_row,
    "autoregressive rows, 0.3": lambda rng, S: autoregressive(gaussian(rng, S), 0.3),
    "autoregressive rows, 0.8": lambda rng, S: autoregressive(gaussian(rng, S), 0.8),
    "autoregressive columns, 0.5": lambda rng, S: autoregressive(gaussian(rng, S).T, 0.5).T,
    "repeated markers": lambda rng, S: linked(rng, S, 0),
    "linked markers": lambda rng, S: linked(rng, S, 0.1),
    "a chain of linked markers": linkage_chain,
    "20% missing": lambda rng, S: missing(rng, gaussian(rng, S)),
    "20% missing, unevenly": lambda rng, S: missing(rng, gaussian(rng, S), uneven=True),
    "20% missing, in a corner": missing_corner,
    "20% missing, unequal columns": lambda rng, S: missing(
        rng, gaussian(rng, S) * scales(rng, S.shape[1])
    ),
    "5% missing, autoregressive rows": lambda rng, S: np.where(
        rng.random(S.shape) < 0.05, np.nan, autoregressive(gaussian(rng, S), 0.6)
    ),
}
# The chain's copying wipes out most of any spike that is put in.
COUNTED = [kind for kind in KINDS if kind != "a chain of linked markers"]
LONGER_MEMORY = {
    "second-order rows": stationary([1], [1, -1, 0.5]),
    "moving average of three rows": stationary([1, 1, 1]),
    "smoothed rows": smoothed,
    "seasons of 12 rows": stationary([1], [1, *[0] * 11, -0.5]),
    "slow drift under white noise": stationary([1, -0.6], [1, -0.9]),
    "moving average of three columns": along_columns(stationary([1, 1, 1])),
    "smoothed columns": along_columns(smoothed),
}
# The model has no term for these.
UNMODELLED = {
    "means of shuffled batches removed": batches_removed,
    "seasons that wrap around": wrapped_seasons,
    "an autoregression for each column": own_autoregression,
    "blocks of variance": variance_blocks,
    "lognormal entries": lambda rng, S: S + scales(rng, *S.shape, spread=1) / 2.16,
    "rare events": lambda rng, S: rng.random(S.shape) < 0.05 + 0.22 * S,
}
# These played no part in choosing the model's constants.
UNTUNED = {
    "uniform entries": lambda rng, S: S + rng.uniform(-(3**0.5), 3**0.5, S.shape),
    "censored below": lambda rng, S: np.maximum(gaussian(rng, S), rng.uniform(-1, 0.5, S.shape[1])),
    "counts with dropouts": lambda rng, S: counts(rng, S) * (rng.random(S.shape) < 0.7),
    "logs of counts with uneven depth": log_counts,
    "volatility that drifts in each column": lambda rng, S: (
        gaussian(rng, S) * np.exp(0.4 * autoregressive(rng.standard_normal(S.shape), 0.95))
    ),
    "smoothed along both sides": lambda rng, S: gaussian_filter(gaussian(rng, S), 0.6),
    "autoregressive rows with Student entries": lambda rng, S: autoregressive(
        S + rng.standard_t(5, S.shape) * 0.6**0.5, 0.6
    ),
    "second-order rows with 10% missing": lambda rng, S: np.where(
        rng.random(S.shape) < 0.1, np.nan, stationary([1], [1, -0.5, -0.2])(rng, S)
    ),
}
EVERY_KIND = KINDS | LONGER_MEMORY | UNMODELLED | UNTUNED


def draw(kind, rng, count, n, p, strengths=()):
    """A stack of `count` data sets. Marker kinds have ten columns for each of the p."""
    make = EVERY_KIND[kind]
    return np.array([make(rng, signal(rng, n, p, strengths)) for _ in range(count)], float)
