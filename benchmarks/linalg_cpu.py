"""The CPU eigensolver beside NumPy, SciPy, PyTorch and JAX, on the same cores.

python -m benchmarks.linalg_cpu [stacks] [between] [complex] [single] [pipelines] [--plot PNG]
"""

import argparse
import importlib.util
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race
from rmtjax._core.devices import cores
from rmtjax.linalg import tridiagonal_eigvalsh

torch, threadpoolctl = (
    importlib.import_module(name) if importlib.util.find_spec(name) else None
    for name in ("torch", "threadpoolctl")
)
rng, pool = np.random.default_rng(0), ThreadPoolExecutor(cores())
REAL, COMPLEX = ("float64", "float32"), ("complex128", "complex64")
# Operations over p^3: the reduction to tridiagonal form, and with vectors the way back.
OPERATIONS = {"eigvalsh": 4 / 3, "eigh": 10 / 3}


def covariances(count, p, dtype="float64"):
    data = rng.standard_normal((count, 2 * p, 2 * p))
    data = data.view(complex) if dtype in COMPLEX else data[..., :p]
    return (data.conj().mT @ data / (2 * p)).astype(dtype)


def best_time(call, seconds=0.0):
    """Each contender has a turn of its own, since BLAS's threads spin for a while after a call."""
    return race({"": call}, seconds, least_rounds=2)[""]


def jitted(function, *arrays):
    compiled, on_device = jax.jit(function), jax.device_put(arrays)
    return lambda: compiled(*on_device)


def pooled(function, *stacks):
    parts = [np.array_split(stack, cores()) for stack in stacks]
    return lambda: list(pool.map(function, *parts))


def compare(ours, arrays, on_numpy, others, share=1):
    """Seconds a member from NumPy and under `jit`, then the best peer's name and seconds.

    `on_numpy` runs plainly and split over a pool; `others` maps names to `arrays -> call`. Peers
    are slower, and may be timed on a share of the stack.
    """
    time.sleep(0.1)
    count = len(arrays[0]) if arrays[0].ndim > 2 else 1
    own = [best_time(call, 0.1) / count for call in (lambda: ours(*arrays), jitted(ours, *arrays))]
    if count > 1:
        count = int(count * share)
        arrays = [array[:count] for array in arrays]
    peers, library = {}, "SciPy" if on_numpy.__module__.startswith("scipy") else "NumPy"
    if count > 1:
        limit = threadpoolctl.threadpool_limits(1) if threadpoolctl else None
        peers[f"{library}, pool"] = best_time(pooled(on_numpy, *arrays), 0.05)
        if limit:
            limit.restore_original_limits()
    peers[library] = best_time(lambda: on_numpy(*arrays), 0.02)
    peers |= {name: best_time(bind(*arrays), 0.02) for name, bind in others.items()}
    best = min(peers, key=peers.get)
    return *own, best, peers[best] / count


def solver_row(name, stack):
    others = {
        "JAX": lambda s: jitted(getattr(jnp.linalg, name), s),
        "SciPy": lambda s: lambda: getattr(scipy.linalg, name)(s, driver="evd", check_finite=False),
    }
    if torch:
        others["PyTorch"] = lambda s: lambda: getattr(torch.linalg, name)(torch.from_numpy(s))
    return compare(getattr(rj, name), [stack], getattr(np.linalg, name), others, share=1 / 4)


def cells(host, staged, peer, seconds):
    return 1e6 * host, 1e6 * staged, peer, 1e6 * seconds, seconds / host, seconds / staged


COLUMNS = "µs", "µs, `jit`", "best peer", "its µs", "ratio", "ratio, `jit`"


def product_speed(dtype):
    """Operations a second of a large matrix product on all cores: the practical limit."""
    square = np.ones((1500, 1500), np.finfo(dtype).dtype)
    return 2 * 1500**3 / best_time(lambda: square @ square, 0.2)


def solvers(sizes, dtypes, single=False):
    """Print a table, and return the lower of the two ratios for each function, dtype and size."""
    ratios = {}
    for dtype in dtypes:
        print_header("function", "dtype", "p", *COLUMNS, "share of the limit")
        speed = product_speed(dtype) / (4 if dtype in COMPLEX else 1)
        stacks = [covariances(1 if single else max(32, 2**20 // p**2), p, dtype) for p in sizes]
        for name, operations in OPERATIONS.items():
            for p, stack in zip(sizes, stacks, strict=True):
                row = solver_row(name, stack[0] if single else stack)
                share = operations * p**3 / speed / min(row[:2])
                print_row(f"`{name}`", dtype, p, *cells(*row), f"{share:.0%}")
                ratios[name, dtype, p] = row[3] / max(row[:2])
        print(f"\nA {dtype} matrix product runs at {speed / 1e9:.0f} billion operations a second.")
    return ratios


def plain_spectrum(tables, xp=np):
    centered = tables - tables.mean(-2, keepdims=True)
    vectors = centered if tables.shape[-2] < tables.shape[-1] else centered.mT
    return xp.linalg.eigvalsh(vectors @ vectors.mT / (tables.shape[-2] - 1))


def pipelines():
    print_header("job, float64", *COLUMNS)
    others = {"JAX": lambda x: jitted(lambda x: plain_spectrum(x, jnp), x)}
    if torch:
        others["PyTorch"] = lambda x: lambda: plain_spectrum(torch.from_numpy(x), torch)
    for shape in (2048, 125, 32), (128, 40, 2000):
        row = compare(rj.spectrum, [rng.standard_normal(shape)], plain_spectrum, others)
        print_row(f"`spectrum`, {shape[1]} x {shape[2]}", *cells(*row))

    pair = [covariances(2048, 16) for _ in "AB"]
    for name in OPERATIONS:
        row = compare(getattr(rj, name), pair, getattr(scipy.linalg, name), {})
        print_row(f"`{name}(A, B)`, p = 16, against SciPy", *cells(*row))

    def gradient_time(eigvalsh):
        return best_time(jitted(jax.grad(lambda s: jnp.log(eigvalsh(s)).sum()), stack), 0.2) / 1024

    def by_torch():
        leaf = torch.from_numpy(stack).requires_grad_()
        torch.linalg.eigvalsh(leaf).log().sum().backward()

    print_header("job, float64", "µs, `jit`", "best peer", "its µs", "ratio")
    stack = covariances(1024, 32)
    own, peers = gradient_time(rj.eigvalsh), {"JAX": gradient_time(jnp.linalg.eigvalsh)}
    peers |= {"PyTorch": best_time(by_torch) / 1024} if torch else {}
    peer = min(peers, key=peers.get)
    print_row(
        "`grad` through `eigvalsh`, p = 32", 1e6 * own, peer, 1e6 * peers[peer], peers[peer] / own
    )

    for p, top in (200, 200), (100, 1), (1000, 10):
        bands = [np.sqrt(rng.chisquare(np.arange(p - i, 0, -1), (1024, p - i))) for i in (0, 1)]
        own = best_time(jitted(lambda d, e, top=top: tridiagonal_eigvalsh(d, e, top), *bands), 0.2)
        options = {"select": "i", "select_range": (p - top, p - 1)} if top < p else {}

        def by_scipy(*stacks, options=options):
            for d, e in zip(*stacks, strict=True):
                scipy.linalg.eigvalsh_tridiagonal(d, e, check_finite=False, **options)

        few = [band[:64] for band in bands]
        peer = 16 * min(
            best_time(lambda few=few: by_scipy(*few)), best_time(pooled(by_scipy, *few))
        )
        name = f"`tridiagonal_eigvalsh`, top {top} of {p}"
        print_row(name, 1e6 * own / 1024, "SciPy", 1e6 * peer / 1024, peer / own)


def plot(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, dtype in dict.fromkeys(key[:2] for key in ratios):
        points = sorted(
            (key[2], ratio) for key, ratio in ratios.items() if key[:2] == (name, dtype)
        )
        style = f"C{list(OPERATIONS).index(name)}o" + ("-" if dtype == "float64" else "--")
        axes.loglog(*zip(*points, strict=True), style, markersize=3, label=f"{name}, {dtype}")
    sizes, steps = [4, 8, 16, 32, 64, 128, 256], [1, 2, 5, 10, 20]
    axes.set(xticks=sizes, xticklabels=sizes, yticks=steps, yticklabels=steps, ylim=(1, None))
    axes.set(xlabel="matrix size p", ylabel="times faster than the best peer")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=120)


SECTIONS = {
    "stacks": lambda: solvers([8, 16, 32, 64, 128, 256], REAL),
    "between": lambda: solvers([4, 11, 23, 47, 95, 181], REAL),
    "complex": lambda: solvers([8, 32, 64], COMPLEX),
    "single": lambda: solvers([32, 100, 300, 1000], REAL, single=True),
    "pipelines": pipelines,
}


def main(sections=(), path=None):
    for name, module in ("PyTorch", torch), ("threadpoolctl, which helps the pool,", threadpoolctl):
        if not module:
            print(f"{name} is not installed.")
    ratios = {}
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        for section in sections or SECTIONS:
            found = SECTIONS[section]()
            ratios |= found if section in ("stacks", "between") else {}
    if path:
        plot(ratios, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--plot", dest="path", metavar="PNG")
    main(**vars(parser.parse_args()))
