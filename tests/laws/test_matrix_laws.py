import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import rmtjax as rj
from tests.lowering import assert_lowers_for_accelerators

SCALE = np.array([[2.0, 0.5], [0.5, 1.0]])
COMPLEX_SCALE = np.array([[2.0, 0.5 + 0.7j], [0.5 - 0.7j, 1.0]])


def test_the_real_wishart_density_is_scipys():
    law = stats.wishart(4.5, SCALE)
    W = law.rvs(3, random_state=0)
    expected = law.logpdf(W.T).tolist()
    result = rj.Wishart(4.5, SCALE).logpdf([*W, -W[0], np.triu(W[0] + 9)])
    assert_allclose(result, [*expected, -np.inf, np.nan], rtol=1e-13)


def test_the_complex_wishart_density_is_goodmans():
    W = np.array([[3.0, 1 - 1j], [1 + 1j, 4.0]])
    dets = np.linalg.det([W, COMPLEX_SCALE]).real
    trace = np.trace(np.linalg.solve(COMPLEX_SCALE, W)).real
    expected = dets[0] ** 3 * np.exp(-trace) / (np.pi * 24 * 6 * dets[1] ** 5)
    assert_allclose(rj.Wishart(5, COMPLEX_SCALE).logpdf(W), np.log(expected), rtol=1e-13)


@pytest.mark.parametrize(("dof", "scale"), [(1, SCALE), (4.5, SCALE), (3, COMPLEX_SCALE)])
def test_wishart_draws_have_the_mean_and_the_chi_square_margins(dof, scale):
    law = rj.Wishart(dof, scale)
    draws, v = law.sample(0, 4000), np.array([1.0, -2.0])
    assert (abs(draws.mean(0) - law.mean()) < 4 * draws.std(0) / 4000**0.5).all()
    assert np.linalg.matrix_rank(draws[0]) == min(dof, 2)
    margin = law.beta * (v @ draws @ v / (v @ scale @ v)).real
    assert stats.kstest(margin, stats.chi2(law.beta * dof).cdf).pvalue > 0.01


def test_the_wishart_likelihood_peaks_at_the_sample_covariance():
    def log_likelihood(scale):
        return rj.Wishart(7, scale).logpdf(7 * SCALE)

    scale = jnp.array(SCALE)
    assert_allclose(jax.jit(jax.grad(log_likelihood))(scale), 0, atol=1e-5)
    assert_lowers_for_accelerators(
        lambda law, key: law.logpdf(law.sample(key)), rj.Wishart(7, scale), jax.random.key(0)
    )


def ordered_pairs(low, high):
    """A product Gauss rule on low < y < x < high, in angles that smooth the ends."""
    nodes, weights = np.polynomial.legendre.leggauss(110)
    angle = np.pi / 4 * (nodes + 1)
    u, du = np.sin(angle) ** 2, np.pi / 4 * np.sin(2 * angle) * weights
    x, y = np.broadcast_arrays(u[:, None], u[:, None] * u)
    return low + (high - low) * np.stack([x, y], -1), (high - low) ** 2 * x * du[:, None] * du


@pytest.mark.parametrize("beta", [1, 2, 4])
@pytest.mark.parametrize(
    ("make", "ends"),
    [
        (lambda beta: rj.Hermite(2, beta), (-10, 10)),
        (lambda beta: rj.Laguerre(2, 4, beta), (0, 70)),
        (lambda beta: rj.Jacobi(3, 2, 6, beta), (0, 1)),
    ],
    ids=["Hermite", "Laguerre", "Jacobi"],
)
def test_joint_densities_integrate_to_one_and_describe_their_draws(make, ends, beta):
    law, (points, weights) = make(beta), ordered_pairs(*ends)
    mass = np.exp(law.logpdf(points)) * weights
    assert_allclose(mass.sum(), 1, rtol=1e-8)
    if beta == 4:  # the samplers have their own tests; this one is of the scale
        draws = law.sample(0, 4000)
        assert (abs(draws.mean(0) - np.tensordot(mass, points)) < 4 * stats.sem(draws)).all()


@pytest.mark.parametrize(
    "law", [rj.Hermite(4, 2), rj.Laguerre(7, 4, 2), rj.Jacobi(4, 6, 9, 2)], ids=repr
)
def test_the_kernels_determinant_is_the_joint_density(law):
    x = np.array([0.7, 0.1, 0.95, 0.4])
    assert_allclose(np.linalg.slogdet(law.kernel(x[:, None], x))[1], law.logpdf(x), atol=1e-6)
    assert_lowers_for_accelerators(jax.grad(lambda x: law.logpdf(x) + law.kernel(x, x).sum()), x)


@pytest.mark.parametrize(
    "law",
    [rj.Hermite(5), rj.Hermite(1), rj.Laguerre(4, 4), rj.Laguerre(3, 6), rj.Jacobi(4, 7, 5)],
    ids=repr,
)
def test_the_real_kernels_determinant_is_the_joint_density_squared(law):
    x = np.array([0.7, 0.1, 0.95, 0.4, -1.3])[: law.size] * (1 if law._ends[1] == 1 else 3)
    blocks = law.kernel(x[:, None], x).transpose(0, 2, 1, 3).reshape(2 * law.size, -1)
    assert_allclose(np.linalg.slogdet(blocks)[1], 2 * law.logpdf(x), atol=1e-8)


@pytest.mark.parametrize("p", [1000, 1001])
def test_a_large_real_kernel_gives_the_exact_tail(p):
    """Far out, the mean number of eigenvalues above t is the chance that the largest is."""
    law, root = rj.Laguerre(2000, p), rj.LargestWishartRoot(2000, p)
    nodes, weights = np.polynomial.legendre.leggauss(40)
    x = root.isf(1e-5) + 150 * (nodes + 1)
    assert_allclose(150 * weights @ law.kernel(x, x)[:, 0, 0], 1e-5, rtol=1e-6)
    assert_lowers_for_accelerators(jax.grad(lambda x: law.kernel(x, x + 1).sum()), x)


def test_a_large_kernel_gives_the_limit_law_where_its_weight_underflows():
    x = np.array([-1.0, 0.5, 2.0, 3.5, 6.0])
    density = rj.Laguerre(1000, 1000, beta=2).kernel(1000 * x, 1000 * x)
    assert_allclose(density, rj.MarchenkoPastur(1).pdf(x), rtol=5e-3, atol=1e-100)


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_the_surmise_is_a_chi_law(beta):
    chi = stats.chi(beta + 1, scale=1 / stats.chi(beta + 1).mean())
    s = np.array([1e-20, 0.3, 0.999, 1.001, 3, 12])
    assert_allclose(rj.WignerSurmise(beta).sf(s), chi.sf(s), rtol=1e-12)
    assert_allclose(rj.WignerSurmise(beta).cdf(s), chi.cdf(s), rtol=1e-12)


@pytest.mark.parametrize(
    ("beta", "mean"),
    [(1, 4 - 2 * 3**0.5), (2, 2 * 3**0.5 / np.pi - 0.5), (4, 32 * 3**0.5 / (15 * np.pi) - 0.5)],
)
def test_spacing_ratios_have_the_published_means(beta, mean):
    assert_allclose(rj.SpacingRatio(beta).mean(), mean, rtol=1e-12)


def test_ratios_of_3_by_3_matrices_follow_their_law(rng):
    entries = rng.standard_normal((3000, 3, 3))
    ratios = rj.spacing_ratios(np.linalg.eigvalsh(entries + entries.mT))
    assert stats.kstest(ratios[:, 0], rj.SpacingRatio().cdf).pvalue > 0.01
    assert_allclose(jax.jit(rj.spacing_ratios)(jnp.array([3.0, 0, 1, 1, 1])), 0)


def closed_form_hciz(a, b):
    """At 400 digits, with ties parted by 1e-17."""
    with mp.workdps(400):
        a, b = ([mp.mpf(x) + mp.mpf("1.2345e-17") * i for i, x in enumerate(v)] for v in (a, b))
        pairs = ((a[i] - a[j]) * (b[i] - b[j]) / (j + 1) for i in range(len(a)) for j in range(i))
        return float(mp.log(mp.det([[mp.exp(x * y) for y in b] for x in a]) / mp.fprod(pairs)))


FOUR = st.lists(
    st.sampled_from([0, 1, 1 + 1e-9]) | st.integers(-800, 800).map(lambda k: k / 100),
    min_size=4,
    max_size=4,
)


@given(FOUR, FOUR)
def test_hciz_matches_its_closed_form_at_ties_too(a, b):
    assert rj.log_hciz(a, b) == pytest.approx(closed_form_hciz(a, b), rel=1e-12, abs=1e-12)


def test_hciz_has_a_gradient_at_a_tie_and_isolates_a_bad_member():
    a, b = np.array([1.0, 1.0, 0.0]), [2.0, 2.0, -1.0]
    steps = 1e-5 * np.eye(3)
    expected = [(closed_form_hciz(a + h, b) - closed_form_hciz(a - h, b)) / 2e-5 for h in steps]
    gradients = jax.jit(jax.vmap(jax.grad(rj.log_hciz), (0, None)))(
        jnp.array([a, a * np.nan]), jnp.array(b)
    )
    assert_allclose(gradients[0], expected, rtol=1e-4)
    assert_lowers_for_accelerators(rj.log_hciz, a, a)


@pytest.mark.parametrize("spike", [0.2, 1.0, 30.0])
def test_james_ratio_for_two_real_variables_is_a_bessel_function(spike):
    values, pull = np.array([2.5, 0.7]), 20 / 2 * (1 - 1 / spike)
    expected = np.log(special.i0(pull * 0.9)) + pull * 1.6 - 10 * np.log(spike)
    assert_allclose(rj.james_log_ratio(values, spike, 20), expected, atol=1e-8)


@pytest.mark.parametrize("spikes", [[3.0], [3.0, 3.0, 0.5]])
def test_james_ratio_for_complex_data(spikes):
    values, population = np.array([4.0, 2.0, 0.5, 0.0]), np.r_[spikes, [1] * (4 - len(spikes))]
    expected = (
        closed_form_hciz(-1 / population, 3 * values) + 3 * (values - np.log(population)).sum()
    )
    assert_allclose(rj.james_log_ratio(values, spikes, 3, beta=2), expected, atol=1e-8)
    assert_lowers_for_accelerators(
        jax.grad(lambda s: rj.james_log_ratio(values, s, 3, 2)), jnp.array(spikes)
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rj.Wishart(0.5, SCALE), "whole number, or above"),
        (lambda: rj.Wishart(3, -SCALE), "positive definite"),
        (lambda: rj.Wishart(3, np.triu(SCALE)), "not symmetric"),
        (lambda: rj.Wishart(3, [1, 2]), "square"),
        (lambda: rj.Wishart(1, SCALE).logpdf(SCALE), "no density"),
        (lambda: rj.Wishart(3, SCALE).logpdf(COMPLEX_SCALE), "beta=2"),
        (lambda: rj.Laguerre(2, 4).logpdf([1, 2, 0, 0]), "the 2 real eigenvalues"),
        (lambda: rj.Jacobi(4, 5, 3), "dof2"),
        (lambda: rj.Hermite(3, 4).kernel(0, 0), "beta 1 or 2"),
        (lambda: rj.spacing_ratios([1, 2]), "three or more"),
        (lambda: rj.spacing_ratios([1, 2, np.inf]), "finite"),
        (lambda: rj.log_hciz([1, 2], [1]), "one length"),
        (lambda: rj.log_hciz([1e9, 0, 0, 0], [1, 2, 3, 4]), "at most 1e7"),
        (lambda: rj.james_log_ratio([1, 2, 3], [2, 2], 5), "one spike"),
        (lambda: rj.james_log_ratio([1, 2], -1, 5), "positive"),
    ],
)
def test_bad_input_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
