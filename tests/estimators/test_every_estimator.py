"""What all estimators promise: stacks, bad input, scale, and JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

import rmtjax as rj
from rmtjax.estimators import _stacks
from tests.lowering import assert_lowers_for_accelerators
from tests.quick import quick_jit

GROUPS = np.arange(40) % 3


def distances(X):
    squares = ((X[..., None, :] - X[..., None, :, :]) ** 2).sum(-1)
    identity = np.eye(X.shape[-2], dtype=X.dtype)
    return (squares + identity) ** 0.5 * (1 - identity)


def leading(components):
    return components[..., :1, :]


# For each, one array that it returns, and the power of the data's scale in it.
ESTIMATES = {
    "shrink_covariance": (rj.shrink_covariance, 2),
    "denoise": (lambda X: rj.denoise(X, noise="white").signal, 1),
    "sparse_pca": (lambda X: leading(rj.sparse_pca(X, max_rank=2, noise="white").components), 0),
    "factor_analysis": (
        lambda X: leading(rj.factor_analysis(X, max_rank=2, noise="white").components),
        1,
    ),
    "mds": (lambda X: rj.mds(distances(X), max_rank=2).coordinates[..., :1], 1),
    "discriminants": (lambda X: rj.discriminant_analysis(X, GROUPS, rank=1).components, -1),
}
every = pytest.mark.parametrize("name", ESTIMATES)


def tables(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((count, 40, 12))
    X[..., :4] += 2 * (rng.standard_normal((count, 40, 1)) + GROUPS[:, None])
    return X


@every
def test_a_stack_is_its_members_and_a_bad_one_is_alone_in_failing(monkeypatch, name):
    monkeypatch.setattr(_stacks, "PIECE_ENTRIES", 1000)
    estimate, X = ESTIMATES[name][0], tables(6)
    X[1, 3, 3] = np.inf
    with np.errstate(invalid="ignore"):
        found = estimate(X.reshape(2, 3, 40, 12))
        with pytest.raises(ValueError, match="finite"):
            estimate(X[1])
    assert np.isnan(found[0, 1]).all()
    np.testing.assert_allclose(found[0, 0], estimate(X[0]), atol=1e-7)
    np.testing.assert_allclose(found[1, 2], estimate(X[5]), atol=1e-7)
    assert estimate(X[:0]).shape == (0, *found.shape[2:])


@every
@given(seed=st.integers(0, 999), scale=st.sampled_from([1e-60, 1e-8, 3.0, 1e8, 1e60]))
def test_units_do_not_matter(name, seed, scale):
    (estimate, power), (X,) = ESTIMATES[name], tables(1, seed)
    np.testing.assert_allclose(estimate(X * scale) / scale**power, estimate(X), atol=1e-6)


@every
def test_float32_under_jit_vmap_and_grad_matches_differences_on_the_host(rng, name):
    (estimate, power), X = ESTIMATES[name], tables(2)
    if name == "shrink_covariance":
        X = X.mT  # more columns than rows, so that there is a null space
    weights, step = rng.standard_normal(estimate(X[0]).shape), rng.standard_normal(X.shape) * 1e-4

    def loss(X):
        return (weights * estimate(X)).sum((-2, -1))

    staged = quick_jit(jax.vmap(jax.value_and_grad(loss)))
    values, slopes = staged(jnp.asarray(X))
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, loss(X), rtol=2e-3, atol=2e-3)
    differences = (loss(X + step) - loss(X - step)) / 2
    size = 1e-4 * np.linalg.norm(slopes)
    np.testing.assert_allclose((slopes * step).sum((1, 2)), differences, atol=5e-3 * size)
    for scale in 1e-8, 1e8:
        found, scaled = (np.asarray(part, float) for part in staged(jnp.asarray(X * scale)))
        np.testing.assert_allclose(found / scale**power, values, rtol=2e-3, atol=2e-3)
        np.testing.assert_allclose(scaled / scale ** (power - 1), slopes, atol=100 * size)
    X[0, 5], X[0, 1:9, 3] = np.nan, np.nan
    if name != "mds":
        values, slopes = staged(jnp.asarray(X))
        np.testing.assert_allclose(values, loss(X), rtol=1e-2, atol=1e-2)
        assert np.isfinite(slopes).all()
    assert_lowers_for_accelerators(estimate, jnp.asarray(X[0]))


@pytest.mark.parametrize("name", [name for name in ESTIMATES if name != "mds"])
def test_a_few_missing_values_change_little(rng, name):
    estimate, (X,) = ESTIMATES[name][0], tables(1)
    gappy = np.where(rng.random(X.shape) < 0.03, np.nan, X)
    assert np.linalg.norm(estimate(gappy) - estimate(X)) < 0.25 * np.linalg.norm(estimate(X))
    gappy[:, 5] = np.nan
    with pytest.raises(ValueError, match="Column 5"):
        estimate(gappy)


@pytest.mark.parametrize("name", [name for name in ESTIMATES if name != "mds"])
def test_empty_rows_are_as_if_absent(name):
    estimate, (X,) = ESTIMATES[name][0], tables(1)
    found = estimate(np.where(np.arange(40)[:, None] < 24, X, np.nan))
    if name == "discriminants":
        expected = rj.discriminant_analysis(X[:24], GROUPS[:24], rank=1).components
    else:
        expected = estimate(X[:24])
    np.testing.assert_allclose(found[: len(expected)], expected, atol=1e-6)


@pytest.mark.parametrize(("n", "p"), [(90, 20), (20, 200)])
def test_uneven_gaps_give_no_components(rng, n, p):
    X = rng.standard_normal((40, n, p))
    X[np.arange(p) > rng.integers(p // 5, 3 * p // 2, (40, n, 1))] = np.nan  # rows that stop early
    found = rj.denoise(X)
    assert np.mean(found.rank > 0) <= 0.05
    assert found.noise_variance.mean() == pytest.approx(1, abs=0.03)
    assert np.mean(rj.factor_analysis(X, max_rank=1).rank > 0) <= 0.05


def test_nearly_empty_columns_do_not_make_the_filling_diverge(rng):
    X = rng.standard_normal((40, 120, 30))
    X[..., :5][rng.random((40, 120, 5)) < 0.92] = np.nan
    found = rj.denoise(X)
    np.testing.assert_allclose(found.noise_variance, 1, atol=0.2)
    assert abs(found.signal).max() < 5


@pytest.mark.parametrize("name", [name for name in ESTIMATES if name != "mds"])
def test_squares_that_the_dtype_cannot_hold_are_refused(name):
    (X,) = tables(1)
    for table, fault in [
        (X * 1e200, "overflow float64"),
        (X * 1e-170, "underflow float64"),
        (jnp.asarray(X * 1e25), "overflow float32"),
        (jnp.asarray(X * 1e-25), "underflow float32"),
    ]:
        with pytest.raises(ValueError, match=fault):
            ESTIMATES[name][0](table)


@pytest.mark.parametrize("name", [name for name in ESTIMATES if name != "shrink_covariance"])
def test_constant_columns_change_nothing(name):
    estimate, (X,) = ESTIMATES[name][0], tables(1)
    found = estimate(np.c_[X, np.full((40, 3), 0.1)])
    np.testing.assert_allclose(found[:, :12], estimate(X), atol=1e-6)


@pytest.mark.parametrize("name", [name for name in ESTIMATES if name != "mds"])
def test_complex_data_turned_by_a_phase_gives_the_same(name):
    estimate, X = ESTIMATES[name][0], tables(1)[0] + 1j * tables(1, seed=1)[0]
    np.testing.assert_allclose(abs(estimate(X * np.exp(0.7j))), abs(estimate(X)), atol=1e-6)


@pytest.mark.parametrize("estimator", [rj.shrink_covariance, rj.sparse_pca, rj.factor_analysis])
@pytest.mark.parametrize(
    ("X", "message"),
    [(np.ones(5), "rows of samples"), (np.ones((1, 5)), "two rows"), (np.ones((9, 5)), "constant")],
)
def test_unusable_tables_name_their_fault(estimator, X, message):
    with pytest.raises(ValueError, match=message):
        estimator(X)


@pytest.mark.parametrize(
    "estimator",
    [rj.sparse_pca, rj.factor_analysis, lambda X: rj.discriminant_analysis(X, GROUPS, 1)],
)
def test_new_rows_are_matched_by_column_name(estimator):
    frame = pd.DataFrame(tables(1)[0]).add_prefix("x")
    fit = estimator(frame)
    np.testing.assert_allclose(fit.transform(frame.iloc[:, ::-1]), fit.transform(frame.to_numpy()))
    turned = pl.from_pandas(frame.iloc[:, ::-1])
    np.testing.assert_allclose(fit.transform(turned), fit.transform(frame))
    assert fit.labelled("components").columns.equals(frame.columns)
    assert fit.labelled_transform(frame[5:]).index.equals(frame.index[5:])
    with pytest.raises(ValueError, match="lacks"):
        fit.transform(frame.rename(columns={"x0": "y"}))


ON_THE_FIT = [rj.denoise, rj.factor_analysis, rj.sparse_pca]


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_on_real_tables_every_rank_is_the_fits(load):
    X = load().data
    assert {estimator(X).rank for estimator in ON_THE_FIT} == {rj.estimate_rank(X)}


@pytest.mark.parametrize("estimator", ON_THE_FIT)
def test_the_fits_arguments_are_taken_and_matched_by_name(rng, estimator):
    scales = np.geomspace(1, 30, 12)
    frame = pd.DataFrame(tables(1)[0] * scales).add_prefix("x")
    noise, weights = pd.Series(scales**2, frame.columns), pd.Series(1 + rng.random(40))
    for options in {"noise": 4.0}, {"dof": 20}, {"noise": noise[::-1], "weights": weights[::-1]}:
        assert estimator(frame, **options).rank == rj.estimate_rank(frame, **options)
    found = estimator(frame, noise=noise[::-1])
    assert found.rank == 1
    assert np.mean(found.noise_variance) == pytest.approx(noise.mean())


@pytest.mark.parametrize(
    "estimator",
    [*ON_THE_FIT, rj.shrink_covariance, lambda X: rj.discriminant_analysis(X, GROUPS[:12])],
)
def test_a_correlation_matrix_is_not_taken_for_data(estimator):
    with pytest.raises(ValueError, match="symmetric, as a covariance"):
        estimator(np.corrcoef(tables(1)[0].T))


def test_matrices_come_with_their_labels_on_request():
    frame = pd.DataFrame(tables(1)[0]).add_prefix("x").add_prefix("row ", axis=0)
    signal = rj.denoise(frame).labelled("signal")
    assert signal.index.equals(frame.index)
    assert signal.columns.equals(frame.columns)
    assert rj.shrink_covariance(frame, labelled=True).index.equals(frame.columns)
    assert type(rj.shrink_covariance(frame)) is np.ndarray
    between = pd.DataFrame(distances(frame.to_numpy()), frame.index, frame.index)
    assert rj.mds(between).labelled("coordinates").index.equals(frame.index)


@pytest.mark.parametrize("name", ESTIMATES)
def test_a_sum_of_columns_in_single_precision_is_as_in_double(name):
    estimate, X = ESTIMATES[name][0], 50 + tables(1)[0]
    X = np.c_[X, X.sum(1)]
    np.testing.assert_allclose(estimate(X.astype(np.float32)), estimate(X), atol=2e-3)


def test_labels_and_sizes_may_be_tensors():
    (X,), groups = tables(1), torch.nn.Parameter(torch.tensor(GROUPS).bfloat16())
    assert rj.discriminant_analysis(X, groups).classes == (0, 1, 2)
    assert rj.manova(X, groups).pvalue == rj.manova(X, GROUPS).pvalue
    assert rj.Spectrum([2, 1], dof=groups[2] * 4, p=groups[2]).gamma == 0.25


@every
def test_can_be_traced_inside_shard_map(name):
    mesh, X = jax.make_mesh((1,), ("batch",)), jnp.asarray(tables(2))
    mapped = jax.shard_map(
        ESTIMATES[name][0], mesh=mesh, in_specs=jax.P("batch"), out_specs=jax.P("batch")
    )
    found = jax.eval_shape(mapped, jax.device_put(X, jax.NamedSharding(mesh, jax.P("batch"))))
    assert found.shape == ESTIMATES[name][0](tables(2)).shape
