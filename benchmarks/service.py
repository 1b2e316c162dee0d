"""Throughput and latency beside the plain service: python -m benchmarks.service"""

import asyncio
import sys
import time

import numpy as np

from benchmarks.service_client import JSON, NPY, connection, encoded, message, started, symmetric
from benchmarks.timing import print_header, print_row

# The body, the stack's shape and the number of clients.
LOADS = [
    (NPY, (1024, 32), 4),
    (JSON, (1024, 32), 4),
    (JSON, (64, 16), 4),
    (NPY, (16,), 64),
    (JSON, (16,), 64),
    (NPY, (16,), 1),
]
SECONDS, ROUNDS = 0.6, 2


async def load(port, request, clients, seconds):
    """Each request's latency, and the time that all took."""
    latencies = []

    async def client():
        async with connection(port) as call:
            while (sent := time.perf_counter()) < start + seconds:
                status, body = await call(request)
                assert status == 200, body
                latencies.append(time.perf_counter() - sent)

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return latencies, time.perf_counter() - start


def compare(routes, media, shape, clients):
    body = encoded(symmetric(np.random.default_rng(0), *shape), media)
    latencies, seconds = {path: [] for path in routes}, dict.fromkeys(routes, 0)
    for turn in range(ROUNDS + 1):  # they take turns, and the first only warms up
        for path, port in routes.items():
            request = message(path, body, media)
            some, spent = asyncio.run(load(port, request, clients, SECONDS if turn else 0.05))
            if turn:
                latencies[path] += some
                seconds[path] += spent
    rates = {path: len(latencies[path]) / seconds[path] for path in routes}
    ours, *peers = routes
    peer = max(peers, key=rates.get)
    cells = [
        (
            f"{rates[path]:.4g}",
            "{:.3g} / {:.3g}".format(*np.quantile(latencies[path], [0.5, 0.99]) * 1e3),
        )
        for path in (ours, peer)
    ]
    size = " x ".join(map(str, (*shape, shape[-1])))
    kind = "JSON" if media == JSON else ".npy"
    print_row(f"{kind}, {size}", clients, *cells[0], *cells[1], rates[ours] / rates[peer])


def main():
    plain = started("benchmarks.service_baseline", OPENBLAS_NUM_THREADS="1")
    with started() as (_, ours), plain as (_, theirs):
        routes = {"/v1/eigvalsh": ours, "/inline": theirs, "/threaded": theirs}
        times = "p50 / p99, ms"
        print_header("Body", "Clients", "Requests/s", times, "Plain: requests/s", times, "Ratio")
        for index in map(int, sys.argv[1:]) if sys.argv[1:] else range(len(LOADS)):
            compare(routes, *LOADS[index])


if __name__ == "__main__":
    main()
