import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import integrate, special, stats

import rmtjax as rj
from rmtjax.inference.sphere import log_sphere_integral, saddle_expansion
from tests.lowering import assert_lowers_for_accelerators

N, P = 100, 25


def spiked_spectrum(rng, *batch, spike=4.0):
    X = rng.standard_normal((*batch, N, P))
    X[..., 0] *= spike**0.5
    return rj.spectrum(X)


@pytest.mark.parametrize("own", [0.5, 1.0])
def test_sphere_integral_is_kummers_function(own, x64):
    x, p = np.geomspace(1e-3, 600, 40)[:, None], np.array([2, 10, 50, 400])[:, None, None]
    x, half = np.broadcast_arrays(x, own * (p - 1.0))
    expected = np.log(special.hyp1f1(own, own * p, x))[..., 0] - x[..., 0]
    found = jax.jit(log_sphere_integral, static_argnums=2)(x, half, own)
    np.testing.assert_allclose(found, expected, atol=2e-9)
    assert np.ptp(saddle_expansion(x, half, own)[0] - expected, axis=1).max() < 0.05


def test_saddle_expansion_gives_its_own_derivatives(rng):
    x, half, step = rng.uniform(1, 40, (50, 30)), np.full((50, 30), 0.5), 1e-5
    lower, middle, upper = (saddle_expansion(x * np.exp(t), half, 0.5) for t in (-step, 0, step))
    for order in 0, 1:
        slope = (upper[order] - lower[order]) / (2 * step)
        np.testing.assert_allclose(middle[order + 1], slope, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(("dof", "p", "beta"), [(6, 2, 1), (2, 5, 1), (4, 2, 2)])
def test_densities_of_two_eigenvalues_integrate_to_one(dof, p, beta):
    nodes, weights = special.roots_legendre(80)
    top, share = np.meshgrid(45 * (nodes + 1) / 2, (nodes + 1) / 2, indexing="ij")
    spectrum = rj.Spectrum(np.stack([top, top * share], -1), dof=dof, p=p, beta=beta)
    area = np.outer(weights, weights) * 45 / 4 * top
    for log_density in (
        rj.mp_log_likelihood(spectrum, 0.8),
        rj.spiked_log_likelihood(spectrum, [2.0], 0.8),
    ):
        assert np.sum(np.exp(log_density) * area) == pytest.approx(1, abs=1e-5)


def test_one_spike_is_the_wishart_density_averaged_over_directions():
    values, dof = np.array([3.0, 0.7]), 9

    def ratio(angle):
        u = np.array([np.cos(angle), np.sin(angle)])
        scales = 0.8 * np.eye(2) + 1.7 * np.outer(u, u), 0.8 * np.eye(2)
        spiked, white = (stats.wishart.pdf(np.diag(dof * values), dof, scale) for scale in scales)
        return spiked / white / np.pi

    spectrum = rj.Spectrum(values, dof=dof)
    found = rj.spiked_log_likelihood(spectrum, [2.5], 0.8) - rj.mp_log_likelihood(spectrum, 0.8)
    assert found == pytest.approx(np.log(integrate.quad(ratio, 0, np.pi)[0]), abs=1e-8)


def test_tracy_widom_likelihood_is_the_density_of_the_top_eigenvalue():
    top = np.linspace(2, 5, 600)
    spectra = rj.Spectrum(top[:, None] * np.eye(1, P), dof=N)
    density = np.exp(rj.tw_log_likelihood(spectra, 1.5))
    assert integrate.trapezoid(density, top) == pytest.approx(1, abs=1e-6)
    drawn = rj.spectrum(np.random.default_rng(0).normal(0, 1.5**0.5, (400, N, P)), center=False)
    mean, error = drawn.eigenvalues[:, 0].mean(), drawn.eigenvalues[:, 0].std() / 20
    assert integrate.trapezoid(density * top, top) == pytest.approx(mean, abs=4 * error)


def test_all_are_finite_past_the_edge_and_far_from_the_truth(rng):
    spectra = spiked_spectrum(rng, 100, spike=1)
    assert (spectra.eigenvalues[:, 0] > (1 + (P / (N - 1)) ** 0.5) ** 2).any()
    variance = np.geomspace(1e-8, 1e8, 100)
    assert np.isfinite(rj.mp_log_likelihood(spectra, variance)).all()
    assert np.isfinite(rj.tw_log_likelihood(spectra, variance)).all()
    assert np.isfinite(rj.spiked_log_likelihood(spectra, [1.2, 3.0], variance)).all()
    level = rj.spiked_log_likelihood(spectra, np.ones((100, 2)) * variance[:, None], variance)
    np.testing.assert_allclose(level, rj.mp_log_likelihood(spectra, variance), rtol=1e-9)


def test_a_users_loop_converges_from_ten_times_off_in_single_precision(rng):
    exact = spiked_spectrum(rng)
    spectrum, adam = jax.tree.map(jnp.float32, exact), optax.adam(0.05)

    def loss(logs):
        spike, variance, white, by_top = jnp.exp(logs)
        spiked = rj.spiked_log_likelihood(spectrum, spike[None], variance)
        return (
            -spiked
            - rj.mp_log_likelihood(spectrum, white)
            - jnp.arcsinh(rj.tw_log_likelihood(spectrum, by_top))
        )

    def descend(start):
        def step(_, state):
            change, memory = adam.update(jax.grad(loss)(state[0]), state[1])
            return state[0] + change, memory

        return jnp.exp(jax.lax.fori_loop(0, 1500, step, (start, adam.init(start)))[0])

    starts = np.log([[a * 4, b, b, b * 2] for a in (0.1, 10) for b in (0.1, 10)], dtype=np.float32)
    found, fit = np.asarray(jax.jit(jax.vmap(descend))(starts)), rj.fit_spikes(exact, rank=1)
    expected = [fit.spikes[0], fit.noise_variance, exact.eigenvalues.mean()]
    np.testing.assert_allclose(found[:, :3], np.tile(expected, (4, 1)), rtol=0.01)
    edge = (1 + (P / (N - 1)) ** 0.5) ** 2
    np.testing.assert_allclose(found[:, 3], exact.eigenvalues[0] / edge, rtol=0.1)
    assert_lowers_for_accelerators(jax.grad(loss), starts[0])


def test_bad_arguments_are_named(rng):
    spectrum = spiked_spectrum(rng)
    for call, words in [
        (lambda: rj.mp_log_likelihood(spectrum, -1.0), "variance must be positive"),
        (lambda: rj.mp_log_likelihood(np.ones(3), 1.0), "Pass a Spectrum"),
        (lambda: rj.tw_log_likelihood(rj.Spectrum([2.0, 1.0]), 1.0), "needs the spectrum's dof"),
        (lambda: rj.spiked_log_likelihood(spectrum, np.ones(P), 1.0), "at most 24 spikes"),
        (lambda: rj.spiked_log_likelihood(spectrum, [np.nan], 1.0), "spikes must be positive"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
