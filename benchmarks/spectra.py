"""The CPU solvers beside NumPy, SciPy, PyTorch and JAX, on matrices such as people have.

python -m benchmarks.spectra [stacks] [single] [large] [huge] [complex] [svd] [--every-family]

Each ratio is the best peer's time over the slower of rmtjax from NumPy and under `jit`.
"""

import argparse
import contextlib
import functools
import importlib.util
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

import rmtjax as rj
from benchmarks.covariances import FAMILIES, covariance
from benchmarks.timing import print_header, print_row
from rmtjax._core.devices import cores

torch, threadpoolctl = (
    importlib.import_module(name) if importlib.util.find_spec(name) else None
    for name in ("torch", "threadpoolctl")
)
pool = ThreadPoolExecutor(cores())
REAL, COMPLEX = ("float64", "float32"), ("complex128", "complex64")
EIGEN, SINGULAR = ("eigvalsh", "eigh"), ("svdvals", "svd")
FAR_BEHIND = 1.6


def best_time(call, seconds=0.02):
    """The best of the calls that fit in this time; of two at least, unless one takes long."""
    times = []
    while sum(times) < seconds or (len(times) < 2 and sum(times) < 0.3):
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return min(times)


def pooled(function, *stacks):
    parts = [np.array_split(stack, cores()) for stack in stacks]
    return list(pool.map(function, *parts))


def one_blas_thread():
    return threadpoolctl.threadpool_limits(1) if threadpoolctl else contextlib.nullcontext()


def peers(name):
    """For each, a function of a stack, and what converts the stack for it."""
    thin = {"full_matrices": False} if name == "svd" else {}
    quick = {"check_finite": False} | ({"driver": "evd"} if name in EIGEN else {})
    by_numpy, by_jax = (functools.partial(getattr(xp.linalg, name), **thin) for xp in (np, jnp))
    by_scipy = functools.partial(getattr(scipy.linalg, name), **thin, **quick)
    found = {
        "NumPy": (by_numpy, np.asarray),
        "NumPy, pool": (functools.partial(pooled, by_numpy), np.asarray),
        "SciPy": (lambda stack: [by_scipy(matrix) for matrix in stack], np.asarray),
        "JAX": (jax.jit(by_jax), jnp.asarray),
    }
    if torch:
        found["PyTorch"] = functools.partial(getattr(torch.linalg, name), **thin), torch.from_numpy
    return found


def seconds_a_member(function, convert, stacks):
    if hasattr(function, "lower"):
        function = function.lower(convert(stacks[0])).compile()
    time.sleep(0.1)  # BLAS's threads spin for a while after the last contender
    calls = [functools.partial(function, convert(stack)) for stack in stacks]
    return np.array([best_time(call) for call in calls]) / len(stacks[0])


def compare(name, stacks):
    """For each stack, rmtjax's seconds a member, and the best peer's name and seconds.

    A peer that is far behind on the first stack is not timed on the others.
    """
    ours, count = getattr(rj, name), len(stacks[0])
    own = np.maximum(
        seconds_a_member(ours, np.asarray, stacks),
        seconds_a_member(jax.jit(lambda stack: ours(stack)), jnp.asarray, stacks),
    )
    fewer = [stack[: max(count // 8, min(count, 2 * cores()))] for stack in stacks]
    rivals = {peer: pair for peer, pair in peers(name).items() if "pool" not in peer or count > 1}

    def timed(peer, stacks):
        with one_blas_thread() if "pool" in peer else contextlib.nullcontext():
            return seconds_a_member(*rivals[peer], stacks)

    first = {peer: timed(peer, fewer[:1])[0] for peer in rivals}
    close = [peer for peer in rivals if first[peer] < FAR_BEHIND * min(first.values())]
    times = np.array([[first[peer], *timed(peer, fewer[1:])] for peer in close])
    return own, np.array(close)[times.argmin(0)], times.min(0)


def stack_of(family, p, dtype, count):
    members = [covariance(family, p, dtype, seed) for seed in range(min(count, max(1, 1024 // p)))]
    return np.resize(members, (count, p, p))


def table(names, dtypes, sizes, families=FAMILIES, *, single=False, every_family=False):
    columns = ["worst ratio", "on", "best ratio", "on", "µs on the worst", "its peer"]
    print_header("function", "dtype", "p", *(families if every_family else []), *columns)
    for dtype in dtypes:
        for p in sizes:
            count = 1 if single else max(2**20 // p**2, min(2**22 // p**2, 64))
            stacks = [stack_of(family, p, dtype, count) for family in families]
            for name in names:
                own, peer, theirs = compare(name, stacks)
                ratios = theirs / own
                worst, best = ratios.argmin(), ratios.argmax()
                ends = ratios[worst], families[worst], ratios[best], families[best]
                each = ratios if every_family else []
                print_row(f"`{name}`", dtype, p, *each, *ends, 1e6 * own[worst], peer[worst])


# The peers are slowest on the first and quickest on the second.
EXTREMES = "Wishart", "low rank"
SECTIONS = {
    "stacks": functools.partial(table, EIGEN, REAL, [16, 32, 64, 128, 256, 512]),
    "single": functools.partial(table, EIGEN, REAL, [32, 128, 256, 512], single=True),
    "large": functools.partial(table, EIGEN, REAL, [1024], single=True),
    "huge": functools.partial(table, EIGEN, REAL, [2048, 4096], EXTREMES, single=True),
    "complex": functools.partial(table, EIGEN + SINGULAR, COMPLEX, [16, 64, 256], EXTREMES),
    "svd": functools.partial(table, SINGULAR, REAL, [8, 16, 32, 64, 128, 256]),
}


def main(sections=(), every_family=False):
    for name, module in ("PyTorch", torch), ("threadpoolctl, which helps the pool,", threadpoolctl):
        if not module:
            print(f"{name} is not installed.")
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        for section in sections or SECTIONS:
            SECTIONS[section](every_family=every_family)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--every-family", action="store_true")
    main(**vars(parser.parse_args()))
