"""The fit under XLA. Each program here takes seconds to compile, so each does several jobs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rmtjax as rj
from benchmarks.noises import draw
from tests.lowering import assert_lowers_for_accelerators
from tests.quick import quick_jit


def test_single_precision_under_shard_map_gives_the_hosts_answer_in_every_noise(rng):
    kinds = [
        "unequal rows and columns",
        "mixed units",
        "Poisson counts",
        "five gross outliers",
        "autoregressive rows, 0.8",
        "autoregressive columns, 0.5",
        "20% missing, unevenly",
        "second-order rows",
        "moving average of three columns",
    ]
    stacks = [draw(kind, rng, 2, 80, 30, (6, 3)) for kind in kinds]
    stacks += [draw("linked markers", rng, 1, 80, 3), draw("white", rng, 245, 80, 30, (4,))]
    X = np.concatenate(stacks).astype(np.float32)  # enough members to be served in turns
    X[-1, 0, 0], X[-2], X[-3, :, 7], X[-4, :, 8], X[-5, 9] = (
        np.inf,
        X[-2].cumsum(0),
        0.1,
        X[-4, :, 0],
        X[-5, 0],
    )
    X[-6] += (rng.standard_normal((80, 3)) * [300, 1, 1]) @ rng.standard_normal((3, 30))
    fit = functools.partial(rj.fit_spikes, max_rank=4)
    mesh = jax.sharding.Mesh(jax.devices()[:1], "members")
    sharded = jax.shard_map(fit, mesh=mesh, in_specs=jax.P("members"), out_specs=jax.P("members"))
    expected, found = fit(X), jax.jit(sharded)(X)
    assert found.spikes.dtype == found.components.dtype == np.float32
    for name in "rank", "status":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    for name in "whitened", "row_use", "column_use", "missing":
        np.testing.assert_array_equal(getattr(found.noise, name), getattr(expected.noise, name))
    good = expected.rank >= 0
    np.testing.assert_allclose(found.spikes, expected.spikes, rtol=2e-3)
    np.testing.assert_allclose(found.variance_share, expected.variance_share, atol=1e-3)
    np.testing.assert_allclose(
        np.asarray(found.components)[good], expected.components[good], atol=2e-3
    )


def test_the_gradient_is_the_finite_difference(rng, x64):
    X, direction = draw("white", rng, 1, 40, 12, (5, 3))[0], rng.standard_normal((40, 12))

    def summary(X):
        fit = rj.fit_spikes(X, rank=2, noise="white")
        estimates = fit.spikes[0] + 2 * fit.spikes[1] + 3 * fit.noise_variance + fit.overlaps[1]
        return estimates + fit.components[0, 3] + fit.scores[5, 1] + fit.transform(X[:2])[1, 0]

    value, gradient = quick_jit(jax.value_and_grad(summary))(X)
    assert value == pytest.approx(summary(X))
    slope = (summary(X + 1e-5 * direction) - summary(X - 1e-5 * direction)) / 2e-5
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-5)


def test_the_gradient_through_whitening_and_gaps_is_the_finite_difference(rng, x64):
    X = np.maximum(rng.standard_normal((128, 8)) @ rng.standard_normal((8, 32)), 0)
    X[rng.random(X.shape) < 0.05] = np.nan

    def spike(X):
        return rj.fit_spikes(X, rank=2, method="inversion").spikes[0]

    value, gradient = jax.value_and_grad(spike)(X)
    assert rj.fit_spikes(X).noise.whitened
    assert value == pytest.approx(spike(X))
    for direction in rng.standard_normal((3, *X.shape)):
        slope = (spike(X + 1e-7 * direction) - spike(X - 1e-7 * direction)) / 2e-7
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-3)


def test_the_slope_through_filters_is_the_finite_difference(rng, x64):
    kinds = "autoregressive columns, 0.5", "second-order rows"
    X = np.concatenate([draw(kind, rng, 1, 60, 20, (6,)) for kind in kinds]) * np.arange(1, 21)
    direction = rng.standard_normal(X.shape)

    def spike(X):
        return rj.fit_spikes(X, rank=1, method="inversion").spikes[:, 0]

    slope = (spike(X + 1e-6 * direction) - spike(X - 1e-6 * direction)) / 2e-6
    found = quick_jit(functools.partial(jax.jvp, spike))((X,), (direction,))[1]
    np.testing.assert_allclose(found, slope, rtol=1e-3)


def test_intervals_and_their_slopes_hold_in_single_precision_at_100000_rows():
    values = rj.simulate.wishart_eigenvalues(0, 100_000, 200, 6, [4, 1.3])

    def ends(values):
        fit = rj.fit_spikes(rj.Spectrum(values, dof=100_000), rank=2)
        return fit.confidence_interval()

    def with_slopes(values):
        return jax.jvp(ends, (values,), (values,))

    found, slopes = quick_jit(jax.vmap(with_slopes))(values.astype(np.float32))
    expected = np.array(ends(values))
    assert (abs(np.array(found) - expected) < 0.02 * np.diff(expected, axis=0)).all()
    np.testing.assert_allclose(slopes, expected, rtol=0.01)  # they scale with the eigenvalues


def test_a_jax_array_gives_jax_arrays_of_its_precision(rng):
    X = draw("white", rng, 1, 60, 20, (4,))[0].astype(np.float32)
    fit = rj.fit_spikes(jax.device_put(X, jax.devices("cpu")[0]))
    for array in fit.spikes, fit.scores, fit.confidence_interval()[0], fit.transform(X):
        assert isinstance(array, jax.Array)
        assert (array.dtype, array.shape[-1]) == (np.float32, 1)
    np.testing.assert_allclose(fit.spikes, rj.fit_spikes(X).spikes, rtol=1e-6)


def test_everything_lowers_for_accelerators():
    def everything(X):
        fit = rj.fit_spikes(X)
        return fit, fit.confidence_interval(), fit.transform(X), fit.loading_errors

    assert_lowers_for_accelerators(everything, jnp.zeros((2, 20, 6), np.complex64))
    gradient = jax.grad(lambda X: rj.fit_spikes(X, rank=1).spikes[0])
    assert_lowers_for_accelerators(gradient, jnp.zeros((6, 20)))
