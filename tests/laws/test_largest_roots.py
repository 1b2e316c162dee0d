from unittest import mock

import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import rmtjax as rj
from rmtjax.laws import _largest_root, _law, _uncompiled
from rmtjax.laws.largest_jacobi_root import RoyRoot
from tests.laws.reference import reference


@pytest.fixture
def one_program(monkeypatch):
    """Small sizes use the program that large ones need anyway."""
    monkeypatch.setattr(_largest_root, "LEAST_CAPACITY", 512)


@pytest.fixture(params=[0, np.inf], ids=["compiled", "in NumPy"])
def either_way(request, monkeypatch, one_program):
    monkeypatch.setattr(_uncompiled, "STEPS_BEFORE_COMPILING", request.param)


def log_tails(logsf):
    return np.log(-np.expm1(logsf)), logsf


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize(
    ("name", "make", "sizes"),
    [
        ("wishart", rj.LargestWishartRoot, ["n", "p"]),
        ("jacobi", rj.LargestJacobiRoot, ["p", "n1", "n2"]),
    ],
)
@pytest.mark.usefixtures("either_way")
def test_both_tails_match_the_reference(name, make, sizes, beta):
    table = reference(f"largest_root_{name}", f"largest_root_{name}_large")
    table = table[table["beta"] == beta]
    logsf = np.array([make(*row[sizes].tolist(), beta).logsf(row["x"]) for row in table])
    assert_allclose(log_tails(logsf), np.log([table["cdf"], table["sf"]]), rtol=0, atol=1e-10)


def test_the_talks_example():
    assert_allclose(np.exp(rj.LargestWishartRoot(10, 10).logsf(42.5)), 0.05726283766193287, 1e-13)
    approximate = rj.LargestWishartRoot(10, 10, method="tracy-widom")
    assert_allclose(approximate.sf(42.5), 0.0602539, rtol=1e-6)
    assert_allclose(approximate.center_and_scale(), [38, 5.3], rtol=0.01)


@pytest.mark.usefixtures("one_program")
def test_the_talks_95_percent_points():
    for row in reference("roy_p5_95"):
        sizes = row[["p", "n1", "n2"]].tolist()
        approximate = rj.LargestJacobiRoot(*sizes, method="tracy-widom")
        assert_allclose(rj.LargestJacobiRoot(*sizes).logsf(row["x95"]), np.log(0.05), rtol=1e-12)
        assert_allclose(approximate.isf(0.05), row["x95_tw"], rtol=1e-12)
        assert_allclose(approximate.center_and_scale(), [row["mu"], row["sigma"]], rtol=1e-12)


@given(st.integers(1, 10**6), st.floats(1e-12, 1 - 1e-12), st.booleans())
def test_one_variable_or_one_row_gives_chi_square(dof, q, wide):
    law = rj.LargestWishartRoot(*((1, dof) if wide else (dof, 1)))
    x = stats.chi2.isf(q, dof)
    with mp.workdps(40):
        expected = float(mp.log(mp.gammainc(dof / 2, x / 2, regularized=True)))
    assert law.logsf(x) == pytest.approx(expected, rel=1e-10)


@pytest.mark.usefixtures("either_way")
def test_real_tails_far_past_underflow():
    """With two variables the smaller eigenvalue integrates out, and leaves one quadrature."""
    dof, law = 5, rj.LargestWishartRoot(5, 2)

    def density(x):
        inner = x * mp.gammainc(2, 0, x / 2) * 4 - mp.gammainc(3, 0, x / 2) * 8
        return x * mp.exp(-x / 2) * inner / (4 * mp.gamma(dof - 1))

    for x in (3000, 1e7):
        ratio = mp.quad(lambda t, x=x: density(x + t) / density(mp.mpf(x)), [0, 10, 100])
        assert_allclose(law.logsf(x), float(mp.log(ratio * density(mp.mpf(x)))), rtol=1e-13)
    assert_allclose(law.logsf([1e20, 1e200, 1e308]), [-5e19, -5e199, -5e307], rtol=1e-13)
    # Near zero the density is x^4 / 144.
    assert_allclose(law.logsf(1e-40), -1e-200 / 720, rtol=1e-12)


@pytest.mark.parametrize("odds", [1e-9, 0.3, 40, 1e30])
def test_complex_roy_against_a_hankel_determinant(odds):
    p, dof1, dof2 = 4, 6, 30
    with mp.workdps(1000):
        x = mp.mpf(odds) / (1 + mp.mpf(odds))
        part, whole = (
            mp.det(
                [
                    [mp.betainc(dof1 - p + 1 + i + j, dof2 - p + 1, 0, end) for i in range(p)]
                    for j in range(p)
                ]
            )
            for end in (x, 1)
        )
        expected = float(mp.log1p(-part / whole))
    law = RoyRoot.of(p, dof1, dof2, beta=2)
    assert law.logsf(odds) == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize(("p", "dof1"), [(20, 10**6), (500, 500), (500, 3500)])
@pytest.mark.usefixtures("either_way")
def test_a_root_pressed_against_one_keeps_its_digits(p, dof1, beta):
    """With dof2 = p + 2 - beta, the cdf is x^(beta p dof1 / 2)."""
    logcdf = -np.array([1e-290, 1e-8, 0.1, 1, 2.2, 3, 5])
    odds = 1 / np.expm1(-logcdf / (beta * p * dof1 / 2))
    found = log_tails(RoyRoot.of(p, dof1, p + 2 - beta, beta).logsf(odds))
    assert_allclose(found, [logcdf, np.log(-np.expm1(logcdf))], rtol=0, atol=1e-10)


def test_the_density_at_the_ends_of_the_floats():
    x = np.array([3e-308, 1e-300, 1e-100, 1e100, 1e300])
    law = rj.LargestWishartRoot(1000, 1)
    assert_allclose(law.logpdf(x), stats.chi2.logpdf(x, 1000), rtol=1e-12)


@given(st.integers(1, 30), st.integers(1, 10**9), st.integers(0, 10**9), st.floats(-30, 30))
def test_a_quantile_is_found_without_compiling(p, dof1, spare, logit):
    q = special.expit(logit)
    with mock.patch.object(_law, "_apply", None):
        for law in (rj.LargestWishartRoot(dof1, p), RoyRoot.of(p, dof1, p + spare, 1)):
            assert law.sf(law.isf(q)) == pytest.approx(q, rel=1e-8)


def test_the_compiled_search_finds_the_same_quantiles(monkeypatch):
    levels = [1e-200, 1e-9, 0.05, 0.5, 0.95, 1 - 1e-12]
    laws = [rj.LargestJacobiRoot(*sizes) for sizes in [(5, 6, 26), (20, 10**6, 22), (1, 1, 10**9)]]
    found = []
    for steps in (np.inf, 0):
        monkeypatch.setattr(_uncompiled, "STEPS_BEFORE_COMPILING", steps)
        found.append([law.isf(levels) for law in laws])
    assert_allclose(*found, rtol=1e-11)


@pytest.mark.usefixtures("one_program")
def test_digits_do_not_depend_on_earlier_calls():
    law, x = rj.LargestWishartRoot(10, 10), np.linspace(20, 60, 9)
    first = law.logsf(x)
    with mock.patch.object(_uncompiled, "evaluate", None):  # so many go to the compiled program
        assert_allclose(law.logsf(np.tile(x, (200, 1)))[0], first, rtol=1e-11)
    assert law.logsf(x).tolist() == first.tolist()


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.usefixtures("one_program")
def test_tracy_widom_is_second_order_accurate(beta):
    levels = np.array([0.9, 0.5, 0.05, 0.01])
    for p in (8, 512):
        for make, sizes in (
            (rj.LargestWishartRoot, (2 * p, p)),
            (rj.LargestJacobiRoot, (p, 2 * p, 4 * p)),
        ):
            x = make(*sizes, beta, "tracy-widom").isf(levels)
            assert abs(np.exp(make(*sizes, beta).logsf(x)) - levels).max() < 0.25 * p ** (-2 / 3)


def test_the_approximation_takes_over_only_where_it_holds():
    assert rj.LargestWishartRoot(10**6, 2048)._root().capacity
    assert not rj.LargestWishartRoot(10**6, 2049)._root().capacity
    assert not rj.LargestJacobiRoot(3000, 3000, 6000)._root().capacity
    assert rj.LargestJacobiRoot(3000, 3000, 3010)._root().capacity


@pytest.mark.usefixtures("one_program")
def test_draws_follow_the_exact_laws():
    for law in (rj.LargestWishartRoot(4, 9), rj.LargestJacobiRoot(5, 3, 12)):
        assert stats.kstest(np.exp(law.logsf(law.sample(0, 600))), "uniform").pvalue > 0.01


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize(("dof", "p"), [(9, 2), (9, 5), (10, 10), (5, 40)])
def test_the_root_over_the_trace_has_its_level(rng, dof, p, beta):
    data = rng.standard_normal((30_000, min(dof, p), max(dof, p), beta))
    data = data.view(complex if beta == 2 else float)[..., 0]
    values = np.linalg.eigvalsh(data @ data.conj().mT)
    logsf = rj.RootOverTrace(dof, p, beta).logsf(values[:, -1] / values.sum(1))
    for alpha in (0.01, 0.05):
        assert 0.8 < np.mean(logsf < np.log(alpha)) / alpha < 1.2


@pytest.mark.parametrize("dof", [5, 100, 1e6])
def test_the_root_over_the_trace_far_out_for_two_variables(dof):
    u = np.array([0.9, 0.999, 1 - 1e-12])
    exact = (dof - 1) / 2 * np.log(4 * u * (1 - u))
    assert_allclose(rj.RootOverTrace(dof, 2).logsf(u), exact, rtol=0.05)


def test_the_root_over_the_trace_in_float32_at_a_million_degrees_of_freedom():
    dof, p = np.array([1e6, 1e6, 1e6, 3]), np.array([2, 1000, 1e6, 1e6])
    x = np.array([rj.RootOverTrace(*sizes).isf(0.01) for sizes in zip(dof, p, strict=True)])
    assert_allclose(rj.RootOverTrace(dof, p).sf(jnp.array(x, "f4")), 0.01, rtol=0.01)
