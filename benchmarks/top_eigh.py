"""The ten largest eigenpairs of a 4000 x 4000 covariance, beside SciPy."""

import jax
import numpy as np
import scipy.linalg
import scipy.sparse.linalg

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

P, K = 4000, 10


def row(name, matrix):
    on_device, jitted = jax.device_put(matrix), jax.jit(lambda s: rj.top_eigh(s, K))
    peers = {
        "eigsh": lambda: scipy.sparse.linalg.eigsh(matrix, K, which="LA"),
        "eigh": lambda: scipy.linalg.eigh(matrix, subset_by_index=(P - K, P - 1)),
    }
    ours = {"NumPy": lambda: rj.top_eigh(matrix, K), "jit": lambda: jitted(on_device)}
    # Apart, because BLAS's idle threads go on spinning for a while.
    times = race(ours, 1) | race(peers, 0, least_rounds=1)
    best = min(times[peer] for peer in peers)
    print_row(name, *times.values(), *(best / times[way] for way in ours))


def main():
    noise = np.random.default_rng(0).standard_normal((P // 2, P))
    spikes = np.r_[np.linspace(4, 20, K), np.ones(P - K)]
    print_header("data, s", "NumPy in", "`jit`", "`eigsh`", "`eigh`", "ratio", "ratio, `jit`")
    with jax.enable_x64(True):
        row("noise", rj.covariance(noise))
        row("ten spikes", rj.covariance(noise * spikes**0.5))


if __name__ == "__main__":
    main()
