"""The samplers beside SciPy's bidiagonal model, beta-ensembles and dense NumPy.

python -m benchmarks.simulate [speed] [growth]. Slow peers are timed on fewer draws.
"""

import importlib.util
import os
import resource
import sys
import time

import jax
import numpy as np
from scipy import linalg

from benchmarks.timing import print_header, print_row, race
from rmtjax.simulate import wishart_eigenvalues

rng = np.random.default_rng(0)


def bidiagonal(dof, p, draws, top):
    a2 = rng.chisquare(dof - np.arange(p), (draws, p))
    b2 = rng.chisquare(p - 1 - np.arange(p - 1), (draws, p - 1))
    diagonals, besides = a2 + np.pad(b2, [(0, 0), (1, 0)]), np.sqrt(a2[:, :-1] * b2)
    options = (
        {"select": "i", "select_range": (p - top, p - 1)} if top else {"lapack_driver": "sterf"}
    )
    for diagonal, beside in zip(diagonals, besides, strict=True):
        linalg.eigvalsh_tridiagonal(diagonal, beside, check_finite=False, **options)


def dense(dof, p, draws, spikes):
    for _ in range(draws):
        X = rng.standard_normal((dof, p))
        X[:, : len(spikes)] *= np.sqrt(spikes)
        np.linalg.eigvalsh(X.T @ X)


def peers(dof, p, spikes, top):
    """For each name, the call and its number of draws."""
    if spikes:
        return {"dense NumPy": (lambda: dense(dof, p, 2, spikes), 2)}
    found = {"SciPy bidiagonal": (lambda: bidiagonal(dof, p, 200, top), 200)}
    if not top and importlib.util.find_spec("beta_ensembles"):
        from beta_ensembles import laguerre

        a = (dof - p - 1) / 2
        found["beta-ensembles"] = lambda: laguerre.spectra(1, a, p, n_spectra=200), 200
    elif not top:
        print("beta-ensembles is not installed: skipped", file=sys.stderr)
    return found


def compare(dof, p, draws, spikes, top):
    def ours(key):
        return wishart_eigenvalues(key, dof, p, draws, spikes, top)

    key, jitted = jax.random.key(0), jax.jit(ours)
    calls = {"seed": (lambda: ours(0), draws), "jit": (lambda: jitted(key), draws)}
    calls |= peers(dof, p, spikes, top)
    times = race({name: call for name, (call, _) in calls.items()}, seconds=0.3, least_rounds=2)
    each = {name: 1e6 * times[name] / count for name, (_, count) in calls.items()}
    seed, jit = each.pop("seed"), each.pop("jit")
    peer = min(each, key=each.get)
    work = f"{draws:,} x top {top or 'all'}, {dof} x {p}, {len(spikes)} spikes"
    print_row(work, seed, jit, peer, round(each[peer]), f"{each[peer] / seed:.1f}x")


def speed():
    print_header("Work", "µs a draw", "under jit", "Best peer", "its µs a draw", "Ratio")
    compare(400, 200, 10_000, (), 1)
    compare(2000, 1000, 10_000, (), 1)
    compare(400, 200, 10_000, (), None)
    compare(2000, 1000, 1000, (5, 3, 2), 5)
    compare(4000, 2000, 32, (5, 3), None)
    compare(20, 10, 100_000, (), None)


def growth():
    print_header("p", "ms for 1,000 top eigenvalues", "over p^(1/3)", "first call, s", "peak MB")
    for p in (10**3, 10**4, 10**5, 10**6, 10**7):
        start = time.perf_counter()
        wishart_eigenvalues(0, 2 * p, p, 1000, top=1)
        first = time.perf_counter() - start
        (ms,) = race({p: lambda p=p: wishart_eigenvalues(0, 2 * p, p, 1000, top=1)}, 0.1).values()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        print_row(f"{p:,}", 1e3 * ms, 1e3 * ms / p ** (1 / 3), first, peak)


if __name__ == "__main__":
    os.environ["TQDM_DISABLE"] = "1"  # beta-ensembles draws a bar
    jax.config.update("jax_enable_x64", True)
    for part in (growth, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
