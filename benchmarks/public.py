"""Every public function, timed from NumPy, under `jit` and on its first call, small and large.

    python -m benchmarks.public                      # all: about an hour
    python -m benchmarks.public cca 'TracyWidom.*'   # names or patterns

Each row runs in two new processes that share an empty cache folder: the first fills it.
`--quick` keeps the usual cache and leaves out `jit`.
"""

import argparse
import fnmatch
import functools
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
from scipy.spatial.distance import cdist

import rmtjax as rj
from benchmarks.public_interfaces import interfaces
from benchmarks.timing import print_header, print_row

# Rows and columns of a table; values given to a law; draws.
SMALL = {"n": 60, "p": 10, "values": 1, "draws": 10}
LARGE = {"n": 1500, "p": 400, "values": 1000, "draws": 100}
METHODS = ["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf", "mean", "var", "support"]


def tables(n, p, values, draws):
    """For each function of data, the call and its array arguments."""
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((2, n, p))
    X[:, :3] += 2 * rng.standard_normal((n, 1))
    S, groups = X.T @ X / n, np.arange(n) % 4
    roots = np.linalg.eigvalsh(S)[::-1].copy()
    spectrum, few = rj.Spectrum(roots, dof=n), min(p, 20)
    spikes, one = np.array([9.0]), np.array(1.0)
    arguments = {
        "cca": (X, Y),
        "equal_covariance_test": (X, Y),
        "regression_test": (X, Y[:, :3]),
        "mds": (cdist(X[:p], X[:p]),),
        "mp_log_likelihood": (spectrum, one),
        "tw_log_likelihood": (spectrum, one),
        "spiked_log_likelihood": (spectrum, spikes, one),
        "spacing_ratios": (roots,),
        "log_hciz": (roots[:few], roots[-few:]),
        "eigvalsh": (S,),
        "eigh": (S,),
        "inverse_root": (S,),
        "general_log_likelihood": (spectrum, np.linspace(1, 2, p)),
    }
    of_one_table = "fit_spikes estimate_rank denoise factor_analysis shrink_covariance sparse_pca"
    for name in [
        *of_one_table.split(),
        "sphericity_test",
        "covariance",
        "spectrum",
        "svd",
        "svdvals",
    ]:
        arguments[name] = (X,)
    return {name: (getattr(rj, name), *arrays) for name, arrays in arguments.items()} | {
        "discriminant_analysis": (lambda X: rj.discriminant_analysis(X, groups), X),
        "manova": (lambda X: rj.manova(X, groups), X),
        "james_log_ratio": (lambda x, spikes: rj.james_log_ratio(x, spikes, n), roots, spikes),
        "eigh(A, B)": (rj.eigh, S, Y.T @ Y / n),
        "top_eigh": (lambda S: rj.top_eigh(S, 3), S),
        "matrix_function": (lambda S: rj.matrix_function(S, lambda x: x**0.5), S),
        "Spectrum.from_covariance": (lambda S: rj.Spectrum.from_covariance(S, dof=n), S),
        "Moments.update": (lambda X: rj.Moments.empty(p).update(X), X),
        "Wishart.logpdf": (lambda S: rj.Wishart(n, S).logpdf(n * S), S),
    }


def plans(n, p, values, draws):
    effects = np.linspace(0.3, 0.6, min(values, 10))
    return {
        "power": (lambda x: rj.power(1 + x, n, p), effects),
        "cca_power": (lambda x: rj.cca_power(x, p, 3, n), effects),
        "manova_power": (lambda x: rj.manova_power(100 * x, p, 3, n), effects),
    }


def laws(n, p, values, draws):
    """Each law is made inside the call, as users do."""
    makers = {
        (rj.MarchenkoPastur, p / n): 1.0,
        (rj.GeneralMarchenkoPastur, p / n, tuple(np.linspace(1, 2, p))): 1.5,
        (rj.Semicircle,): 1.0,
        (rj.Wachter, p / n, p / n): 0.5,
        (rj.TracyWidom,): 1.0,
        (rj.SpikedTracyWidom, 0.5): 1.0,
        (rj.LargestWishartRoot, n, p): (n**0.5 + p**0.5) ** 2,
        (rj.LargestJacobiRoot, p, n, n): 0.5 + (p / 2 / n * (1 - p / 2 / n)) ** 0.5,
        (rj.RootOverTrace, n, p): (1 + (p / n) ** 0.5) ** 2 / p,
        (rj.SampleSpike, 4, n, p): 4.0,
        (rj.WignerSurmise,): 1.0,
        (rj.SpacingRatio,): 0.5,
    }

    def method(law, name, *arrays, **options):
        return getattr(law[0](*law[1:]), name)(*arrays, **options)

    cases = {}
    for law, typical in makers.items():
        x, q = np.linspace(typical, 1.02 * typical, values), np.linspace(0.05, 0.95, values)
        for name in METHODS:
            arrays = [] if name in METHODS[-3:] else [q if name in ("ppf", "isf") else x]
            cases[f"{law[0].__name__}.{name}"] = functools.partial(method, law, name), *arrays
    ensembles = [(rj.Hermite, p, 2), (rj.Laguerre, n, p, 2), (rj.Jacobi, p, n, n, 2)]
    for law in ensembles:
        x, kernel = np.linspace(0.3, 0.7, p), functools.partial(method, law, "kernel")
        cases[f"{law[0].__name__}.logpdf"] = functools.partial(method, law, "logpdf"), x
        cases[f"{law[0].__name__}.kernel"] = kernel, x, x
    for law in [*makers, *ensembles, (rj.Wishart, n, np.eye(min(p, 50)))]:
        cases[f"{law[0].__name__}.sample"] = (
            functools.partial(method, law, "sample", shape=draws),
            0,
        )
    return cases


def samplers(n, p, values, draws):
    """The seed is a traced argument under `jit`."""
    simulate = rj.simulate
    wishart = functools.partial(simulate.wishart_eigenvalues, dof=n, p=p, draws=draws)
    calls = {
        "wishart_eigenvalues": wishart,
        "wishart_eigenvalues(top)": functools.partial(wishart, top=1),
        "wishart_eigenvalues(spikes)": functools.partial(wishart, spikes=[5, 3]),
        "wishart_eigenvalues(spikes, top)": functools.partial(wishart, spikes=[5, 3], top=2),
        "jacobi_eigenvalues": lambda key: simulate.jacobi_eigenvalues(key, p, n, n, draws),
        "hermite_eigenvalues": lambda key: simulate.hermite_eigenvalues(key, p, draws),
        "spiked_data": lambda key: simulate.spiked_data(key, n, p, [5, 3]),
        "factor_returns": lambda key: simulate.factor_returns(key, n, p),
    }
    return {f"simulate.{name}": (call, 0) for name, call in calls.items()}


def cases(size):
    return tables(**size) | plans(**size) | laws(**size) | samplers(**size) | interfaces(**size)


def seconds(clock, call, *arrays):
    start = clock()
    jax.block_until_ready(call(*arrays))
    return clock() - start


def warm_ms(clock, call, *arrays):
    times = [seconds(clock, call, *arrays)]
    while sum(times) < 0.2 and len(times) < 20:
        times.append(seconds(clock, call, *arrays))
    return 1e3 * min(times)


def first_call(name, clock):
    return seconds(clock, *cases(SMALL)[name])


def whole_row(name, clock, quick):
    """The first call and a warm one, at each size: from NumPy, then under `jit`."""
    row = []
    sized = [cases(size)[name] for size in (SMALL, LARGE)]
    for call, *arrays in sized:
        row += [seconds(clock, call, *arrays), warm_ms(clock, call, *arrays)]
    if quick or name in interfaces(**SMALL):
        return [*row, *[""] * 4]
    for call, *arrays in sized:
        with jax.enable_x64(True):
            call, arrays = jax.jit(call), jax.device_put(arrays)
            row += [seconds(clock, call, *arrays), warm_ms(clock, call, *arrays)]
    return row


def in_a_new_process(function, *arguments):
    """Forked from one that has imported rmtjax and has started nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def names():
    return list(cases(SMALL))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--cpu", action="store_true", help="Processor time, for a busy machine.")
    parser.add_argument("--quick", action="store_true", help="With the usual cache, and no jit.")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    known = in_a_new_process(names)
    for pattern in options.patterns:
        if not fnmatch.filter(known, pattern):
            parser.error(f"No function matches {pattern!r}.")
    kinds = ["small", "large", "`jit`, small", "`jit`, large"]
    titles = [title for kind in kinds for title in (f"{kind}: first, s", "warm, ms")]
    scratch = tempfile.gettempdir()
    print_header("Function", "new process, s", *titles)
    for name in dict.fromkeys(n for p in options.patterns for n in fnmatch.filter(known, p)):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            tempfile.tempdir = folder
            if not options.quick:
                os.environ["RMTJAX_CACHE_DIR"] = folder
            row = in_a_new_process(whole_row, name, clock, options.quick)
            print_row(f"`{name}`", in_a_new_process(first_call, name, clock), *row)


if __name__ == "__main__":
    main()
