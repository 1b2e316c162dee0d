"""Mixed requests of ever new shapes from 64 clients, a tenth of them bad, every answer checked.

python -m benchmarks.service_soak [REQUESTS]
"""

import asyncio
import io
import json
import sys
import time
from collections import Counter, defaultdict

import numpy as np
import psutil

from benchmarks.service_client import JSON, NPY, connection, encoded, message, started, symmetric
from benchmarks.timing import print_header, print_row

CLIENTS, READINGS = 64, 10


def matrices(rng):
    """A request's route, body and media type, and the check of its reply's fields."""
    batch = [(), (int(rng.integers(1, 12)),)][rng.integers(2)]
    stack = symmetric(rng, *batch, int(rng.geometric(1 / 12)))
    route, media = rng.choice(["eigvalsh", "eigh"]), rng.choice([JSON, NPY])

    def check(fields):
        values = np.asarray(fields["eigenvalues"])
        assert np.abs(values - np.linalg.eigvalsh(stack)).max() < 1e-11
        if route == "eigh":
            vectors = np.asarray(fields["eigenvectors"])
            assert np.abs(vectors * values[..., None, :] @ vectors.mT - stack).max() < 1e-11

    return route, encoded(stack, media), media, check


def fit(rng):
    data = rng.standard_normal((rng.integers(40, 90), rng.integers(10, 30)))
    data[:, 0] *= 5

    def check(fields):
        assert fields["rank"] >= 1
        expected = np.linalg.eigvalsh(np.cov(data.T))[::-1]
        np.testing.assert_allclose(fields["spectrum"]["eigenvalues"], expected)

    return "fit?noise=white", encoded(data, NPY), NPY, check


def simulate(rng):
    dof, draws = int(rng.integers(10, 500)), int(rng.integers(20, 200))

    def check(fields):  # the trace is chi-square
        assert np.shape(fields["eigenvalues"]) == (draws, 10)
        assert abs(np.mean(fields["eigenvalues"]) - 1) < 6 * (2 / (10 * dof * draws)) ** 0.5

    body = {"p": 10, "dof": dof, "draws": draws, "seed": int(rng.integers(2**31))}
    return "simulate", json.dumps(body).encode(), JSON, check


def bad(rng):
    p = int(rng.integers(2, 20))
    body, media = [
        (encoded(np.triu(np.ones((p, p))), NPY), NPY),
        (encoded(np.full((p, p), np.nan), NPY), NPY),
        (encoded(np.ones((p, p + 1)), JSON), JSON),
        (encoded(np.eye(p), NPY)[:-3], NPY),
        (encoded(np.eye(p), JSON)[:-3], JSON),
        (encoded(np.eye(p).astype(object), NPY), NPY),
        (b'{"matrices": [[1, 2], [3]]}', JSON),
        (b'{"matrices": [["one"]]}', JSON),
    ][rng.integers(8)]
    return "eigvalsh", body, media, None


KINDS = {matrices: 0.87, fit: 0.015, simulate: 0.015, bad: 0.1}


async def soak(port, pid, requests, kinds=KINDS):
    """The count of each status, the latencies by kind, and readings of the server's megabytes."""
    rng, numbers, server = np.random.default_rng(0), iter(range(requests)), psutil.Process(pid)
    statuses, latencies, megabytes = Counter(), defaultdict(list), []

    async def client():
        async with connection(port) as call:
            for number in numbers:
                kind = rng.choice(list(kinds), p=list(kinds.values()))
                route, body, media, check = kind(rng)
                sent = time.perf_counter()
                status, reply = await call(message(f"/v1/{route}", body, media))
                latencies[kind.__name__].append(time.perf_counter() - sent)
                statuses[status] += 1
                assert status in ((200,) if check else (400, 422)), reply
                if check:
                    fields = json.loads(reply) if media == JSON else np.load(io.BytesIO(reply))
                    check(
                        {"eigenvalues": fields} if (route, media) == ("eigvalsh", NPY) else fields
                    )
                if (number + 1) % (requests // READINGS) == 0:
                    megabytes.append(round(server.memory_info().rss / 1e6))

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return statuses, latencies, megabytes


def main(requests=20_000):
    with started() as (server, port):
        # The sampler has a dozen programs for these shapes, of about 7 MB each.
        asyncio.run(soak(port, server.pid, 1500, {simulate: 0.9, fit: 0.01, matrices: 0.09}))
        start = time.perf_counter()
        statuses, latencies, megabytes = asyncio.run(soak(port, server.pid, requests))
    print(f"{requests} requests in {time.perf_counter() - start:.0f} s: {dict(statuses)}")
    print("The server's megabytes after each tenth:", *megabytes)
    print_header("Kind", "Requests", "p50, ms", "p99, ms")
    for kind, seconds in sorted(latencies.items()):
        print_row(kind, len(seconds), *np.quantile(seconds, [0.5, 0.99]) * 1e3)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
