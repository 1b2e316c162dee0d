import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rmtjax as rj
from rmtjax._core import blocks
from rmtjax.linalg.recognition import is_covariance
from tests.lowering import assert_lowers_for_accelerators


def moments_of(X, **options):
    return rj.Moments.empty(np.shape(X)[-1]).update(X, **options)


@given(st.lists(st.integers(0, 30), max_size=5), st.sampled_from([0, 3, 1e9]), st.booleans())
def test_any_split_into_batches_gives_numpys_covariance(cuts, mean, is_complex):
    X = np.random.default_rng(0).standard_normal((30, 4)).view(complex if is_complex else float)
    X = np.c_[X + mean, np.full(30, 0.1)]
    found = sum(moments_of(batch) for batch in np.split(X, sorted(cuts)))
    assert found.dof == 29
    assert_allclose(found.mean, X.mean(0), rtol=1e-13)
    assert_allclose(found.covariance, np.cov((X - X[0]).T), atol=1e-13)
    assert not found.covariance[-1].any()
    assert_allclose(found.about_zero().covariance, X.T @ X.conj() / 30, rtol=1e-12)


@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray, sparse.csr_array])
def test_weights_are_numpys_and_a_zero_hides_its_row(rng, monkeypatch, kind):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 30)
    X, weights = 5 + rng.standard_normal((40, 3)), np.r_[np.zeros(12), rng.random(28)]
    expected = np.cov(X.T, aweights=weights)
    X[0] = np.nan
    found = moments_of(kind(X), weights=weights)
    assert_allclose(found.covariance, expected, atol=1e-5 if kind is jnp.asarray else 1e-13)
    assert found.count == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_float32_keeps_its_digits_through_a_long_scan_with_a_large_mean(rng):
    X = (
        1e4 + rng.standard_normal((100_000, 2, 3)) + np.linspace(0, 1, 100_000)[:, None, None]
    ).astype("f4")

    def accumulate(batches):
        return jax.lax.scan(lambda m, x: (m.update(x), None), rj.Moments.empty(3), batches)[0]

    found, rows = jax.jit(accumulate)(X), X.reshape(-1, 3).astype(float)
    assert found.covariance.dtype == np.float32
    assert_allclose(found.covariance, np.cov(rows.T), atol=4 * np.finfo("f4").eps)
    assert_allclose(found.mean, rows.mean(0), rtol=np.finfo("f4").eps)
    many = rj.Moments.from_covariance(jnp.eye(3), 2**25 - 1)
    for row in X[:8, :1]:
        many = many.update(row)
    assert many.sums.rounded.weight == 2**25 + 8
    assert_lowers_for_accelerators(accumulate, X[:2])


def test_stacks_merge_by_sum_and_psum_and_have_a_gradient(rng):
    X = 100 + rng.standard_normal((4, 10, 3))
    rows = X.reshape(40, 3)
    assert_allclose(moments_of(X).covariance[2], np.cov(X[2].T), atol=1e-13)
    assert_allclose(moments_of(X).sum().covariance, np.cov(rows.T), atol=1e-13)

    def trace(X):
        merge = jax.vmap(lambda x: moments_of(x).psum("i"), out_axes=None, axis_name="i")
        return merge(X).covariance.trace()

    value, slope = jax.jit(jax.value_and_grad(trace))(jnp.asarray(X))
    assert value == pytest.approx(rows.var(0, ddof=1).sum(), rel=1e-5)
    assert_allclose(slope, 2 * (X - rows.mean(0)) / 39, atol=1e-5)


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
@pytest.mark.parametrize("center", [True, False])
def test_the_spectrum_of_moments_is_the_tables(rng, shape, center):
    X = 1 + rng.standard_normal(shape)
    expected = rj.spectrum(X, center)
    for moments in moments_of(X), rj.Moments.from_covariance(np.cov(X.T), len(X) - 1, X.mean(0)):
        found = rj.spectrum(moments, center)
        assert_allclose(found.eigenvalues, expected.eigenvalues, atol=1e-12)
        assert (found.dof, found.p) == (expected.dof, expected.p)


def test_columns_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.standard_normal((30, 3)), columns=list("abc"))
    turned = frame[list("cab")]
    found = moments_of(frame[:10]).update(turned[10:20]) + moments_of(turned[20:])
    pd.testing.assert_frame_equal(found.labelled("covariance"), frame.cov())
    given = rj.Moments.from_covariance(frame.cov().loc[list("bca")], 29, turned.mean())
    pd.testing.assert_frame_equal(given.labelled("covariance"), frame.cov())
    pd.testing.assert_series_equal(given.labelled("mean"), frame.mean())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rj.Moments.empty(0), "number of columns"),
        (lambda: moments_of([[1, np.nan]]), r"X\[0, 1\] is nan.*cannot hold gaps"),
        (lambda: moments_of([[1e200], [-1e200]]), "overflow"),
        (lambda: rj.Moments.empty(3).update(np.ones((4, 2))), "2 columns"),
        (lambda: rj.Moments.empty(3) + rj.Moments.empty(2), "cannot be merged"),
        (lambda: moments_of(np.ones((2, 3)), weights=[1, -1]), "positive"),
        (lambda: moments_of(np.ones((2, 3)), weights=[1]), "each row"),
        (lambda: rj.spectrum(rj.Moments.empty(3)), "returns new moments"),
        (lambda: rj.Moments.from_covariance([[1, 0], [0.5, 1]], 9), "symmetric"),
        (lambda: rj.Moments.from_covariance(np.eye(2), 0), "dof"),
        (lambda: rj.spectrum([[1, 0.5], [0.5, 1]]), "from_covariance"),
        (lambda: rj.Spectrum([3, 2], trace=9), "needs dof and p"),
        (lambda: rj.Spectrum([3, 2], dof=50, p=5, trace=4), "between 5 and 11"),
        (lambda: rj.Spectrum([3, 2], dof=50, p=5, trace=12), "between 5 and 11"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_the_top_of_a_spectrum_leaves_the_rest_unknown():
    found = jax.tree.map(lambda leaf: leaf, rj.Spectrum([2, 3], dof=50, p=4, trace=7))
    assert_array_equal(found.eigenvalues, [3, 2, np.nan, np.nan])
    assert (found.trace, found.p) == (7, 4)


def test_covariances_are_told_from_square_tables(rng):
    X = rng.standard_normal((8, 8)) * np.geomspace(1e-6, 1e6, 8)
    R = np.corrcoef(X.T)
    half = np.where(np.tri(8), R, np.nan)
    assert is_covariance(np.array([np.cov(X.T), R.round(2), half, np.eye(8)])).all()
    distances = abs(X[:, [0]] - X[:, 0])
    assert not is_covariance(
        np.array([X, abs(X), distances, np.ones((8, 8)), 0 * X, 1000 + R + np.tri(8)])
    ).any()
