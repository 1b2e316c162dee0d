"""Peak memory of `fit_spikes` on a 4 GB memory map, or on sparse counts.

python -m benchmarks.fit_memory tall | narrow | wide | sparse
"""

import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import rmtjax as rj

rng = np.random.default_rng(0)


def gigabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def mapped(file, n, p):
    direction, step = rng.standard_normal(p), max(1, 2**21 // p)
    for start in range(0, n, step):
        rows = min(step, n - start)
        block = rng.standard_normal((rows, p)) + 0.2 * rng.standard_normal((rows, 1)) * direction
        block.tofile(file)
    file.flush()
    return np.memmap(file, np.float64, "r", shape=(n, p))


def counts(cells, genes):
    """Two kinds of cell, which differ in a tenth of the genes."""
    means = np.geomspace(0.005, 0.3, genes) * np.where(rng.random((2, genes)) < 0.05, 3, 1)
    parts = (rng.poisson(means[rng.integers(2, size=1000)]) for _ in range(cells // 1000))
    return sparse.vstack([sparse.csr_array(part) for part in parts])


if __name__ == "__main__":
    with tempfile.TemporaryFile() as file:
        shapes = {"tall": (1_000_000, 500), "narrow": (5_000_000, 100), "wide": (500, 1_000_000)}
        X = mapped(file, *shapes[sys.argv[1]]) if sys.argv[1] in shapes else counts(100_000, 2000)
        rj.fit_spikes(rng.standard_normal((50, 20)))
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, start = gigabytes("VmRSS"), time.process_time()
        fit = rj.fit_spikes(X)
        print(
            f"{X.shape}: rank {fit.rank}, whitened {fit.noise.whitened}, "
            f"{time.process_time() - start:.0f} CPU-s, {gigabytes('VmHWM') - before:.2f} GB more"
        )
