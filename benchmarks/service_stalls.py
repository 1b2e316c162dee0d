"""How long small requests wait beside heavy ones: python -m benchmarks.service_stalls"""

import asyncio
import json
import time

import numpy as np

from benchmarks.service_client import JSON, NPY, connection, encoded, message, started, symmetric
from benchmarks.timing import print_header, print_row

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def beside(port, heavy, light):
    """The time of three `heavy` requests at once, and the waits of each `light` one meanwhile."""

    async def send():
        async with connection(port) as call:
            status, reply = await call(heavy)
            assert status == 200, reply

    start, waits = time.perf_counter(), [[] for _ in light]
    work = asyncio.gather(*(send() for _ in range(3)))
    async with connection(port) as call:
        while not work.done():
            for request, times in zip(light, waits, strict=True):
                sent = time.perf_counter()
                await call(request)
                times.append(time.perf_counter() - sent)
            await asyncio.sleep(0.005)
    await work
    return time.perf_counter() - start, waits


def main():
    rng = np.random.default_rng(0)
    unseen = {"p": 150 + time.time_ns() % 300, "dof": 500, "draws": 10}
    table = rng.standard_normal((1500, 600)) * rng.uniform(1, 3, 600)
    heavy = {
        "a sampler's compilation": ("simulate", json.dumps(unseen).encode(), JSON),
        "`eigh` at p = 1500": ("eigh", encoded(symmetric(rng, 1500), NPY), NPY),
        "`eigh` on 20 MB of JSON": ("eigh", encoded(symmetric(rng, 1024, 32), JSON), JSON),
        "a fit of 1500 x 600, with its plot": ("fit?report=true", encoded(table, NPY), NPY),
    }
    light = HEALTH, message("/v1/eigvalsh", encoded(symmetric(rng, 20, 16), NPY), NPY)
    print_header(
        "Beside three of", "Seconds", "`/healthz`: p50 / worst, ms", "20 matrices: the same"
    )
    with started() as (_, port):
        for name, (route, *body) in heavy.items():
            seconds, waits = asyncio.run(beside(port, message(f"/v1/{route}", *body), light))
            cells = (f"{np.median(times) * 1e3:.1f} / {max(times) * 1e3:.0f}" for times in waits)
            print_row(name, seconds, *cells)


if __name__ == "__main__":
    main()
