"""The CPU solvers beside NumPy, SciPy, PyTorch and JAX, on matrices such as people have.

python -m benchmarks.spectra [stacks] [single] [large] [huge] [complex] [svd] [options]

Each ratio is the best peer's time over the slower of rmtjax from NumPy and under `jit`.
"""

import argparse
import contextlib
import functools
import importlib.util
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
# Operations over p^3 that no dense method avoids: the reduction, and with vectors the way back.
OPERATIONS = {"eigvalsh": 4 / 3, "eigh": 10 / 3, "svdvals": 8 / 3, "svd": 20 / 3}


def best_time(call, seconds=0.02):
    """The best of the calls that fit in this time; of two at least, unless one takes long."""
    times = []
    while sum(times) < seconds or (len(times) < 2 and sum(times) < 1):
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
    # The first has longer, since threads that have slept take a while to find their own cores.
    times = [best_time(call, 0.02 if i else 0.08) for i, call in enumerate(calls)]
    return np.array(times) / len(stacks[0])


def compare(name, stacks, rounds):
    """For each stack, rmtjax's seconds a member, and the best peer's name and seconds.

    A peer that is far behind on the first stack is not timed on the others.
    """
    ours, count = getattr(rj, name), len(stacks[0])
    fewer = [stack[: max(count // 8, min(count, 2 * cores()))] for stack in stacks]
    rivals = {peer: pair for peer, pair in peers(name).items() if "pool" not in peer or count > 1}
    ways = (ours, np.asarray), (jax.jit(lambda stack: ours(stack)), jnp.asarray)

    def timed(peer, stacks):
        with one_blas_thread() if "pool" in peer else contextlib.nullcontext():
            return seconds_a_member(*rivals[peer], stacks)

    first = {peer: timed(peer, fewer[:1])[0] for peer in rivals}
    close = [peer for peer in rivals if first[peer] < FAR_BEHIND * min(first.values())]
    own, theirs = [], []
    for turn in range(rounds):
        own.append([seconds_a_member(*way, stacks) for way in ways])
        theirs.append(
            [timed(p, fewer) if turn else [first[p], *timed(p, fewer[1:])] for p in close]
        )
    theirs = np.min(theirs, 0)
    return np.min(own, 0).max(0), np.array(close)[theirs.argmin(0)], theirs.min(0)


@functools.cache
def product_speed(dtype):
    """Operations a second of a large matrix product on all cores: the practical limit."""
    square = np.ones((1500, 1500), dtype)
    return 2 * 1500**3 / best_time(lambda: square @ square, 0.3)


def stack_of(family, p, dtype, count):
    """`family` is a name, or a table of which p columns are drawn."""
    seeds = range(min(count, max(1, 1024 // p)))
    if isinstance(family, str):
        members = [covariance(family, p, dtype, seed) for seed in seeds]
    else:
        members = [np.cov(np.random.default_rng(s).choice(family.T, p, False)) for s in seeds]
    return np.resize(np.asarray(members, dtype), (count, p, p))


def table(
    names,
    dtypes,
    sizes,
    families=FAMILIES,
    *,
    single=False,
    rounds=1,
    tables=(),
    every_family=False,
):
    columns = "worst ratio", "on", "best ratio", "on", "µs on the worst", "its peer", "of the limit"
    print_header("function", "dtype", "p", *columns, *["each ratio"] * every_family)
    real = {path.stem: np.load(path) for path in tables}
    for dtype in dtypes:
        for p in sizes:
            count = 1 if single else max(2**20 // p**2, min(2**22 // p**2, 64))
            sources = {family: family for family in families}
            sources |= {name: data for name, data in real.items() if data.shape[1] >= p}
            stacks = [stack_of(source, p, dtype, count) for source in sources.values()]
            for name in names:
                own, peer, theirs = compare(name, stacks, rounds)
                ratios, labels = theirs / own, list(sources)
                worst, best = ratios.argmin(), ratios.argmax()
                ends = ratios[worst], labels[worst], ratios[best], labels[best]
                operations = OPERATIONS[name] * p**3 * (4 if dtype in COMPLEX else 1)
                share = operations / own[0] / product_speed(np.finfo(dtype).dtype)
                each = ", ".join(f"{a} {b:.1f}" for a, b in zip(labels, ratios, strict=True))
                cells = *ends, f"{1e6 * own[worst]:,.2f}", peer[worst], f"{share:.0%}"
                print_row(f"`{name}`", dtype, p, *cells, *[each] * every_family)


# The peers are slowest on the first and quickest on the second.
EXTREMES = "Wishart", "low rank"
SECTIONS = {
    "stacks": {"names": EIGEN, "sizes": [16, 32, 64, 128, 256, 512], "rounds": 2},
    "single": {"names": EIGEN, "sizes": [32, 128, 256, 512], "single": True},
    "large": {"names": EIGEN, "sizes": [1024], "single": True},
    "huge": {"names": EIGEN, "sizes": [2048, 4096], "families": EXTREMES, "single": True},
    "complex": {
        "names": EIGEN + SINGULAR,
        "dtypes": COMPLEX,
        "sizes": [16, 64, 256],
        "families": EXTREMES,
    },
    "svd": {"names": SINGULAR, "sizes": [8, 16, 32, 64, 128, 256]},
}


def main(sections=(), **options):
    for name, module in ("PyTorch", torch), ("threadpoolctl, which helps the pool,", threadpoolctl):
        if not module:
            print(f"{name} is not installed.")
    options = {name: value for name, value in options.items() if value}
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        for section in sections or SECTIONS:
            table(**{"dtypes": REAL} | SECTIONS[section] | options)
    for dtype in map(np.dtype, REAL):
        print(f"\nA {dtype} product runs at {product_speed(dtype) / 1e9:.0f} billion operations/s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--sizes", nargs="+", type=int, help="in place of the section's own")
    parser.add_argument("--dtypes", nargs="+", choices=REAL + COMPLEX)
    parser.add_argument("--tables", nargs="+", type=Path, help=".npy files, as further families")
    parser.add_argument("--every-family", action="store_true")
    main(**vars(parser.parse_args()))
