"""True components whose order makes neighbours alike, so that they could pass for serial noise.

Each gives the signal's left and right vectors.
"""

import numpy as np

from benchmarks.noises import gaussian, scales


def _random(rng, length, count):
    return rng.standard_normal((length, count))


def _runs(length, size, count):
    return 1.0 * (np.arange(length)[:, None] // size == np.arange(count))


def sorted_groups(count):
    def vectors(rng, n, p):
        groups = _runs(n, n // count, count - 1)
        return groups - groups.mean(0), _random(rng, p, count - 1)

    return vectors


def waves(rng, n, p):
    t = np.linspace(-3 * np.pi, 3 * np.pi, n)
    shapes = np.c_[np.sin(t), np.cos(t), t]
    return shapes - shapes.mean(0), _random(rng, p, 3)


def items(size, count):
    return lambda rng, n, p: (_random(rng, n, count), _runs(p, size, count))


# Name: rows, columns, vectors.
STRUCTURES = {
    "3 sorted groups": (200, 60, sorted_groups(3)),
    "10 sorted groups": (200, 60, sorted_groups(10)),
    "8 conditions in triplicate": (24, 600, sorted_groups(8)),
    "12 conditions in duplicate": (24, 600, sorted_groups(12)),
    "two waves and a trend": (200, 60, waves),
    "one factor on all columns alike": (150, 30, items(30, 1)),
    "12 scales of 5 items": (200, 60, items(5, 12)),
    "3 factors of 3 neighbouring columns": (200, 60, items(3, 3)),
    "3 factors of 2 neighbouring columns": (200, 60, items(2, 3)),
}


def draw(name, rng, count, strength, spread):
    """A stack and its rank. `spread` is that of the logs of the columns' scales."""
    n, p, vectors = STRUCTURES[name]
    tables = []
    for _ in range(count):
        left, right = (np.linalg.qr(side)[0] for side in vectors(rng, n, p))
        signal = strength * (n * p) ** 0.25 * left @ right.T
        tables.append(gaussian(rng, signal) * scales(rng, p, spread=spread))
    return np.array(tables), left.shape[1]
