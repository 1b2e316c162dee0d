"""False alarms, coverage, bias and power of `fit_spikes` on white noise.

python -m benchmarks.fit_accuracy
"""

import jax
import numpy as np

import rmtjax as rj
from benchmarks.timing import print_header, print_row

DRAWS = 2000
# Rows, columns and spikes, as multiples of the threshold 1 + sqrt(p / n).
DESIGNS = [
    (100, 50, [2]),
    (100, 50, [8, 4, 2]),
    (400, 100, [4, 2]),
    (50, 200, [6, 2]),
    (1000, 10, [4, 2]),
    (100, 50, [1.0]),
    (100, 50, [1.25]),
    (100, 50, [3, 3]),
    (100, 50, [2, 2, 2]),
    (100, 50, [1.3, 1.3, 1.3]),
    (200, 40, [3] * 6),
    (100_000, 200, [4, 2]),
    (4000, 2000, [2]),
]


def spectra(seed, n, p, spikes=(), draws=DRAWS):
    values = rj.simulate.wishart_eigenvalues(seed, n - 1, p, draws, spikes)
    return rj.Spectrum(values, dof=n - 1, p=p)


def false_alarms():
    print_header("rows x columns", "found at alpha = 0.01", "at 0.05")
    for seed, (n, p) in enumerate([(10, 5), (20, 20), (200, 2), (100, 25), (27, 104), (400, 100)]):
        white = spectra(seed, n, p, draws=10 * DRAWS)
        rates = (np.mean(rj.estimate_rank(white, alpha) > 0) for alpha in (0.01, 0.05))
        print_row(f"{n} x {p}", *(f"{rate:.2%}" for rate in rates))


def coverage():
    single = jax.jit(lambda s, k: rj.fit_spikes(s, k).confidence_interval(), static_argnums=1)
    print_header("rows x columns", "spikes / threshold", "95% intervals cover", "noise bias")
    for seed, (n, p, multiples) in enumerate(DESIGNS):
        spikes = np.multiply(multiples, 1 + (p / n) ** 0.5)
        spectrum = spectra(seed, n, p, spikes, DRAWS if p < 1000 else DRAWS // 4)
        fit, name = rj.fit_spikes(spectrum, rank=len(spikes)), f"{n} x {p}"
        low, high = fit.confidence_interval()
        if n > 1000:
            low, high = single(jax.tree.map(np.float32, spectrum), len(spikes))
            name += ", float32 under jit"
        covered = np.mean((low < spikes) & (spikes < high), 0)
        shares = ", ".join(f"{share:.1%}" for share in covered)
        print_row(name, str(multiples)[1:-1], shares, f"{fit.noise_variance.mean() - 1:+.2%}")


def power():
    rng = np.random.default_rng(0)
    print_header("rows x columns", "spike", "direction", 'noise="white"', 'noise="auto"')
    for n, p, spike in [(20, 20, 6), (100, 50, 2.5), (100, 50, 4), (200, 10, 1.7), (60, 200, 4.5)]:
        along_a_column = rng.standard_normal((2 * DRAWS, n, p))
        along_a_column[..., 0] *= spike**0.5
        turned = along_a_column @ np.linalg.qr(rng.standard_normal((p, p)))[0]
        for name, X in ("one column", along_a_column), ("random", turned):
            found = (np.mean(rj.estimate_rank(X, noise=noise) > 0) for noise in ("white", "auto"))
            print_row(f"{n} x {p}", spike, name, *(f"{share:.1%}" for share in found))


if __name__ == "__main__":
    false_alarms()
    coverage()
    power()
