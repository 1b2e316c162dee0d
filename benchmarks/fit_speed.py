"""The time of `fit_spikes`: beside scikit-learn, at high rank, with its checks, and at first.

python -m benchmarks.fit_speed [genotypes.npz]
"""

import subprocess
import sys
import time

import numpy as np

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

rng = np.random.default_rng(0)
FIRST_CALLS = """
import time
start = time.perf_counter()
import numpy as np, rmtjax as rj
for n, p, rank in (400, 100, None), (333, 77, None), (90, 700, 7):
    X = np.random.default_rng(0).standard_normal((n, p))
    X[:, 0] *= 4
    rj.fit_spikes(X, rank).confidence_interval()
    print(f"{time.perf_counter() - start:.2f} s")
    start = time.perf_counter()
"""


def spiked(*shape, spikes=(10, 6, 4)):
    *batch, n, p = shape
    directions = np.linalg.qr(rng.standard_normal((p, len(spikes))))[0].T
    scores = rng.standard_normal((*batch, n, len(spikes))) * np.sqrt(np.subtract(spikes, 1))
    return rng.standard_normal(shape) + scores @ directions


def once(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def beside_scikit_learn():
    try:
        from sklearn.decomposition import PCA
    except ImportError:
        return print("Skipped: scikit-learn")
    print_header("Data", "rmtjax, ms", 'PCA("mle"), ms', "Ratio")
    one, stack, timed = spiked(400, 200), spiked(1000, 100, 50), 25
    cases = {
        "400 x 200": (one, one[None]),
        f"1,000 of 100 x 50 (peer scaled from {timed})": (stack, stack[:timed]),
    }
    for name, (X, sample) in cases.items():
        contenders = {
            "ours": lambda X=X: rj.fit_spikes(X),
            "peer": lambda sample=sample: [PCA("mle").fit(x).components_ for x in sample],
        }
        ours, peer = race(contenders, least_rounds=1).values()
        peer *= X.size / sample.size
        print_row(name, round(1e3 * ours, 1), round(1e3 * peer), f"{peer / ours:.0f}")


def cost_of_the_checks():
    strengths = {"no spike": (), "spikes 10, 6, 4": (10, 6, 4), "40, 25, 15": (40, 25, 15)}
    print_header('White data: "auto" over "white"', *strengths)
    for shape in (100, 50), (400, 200), (60, 2000), (20000, 100), (1000, 100, 50):
        ratios = []
        for spikes in strengths.values():
            X = spiked(*shape, spikes=spikes)
            calls = {n: lambda X=X, n=n: rj.fit_spikes(X, noise=n) for n in ("white", "auto")}
            white, auto = race(calls, 0.3, 3).values()
            ratios.append(f"{auto / white:.1f}, of {1e3 * white:.3g} ms")
        print_row(" x ".join(map(str, shape)), *ratios)


def high_rank():
    X = spiked(4000, 2000, spikes=np.geomspace(100, 4, 50))
    seconds, fit = once(lambda: rj.fit_spikes(X))
    print(f"\n4000 x 2000: rank {fit.rank} in {seconds:.1f} s", end=", ")
    print(f"and its intervals in {once(fit.confidence_interval)[0]:.1f} s")


def genotypes(path):
    """The file holds `genotypes`, with -1 for missing."""
    G = np.load(path)["genotypes"].astype(float)
    svd = once(lambda: np.linalg.svd(G, full_matrices=False))[0]
    seconds, fit = once(lambda: rj.fit_spikes(np.where(G < 0, np.nan, G)))
    print(f"\n{G.shape} genotypes: rank {fit.rank} in {seconds:.1f} s, {seconds / svd:.1f} SVDs")


def first_calls():
    run = subprocess.run(
        [sys.executable, "-c", FIRST_CALLS], capture_output=True, text=True, check=True
    )
    print_header("New process, import included", "New shape", "New shape and rank")
    print_row(*run.stdout.splitlines())


if __name__ == "__main__":
    beside_scikit_learn()
    cost_of_the_checks()
    high_rank()
    first_calls()
    for path in sys.argv[1:]:
        genotypes(path)
