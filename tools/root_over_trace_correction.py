"""Regenerate rmtjax/laws/root_over_trace.json: `python tools/root_over_trace_correction.py`.

Given that the largest eigenvalue has the share u, the others are (1 - u) y, with y the shares
of a Wishart matrix one size smaller each way. So the density of u is proportional to

    u^(beta (N - m + 1) / 2 - 1) (1 - u)^(beta (m - 1) (N - 1) / 2 - 1) E prod (u - (1 - u) y)+^beta

and a few thousand draws of y give its quantiles far into the tail. The correction is the least
squares fit that carries them onto Tracy-Widom's.
"""

import itertools
import json
from pathlib import Path

import numpy as np
from scipy import integrate, special

from rmtjax import TracyWidom
from rmtjax._core.devices import boundary
from rmtjax.laws.root_over_trace import correction_terms, rate_variable

TARGET = Path(__file__).parents[1] / "rmtjax" / "laws" / "root_over_trace.json"
SMALLER_SIDES = (2, 3, 4, 6, 9, 14, 24, 48)
ASPECTS = (1, 1.5, 3, 10, 100, 10_000)
LEVELS = np.array([0.97, 0.9, 0.7, 0.5, 0.2, 0.1, 0.05, 0.01, 1e-3, 1e-4, 1e-6])
WEIGHTS = np.array([0.2, 0.4, 0.6, 1, 1, 2, 3, 3, 1.5, 1, 0.5])


def shares(rng, smaller, larger, beta, draws):
    """Eigenvalues over their sum, from the bidiagonal model of Dumitriu and Edelman (2002)."""
    k = np.arange(smaller)
    factor = np.zeros((draws, smaller, smaller))
    factor[:, k, k] = rng.chisquare(beta * (larger - k), (draws, smaller)) ** 0.5
    factor[:, k[1:], k[:-1]] = rng.chisquare(beta * (smaller - k[1:]), (draws, smaller - 1)) ** 0.5
    eigenvalues = np.linalg.eigvalsh(factor @ factor.mT)
    return eigenvalues / eigenvalues.sum(1, keepdims=True)


def critical_shares(rng, m, n, beta, levels, draws=4000):
    """The shares that white noise exceeds with the probabilities `levels`."""
    reach = np.log1p(2 * np.sqrt(m / n) + m / n) + np.log1p(14 / np.sqrt(n)) + 130 / (m * n)
    logit = -np.log(m - 1) + np.linspace(0, reach, 1200 if m < 9 else 400)
    u, rest = special.expit(logit), special.expit(-logit)
    product = np.ones((draws, len(u)))
    for y in shares(rng, m - 1, n - 1, beta, draws if m > 2 else 1).T:
        product *= np.maximum(1 - y[:, None] * (rest / u), 0)
    logs = beta / 2 * ((n + m - 1) * np.log(u) + (m - 1) * (n - 1) * np.log(rest))
    with np.errstate(divide="ignore"):
        logs += np.log(np.mean(product**beta, 0))
    tail = integrate.cumulative_simpson(np.exp(logs - logs.max())[::-1])
    positive = tail > 1e-200
    return np.interp(np.log(levels), np.log(tail[positive] / tail[-1]), u[-2::-1][positive])


def fit(rng, beta):
    sizes = [(m, m * aspect) for m, aspect in itertools.product(SMALLER_SIDES, ASPECTS)]
    u = np.array([critical_shares(rng, m, n, beta, LEVELS) for m, n in sizes])
    m, n = np.array(sizes, float).T[..., None]
    z = boundary(rate_variable)(u, n, m)
    terms = np.stack(np.broadcast_arrays(*boundary(correction_terms)(u, z, n, m)), -1)
    wanted = TracyWidom(beta).isf(LEVELS) - z
    rows = (terms * WEIGHTS[:, None]).reshape(u.size, -1)
    coefficients = np.linalg.lstsq(rows, (wanted * WEIGHTS).ravel())[0].round(5)
    ratio = TracyWidom(beta).sf(z + terms @ coefficients) / LEVELS
    print(f"beta = {beta}: p-value over the truth, least and most, at {LEVELS}")
    print(ratio.min(0).round(2), ratio.max(0).round(2), sep="\n")
    return coefficients.tolist()


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    TARGET.write_text(json.dumps({beta: fit(rng, beta) for beta in (1, 2)}, indent=1) + "\n")
