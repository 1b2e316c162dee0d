"""Each sampler against dense matrices, by Kolmogorov-Smirnov with fixed seeds."""

import numpy as np
import pytest
from scipy import linalg, stats

import rmtjax as rj
from rmtjax.simulate import edge, hermite_eigenvalues, jacobi_eigenvalues, wishart_eigenvalues

DRAWS = 4000


def dense_wishart(rng, dof, p, spikes=(), beta=1):
    if beta == 1 and dof > 100:
        W = stats.wishart(dof, np.eye(p)).rvs(DRAWS, rng)
    else:
        X = rng.standard_normal((DRAWS, dof, p, beta)) @ np.array([1, 1j][:beta]) / beta**0.5
        W = X.conj().mT @ X
    roots = np.sqrt([*spikes, *[1] * (p - len(spikes))])
    return roots[:, None] * W * roots


def assert_same_law(found, dense):
    """Of each eigenvalue, the top gap and the sum; 0.5% false alarms over all of them."""
    dense = np.sort(dense.real)[:, ::-1][:, : found.shape[1]]
    features = [np.c_[w, w.sum(1), w[:, 0] - w[:, 1]] for w in (found, dense)]
    pvalues = stats.ks_2samp(*features, method="asymp").pvalue
    assert pvalues.min() > 0.005 / len(pvalues)


@pytest.mark.parametrize(
    ("dof", "p", "spikes", "beta"),
    [
        (6, 6, [1], 1),
        (6, 6, [2], 1),  # at the transition
        (6, 6, [0.2], 1),
        (6000, 6, [1.05], 1),
        (4, 15, [5], 2),
        (12, 6, [3, 3, 3], 1),
        (12, 6, [0.1, 4, 0], 1),
        (4, 9, [6, 2], 2),
        (3, 5, [5, 4, 3, 2, 0.1], 1),  # a general population
    ],
)
def test_wishart_matches_dense_matrices(rng, dof, p, spikes, beta):
    found = wishart_eigenvalues(0, dof, p, DRAWS, spikes, beta=beta)
    assert found.shape == (DRAWS, min(dof, p))
    dense = np.linalg.eigvalsh(dense_wishart(rng, dof, p, spikes, beta)) / dof
    assert_same_law(found[:, : p - spikes.count(0)], dense)


@pytest.mark.parametrize(("p", "dof1", "dof2", "beta"), [(4, 4, 4, 1), (7, 3, 9, 2)])
def test_jacobi_matches_dense_matrices(rng, p, dof1, dof2, beta):
    H, E = (dense_wishart(rng, dof, p, beta=beta) for dof in (dof1, dof2))
    found = jacobi_eigenvalues(0, p, dof1, dof2, DRAWS, beta=beta)
    assert found.shape == (DRAWS, min(p, dof1))
    assert_same_law(found, np.linalg.eigvals(np.linalg.solve(H + E, H)))


@pytest.mark.parametrize("beta", [1, 2])
def test_hermite_matches_dense_matrices(rng, beta):
    G = rng.standard_normal((DRAWS, 5, 5, beta)) @ np.array([1, 1j][:beta])
    dense = np.linalg.eigvalsh(G + G.conj().mT) / (2 * beta * 5) ** 0.5
    assert_same_law(hermite_eigenvalues(0, 5, DRAWS, beta=beta), dense)


@pytest.mark.parametrize("beta", [0.01, 0.7])
def test_any_beta_gives_the_known_laws_of_sums(beta):
    trace = wishart_eigenvalues(0, 5.5, 6, DRAWS, [1], beta=beta).sum(1) * 5.5 * beta
    assert stats.kstest(trace, stats.chi2(beta * 5.5 * 6).cdf).pvalue > 1e-3
    squares = (hermite_eigenvalues(0, 5, DRAWS, beta=beta) ** 2).sum(1) * beta * 5 / 2
    assert stats.kstest(squares, stats.chi2(5 + 10 * beta).cdf).pvalue > 1e-3
    means = jacobi_eigenvalues(0, 4, 4, 6.5, DRAWS, beta=beta).mean(1)
    assert stats.ttest_1samp(means, 4 / 10.5).pvalue > 1e-3


@pytest.mark.parametrize(("dof", "p"), [(400, 200), (150, 150), (150_000, 150), (140, 900)])
def test_top_wishart_eigenvalue_has_the_exact_law(dof, p):
    found = wishart_eigenvalues(1, dof, p, 1000, top=1)[:, 0] * dof
    assert stats.kstest(found, rj.LargestWishartRoot(dof, p).cdf).pvalue > 1e-3


def test_top_jacobi_eigenvalue_has_the_exact_law():
    found = jacobi_eigenvalues(1, 100, 300, 500, 1000, top=1)[:, 0]
    assert stats.kstest(found, rj.LargestJacobiRoot(100, 300, 500).cdf).pvalue > 1e-3


def test_a_million_variables_give_tracy_widom():
    p = 10**6
    found = (hermite_eigenvalues(0, p, 1000, top=1, beta=2)[:, 0] - 2) * p ** (2 / 3)
    assert stats.kstest(found, rj.TracyWidom(2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("spikes", "beta"), [([0.1], 1), ([9, 1.7, 1.7], 1), ([3, 0.5], 2)])
def test_top_eigenvalues_are_those_of_the_whole_spectrum(spikes, beta):
    """The same seed gives the same matrices, so this sees the cut and the band solver."""
    whole = wishart_eigenvalues(0, 600, 300, 16, spikes, beta=beta)
    top = wishart_eigenvalues(0, 600, 300, 16, spikes, top=4, beta=beta)
    np.testing.assert_allclose(top, whole[:, :4], rtol=1e-12)


@pytest.mark.parametrize("beta", [0.2, 1, 4])
@pytest.mark.parametrize("top", [1, 30])
@pytest.mark.parametrize("sizes", [(2000, 2000), (2e6, 2000), (2000, 9000), (2000, 3000, 4000)])
def test_cut_changes_no_eigenvalue(rng, sizes, top, beta):
    def chi2(first):
        return rng.chisquare(beta * np.maximum(first - np.arange(2000), 1e-9))

    is_wishart = len(sizes) == 2
    length = (edge.wishart_length if is_wishart else edge.jacobi_length)(*sizes)
    rows = edge.rows_needed(2000, length, top, beta, np.float64)
    assert rows < 2000
    for _ in range(2):
        if is_wishart:
            a2, b2 = chi2(sizes[0]), chi2(sizes[1] - 1)
        else:
            p, dof1, dof2 = sizes
            g, h = 1 / (1 + chi2(dof2) / chi2(dof1)), chi2(p - 1)
            h /= h + chi2(dof1 + dof2 - p)
            a2, b2 = g * np.r_[1, 1 - h[:-1]], (1 - g) * h
        d, e = a2 + b2, np.sqrt(b2[:-1] * a2[1:])
        cut, whole = (
            linalg.eigvalsh_tridiagonal(d[:m], e[: m - 1], "i", (m - top, m - top))
            for m in (rows, 2000)
        )
        np.testing.assert_allclose(cut, whole, rtol=1e-14)
