"""Speed of the laws beside their peers, and Tracy-Widom's error: `python -m benchmarks.laws`."""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race


def against_peers():
    s, law = np.random.default_rng(0).normal(-1.2, 1.3, 10**6), rj.TracyWidom()
    print_header("Job", "Peer", "Peer, ms", "rmtjax, ms", "Ratio")
    single, jitted, scale = jnp.asarray(s), jax.jit(law.cdf), np.eye(10) + 1
    wishart = rj.Wishart(20, scale)
    matrices = wishart.sample(0, 5000)
    jobs = {
        "5,000 Wishart log densities, p = 10": (
            "SciPy",
            lambda: stats.wishart(20, scale).logpdf(matrices.T),
            lambda: wishart.logpdf(matrices),
        ),
        "5,000 Wishart draws, p = 10": (
            "SciPy",
            lambda: stats.wishart(20, scale).rvs(5000),
            lambda: wishart.sample(0, 5000),
        ),
    }
    try:
        from TracyWidom import TracyWidom

        peer = TracyWidom(beta=1)
        job = "A million Tracy-Widom cdf values"
        jobs[job] = "TracyWidom", lambda: peer.cdf(s), lambda: law.cdf(s)
        jobs[f"{job}, jit, float32"] = "TracyWidom", lambda: peer.cdf(s), lambda: jitted(single)
    except ImportError:
        print("Skipped: the TracyWidom package is not installed.")
    for job, (name, theirs, ours) in jobs.items():
        best = race({"peer": theirs, "ours": ours})
        print_row(job, name, 1e3 * best["peer"], 1e3 * best["ours"], best["peer"] / best["ours"])


def pair_of_laws(p, beta=1, method="auto"):
    """Each with the map from a Tracy-Widom value to its own."""
    wishart = rj.LargestWishartRoot(2 * p, p, beta, method)
    jacobi = rj.LargestJacobiRoot(p, 2 * p, 4 * p, beta, method)
    (center, scale), (logit, spread) = wishart.center_and_scale(), jacobi.center_and_scale()
    return (wishart, lambda s: center + scale * s), (
        jacobi,
        lambda s: special.expit(logit + spread * s),
    )


def exact_pvalues():
    print_header("p", "Alone, ms", "In a long array", "Alone, left tail", "In a long array")
    for p in (5, 100, 500, 2048):
        (law, place), many = pair_of_laws(p)[0], 40_000 // (p + 36)  # enough to be compiled
        calls = {
            (s, count): functools.partial(law.logsf, np.full(count, place(s)))
            for s in (1, -4)
            for count in (1, many)
        }
        print_row(p, *(1e3 * time / count for (_, count), time in race(calls, 0.2, 2).items()))


def error_at_the_switch():
    levels = np.array([0.9, 0.5, 0.05, 0.01, 1e-6])
    print_header("p = 2048", *(f"exact / approximate at {level:g}" for level in levels))
    for beta in (1, 2):
        s = rj.TracyWidom(beta).isf(levels)
        close = rj.LargestJacobiRoot(2048, 4096, 2048 + 512, beta)
        logit, spread = close.center_and_scale()
        for law, place in (
            *pair_of_laws(2048, beta),
            (close, lambda s, m=logit, w=spread: special.expit(m + w * s)),
        ):
            print_row(law, *(f"{ratio:.4f}" for ratio in np.exp(law.logsf(place(s))) / levels))


def rank_test_levels(draws=200_000):
    print_header("dof x p", "beta", "rate / alpha at 0.05", "at 0.01", "at 0.001")
    for dof, p in [(2, 2), (9, 2), (9, 5), (19, 20), (26, 104), (399, 200), (10**6, 5)]:
        for beta in (1, 2):
            count = draws // (10 if p > 100 else 1)
            values = rj.simulate.wishart_eigenvalues(0, dof, p, count, beta=beta)
            pvalues = rj.RootOverTrace(dof, p, beta).sf(values[:, 0] / values.sum(1))
            print_row(
                f"{dof} x {p}", beta, *(np.mean(pvalues < a) / a for a in (0.05, 0.01, 0.001))
            )


if __name__ == "__main__":
    if "accuracy" not in sys.argv:
        against_peers()
        exact_pvalues()
    if "speed" not in sys.argv:
        error_at_the_switch()
        rank_test_levels()
