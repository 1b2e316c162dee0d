"""Stacks of sample covariances on a GPU or TPU: rmtjax beside JAX, CuPy and PyTorch.

Every time runs from the call in Python to the end of the work, with the data on the device.
"""

import argparse
import functools
import importlib.util
import time

import jax
from jax.lax.linalg import EighImplementation

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

BATCHES = {8: 16384, 16: 16384, 32: 16384, 64: 16384, 128: 16384, 256: 1024, 512: 256, 1024: 64}
# A peer that would take longer than this is timed on part of the stack, and scaled up.
PATIENCE = 0.4


def covariances(count, p, dtype):
    data = jax.random.normal(jax.random.key(p), (count, 2 * p, p), dtype)
    return jax.jit(rj.covariance)(data)


def on_jax(solve):
    return lambda stack: functools.partial(jax.jit(solve), stack)


def on_xla(implementation, vectors):
    def solve(stack):
        columns, values = jax.lax.linalg.eigh(stack, implementation=implementation)
        return (values, columns) if vectors else values

    return on_jax(solve)


def on_library(name, vectors):
    def prepare(stack):
        library = importlib.import_module(name)
        solve = library.linalg.eigh if vectors else library.linalg.eigvalsh
        own = library.from_dlpack(stack)
        wait = library.cuda.synchronize if name == "torch" else library.cuda.Device().synchronize
        return lambda: [solve(own), wait()][1]

    return prepare


def contenders(vectors):
    if jax.default_backend() != "gpu":
        return {"JAX": on_xla(None, vectors)}
    found = {
        "JAX Jacobi": on_xla(EighImplementation.JACOBI, vectors),
        "JAX QR": on_xla(EighImplementation.QR, vectors),
    }
    for title, name in ("CuPy", "cupy"), ("PyTorch", "torch"):
        found[title] = on_library(name, vectors) if importlib.util.find_spec(name) else None
    return found


def affordable(prepare, stack):
    """The call on as much of the stack as `PATIENCE` allows, and the factor to the whole."""
    count = max(1, len(stack) // 256)
    while True:
        call = prepare(stack[:count])
        jax.block_until_ready(call())
        start = time.perf_counter()
        jax.block_until_ready(call())
        if count == len(stack) or 16 * (time.perf_counter() - start) > PATIENCE * 4:
            return call, len(stack) / count
        count = min(16 * count, len(stack))


def table(vectors, dtypes, sizes):
    peers = {name: prepare for name, prepare in contenders(vectors).items() if prepare}
    if absent := contenders(vectors).keys() - peers.keys():
        print("Not installed, and skipped:", ", ".join(sorted(absent)))
    solve = rj.eigh if vectors else rj.eigvalsh
    print_header(f"`{solve.__name__}`, ms", "p", "matrices", "rmtjax", *peers, "ratio to the best")
    for dtype in dtypes:
        for p in sizes:
            stack = covariances(BATCHES[min(size for size in BATCHES if size >= p)], p, dtype)
            calls = {name: affordable(prepare, stack) for name, prepare in peers.items()}
            calls["rmtjax"] = on_jax(solve)(stack), 1
            best = race({name: call for name, (call, _) in calls.items()}, 0.1, least_rounds=2)
            ms = {name: 1e3 * best[name] * factor for name, (_, factor) in calls.items()}
            ours = ms.pop("rmtjax")
            cells = [f"{ms[name]:.4g}{'*' if calls[name][1] > 1 else ''}" for name in peers]
            print_row(dtype, p, len(stack), ours, *cells, min(ms.values()) / ours)


def main(dtypes=("float32", "float64"), sizes=tuple(BATCHES)):
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}. * is scaled from a part.")
    with jax.enable_x64("float64" in dtypes):
        for vectors in False, True:
            table(vectors, dtypes, sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--sizes", nargs="+", type=int, default=list(BATCHES))
    main(**vars(parser.parse_args()))
