"""Jobs that stand on the CPU eigensolver, beside NumPy, SciPy, PyTorch and JAX."""

import functools
import time

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

import rmtjax as rj
from benchmarks.spectra import best_time, one_blas_thread, pooled, stack_of, torch
from benchmarks.timing import print_header, print_row
from rmtjax.linalg import tridiagonal_eigvalsh

rng = np.random.default_rng(0)


def jitted(function, *arrays):
    compiled, on_device = jax.jit(function), jax.device_put(arrays)
    compiled(*on_device)
    return lambda: compiled(*on_device)


def compare(ours, arrays, on_numpy, others):
    """Seconds a member from NumPy and under `jit`, then the best peer's name and seconds.

    `on_numpy` runs plainly and split over a pool; `others` maps names to `arrays -> call`.
    """
    time.sleep(0.1)
    count, calls = len(arrays[0]), (lambda: ours(*arrays), jitted(ours, *arrays))
    own = [best_time(call, 0.1) / count for call in calls]
    peers, library = {}, "SciPy" if on_numpy.__module__.startswith("scipy") else "NumPy"
    with one_blas_thread():
        peers[f"{library}, pool"] = best_time(lambda: pooled(on_numpy, *arrays), 0.05)
    peers[library] = best_time(lambda: on_numpy(*arrays))
    peers |= {name: best_time(bind(*arrays)) for name, bind in others.items()}
    best = min(peers, key=peers.get)
    return *own, best, peers[best] / count


def cells(host, staged, peer, seconds):
    return 1e6 * host, 1e6 * staged, peer, 1e6 * seconds, seconds / host, seconds / staged


COLUMNS = "µs", "µs, `jit`", "best peer", "its µs", "ratio", "ratio, `jit`"


def plain_inverse_root(stack, xp=np):
    values, vectors = xp.linalg.eigh(stack)
    return vectors * (values + 1e-6 * values[..., -1:])[..., None, :] ** -0.25 @ vectors.mT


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

    others = {"JAX": lambda s: jitted(lambda s: plain_inverse_root(s, jnp), s)}
    if torch:
        others["PyTorch"] = lambda s: lambda: plain_inverse_root(torch.from_numpy(s), torch)
    root = functools.partial(rj.inverse_root, order=4, damping=1e-6)
    for count, p in (1024, 32), (16, 256):
        row = compare(
            root, [stack_of("power law", p, "float64", count)], plain_inverse_root, others
        )
        print_row(f"`inverse_root`, power law, p = {p}", *cells(*row))

    pair = [stack_of(family, 16, "float64", 2048) for family in ("spikes", "Wishart")]
    for name in "eigvalsh", "eigh":
        row = compare(getattr(rj, name), pair, getattr(scipy.linalg, name), {})
        print_row(f"`{name}(A, B)`, p = 16, against SciPy", *cells(*row))

    def gradient_time(eigvalsh):
        return best_time(jitted(jax.grad(lambda s: jnp.log(eigvalsh(s)).sum()), stack), 0.2) / 1024

    def by_torch():
        leaf = torch.from_numpy(stack).requires_grad_()
        torch.linalg.eigvalsh(leaf).log().sum().backward()

    print_header("job, float64", "µs, `jit`", "best peer", "its µs", "ratio")
    stack = stack_of("Wishart", 32, "float64", 1024)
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
            best_time(lambda few=few: by_scipy(*few)),
            best_time(functools.partial(pooled, by_scipy, *few)),
        )
        name = f"`tridiagonal_eigvalsh`, top {top} of {p}"
        print_row(name, 1e6 * own / 1024, "SciPy", 1e6 * peer / 1024, peer / own)


def main():
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        pipelines()


if __name__ == "__main__":
    main()
