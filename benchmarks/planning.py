"""Power beside the rejection rate of simulated tests: python -m benchmarks.planning"""

import time

import numpy as np

import rmtjax as rj
from benchmarks.timing import print_header, print_row

DRAWS = 100_000
rng = np.random.default_rng(0)


def spike_errors(dof, p, alpha):
    """At 0.5 to 5 times the distance from 1 to the transition."""
    spikes = 1 + np.sqrt(p / dof) * np.array([0.5, 1, 1.2, 1.5, 2, 5])
    draws = rj.simulate.wishart_eigenvalues(1, dof, p, DRAWS, spikes[:, None], top=1)
    rates = (draws[..., 0] * dof > rj.LargestWishartRoot(dof, p).isf(alpha)).mean(-1)
    return rj.power(spikes, dof, p, alpha) - rates


def limit_law_error(size):
    """The largest along a power curve through the transition, for a square table."""
    unit, theta = (2 * size**-0.5) ** (-2 / 3), np.exp(np.linspace(-4, 6, 41) * size ** (-1 / 3))
    limit = rj.SpikedTracyWidom(unit * (1 - theta) / theta**0.5).sf(rj.TracyWidom().isf(0.05))
    return abs(limit - rj.power(1 + theta, size, size)).max()


def roy_rate(Y, basis, alpha):
    """Dense: the share of stacks `Y` whose part in the span of `basis` is significant."""
    (dof, p), dof1 = Y.shape[-2:], basis.shape[-1]
    explained = basis.mT @ Y
    roots = rj.eigvalsh(explained.mT @ explained, Y.mT @ Y)[:, -1]
    return (roots > rj.LargestJacobiRoot(p, dof1, dof - dof1).isf(alpha)).mean()


def manova_error(noncentrality, p, dof1, dof2, alpha=0.05, draws=DRAWS):
    Y = rng.standard_normal((draws, dof1 + dof2, p))
    Y[:, 0, 0] += noncentrality**0.5
    rate = roy_rate(Y, np.eye(dof1 + dof2, dof1), alpha)
    return rj.manova_power(noncentrality, p, dof1, dof2, alpha) - rate


def cca_error(correlation, p, q, dof, alpha=0.05, draws=DRAWS):
    X, Y = (rng.standard_normal((draws, dof, size)) for size in (q, p))
    Y[..., 0] += X[..., 0] * correlation / (1 - correlation**2) ** 0.5
    rate = roy_rate(Y, np.linalg.qr(X)[0], alpha)
    return rj.cca_power(correlation, p, q, dof, alpha) - rate


def main():
    print_header("Test", "Largest error")
    for design in [
        (1, 3, 0.05),
        (10, 10, 0.05),
        (20, 500, 0.01),
        (10**4, 10, 1e-4),
        (2000, 1000, 0.05),
    ]:
        print_row(f"spike; dof, p, alpha = {design}", abs(spike_errors(*design)).max())
    for design in [(20, 5, 2, 57), (15, 3, 8, 12), (300, 6, 1, 7)]:
        print_row(f"MANOVA; noncentrality, p, dof1, dof2 = {design}", abs(manova_error(*design)))
    for design in [(0.6, 4, 6, 40), (0.9, 3, 2, 8), (0.99, 1, 1, 2)]:
        print_row(f"CCA; correlation, p, q, dof = {design}", abs(cca_error(*design)))
    print_header("dof and p", "Largest error of the limit law")
    for size in (100, 1000, 10**4, 10**6):
        print_row(size, limit_law_error(size))
    print_header("p", "dof for a spike of 1.5", "CPU seconds")
    for p in (10, 1000, 10**6):
        start = time.process_time()
        print_row(p, rj.sample_size(1.5, p), time.process_time() - start)


if __name__ == "__main__":
    main()
