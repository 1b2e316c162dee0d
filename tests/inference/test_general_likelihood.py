import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rmtjax as rj
from tests.lowering import assert_lowers_for_accelerators

N, P = 120, 30
RANKS = np.arange(1.0, P + 1)


def drawn(rng, population, *batch, beta=1):
    X = rng.normal(size=(*batch, N, P, beta)) @ np.array([1, 1j][:beta]) / beta**0.5
    return rj.spectrum(X * population**0.5, center=False)


def parabola(values, grid):
    """The peak and the standard error of log likelihoods along the first axis."""
    a, b, _ = np.polyfit(grid, values, 2)
    return -b / (2 * a), (-2 * a) ** -0.5


def test_adam_finds_a_power_law_from_afar(rng):
    spectrum, optimizer = drawn(rng, RANKS**-1.5), optax.adam(optax.cosine_decay_schedule(0.1, 400))

    def loss(theta):
        return -rj.general_log_likelihood(spectrum, jnp.exp(theta[0]) * RANKS ** -theta[1])

    def step(_, state):
        updates, moments = optimizer.update(jax.grad(loss)(state[0]), state[1])
        return state[0] + updates, moments

    fit = jax.jit(lambda start: jax.lax.fori_loop(0, 400, step, (start, optimizer.init(start)))[0])
    low, high = (float(fit(jnp.array([0, start]))[1]) for start in (0.75, 3.0))
    assert low == pytest.approx(high, abs=1e-3)
    assert low == pytest.approx(1.5, abs=3 * (2 / N / P) ** 0.5 / np.log(RANKS).std())


@pytest.mark.parametrize("beta", [1, 2])
def test_the_curvature_gives_intervals_that_cover(rng, beta):
    grid, draws = np.linspace(0.95, 1.05, 3), 300
    spectra = drawn(rng, 1 / RANKS, draws, beta=beta)
    best, error = parabola(rj.general_log_likelihood(spectra, RANKS ** -grid[:, None, None]), grid)
    assert np.mean(abs(best - 1) < 1.96 * error) == pytest.approx(0.95, abs=3 * 0.22 / draws**0.5)


def test_near_its_peak_it_is_the_exact_white_likelihood(rng):
    spectra, grid = drawn(rng, np.ones(P), 300), np.linspace(-0.02, 0.02, 3)
    variances = np.exp(grid)[:, None]
    best, error = parabola(rj.mp_log_likelihood(spectra, variances), grid)
    found = parabola(rj.general_log_likelihood(spectra, variances[..., None] * np.ones(P)), grid)
    assert np.sqrt(np.mean(((found[0] - best) / error) ** 2)) < 0.25
    assert np.median(found[1] / error) == pytest.approx(1, abs=0.03)


def test_a_constant_column_does_not_bend_the_fit(rng):
    grid = np.linspace(0.9, 1.1, 3)
    spectrum = drawn(rng, (RANKS < P) / RANKS)
    best, error = parabola(rj.general_log_likelihood(spectrum, RANKS ** -grid[:, None]), grid)
    assert abs(best - 1) < 3 * error < 0.05


def test_a_misplaced_spike_is_led_home_from_either_side(rng):
    spectrum = drawn(rng, np.where(RANKS == 1, 30, 1))
    spikes = np.geomspace(3, 3000, 40)
    values = rj.general_log_likelihood(spectrum, np.where(RANKS == 1, spikes[:, None], 1))
    peak = values.argmax()
    assert spikes[peak] == pytest.approx(spectrum.eigenvalues[0], rel=0.2)
    assert (np.diff(values[: peak + 1]) > 0).all()
    assert (np.diff(values[peak:]) < 0).all()


@given(
    st.integers(0, 1000), st.floats(0, 30), st.floats(0, 30), st.sampled_from([3, 29.5, 30, 1e9])
)
def test_it_is_finite_and_free_of_order_and_units(seed, spread, other_spread, dof):
    rng = np.random.default_rng(seed)
    values, population = np.exp(rng.uniform(-1, 1, (2, P)) * [[spread], [other_spread]])
    values = -np.sort(-values) * (np.arange(P) < dof)

    def value(unit, order):
        spectrum = rj.Spectrum.tree_unflatten(1, (values * unit, dof, P))
        return rj.general_log_likelihood(spectrum, population[order] * unit)

    assert -np.inf < value(1, slice(None)) <= 0
    assert_allclose(value(2.0**-200, rng.permutation(P)), value(1, slice(None)), 1e-4, 1e-6)


def test_derivatives_are_the_differences_at_ties_too(rng, x64):
    spectrum, direction = drawn(rng, 1 / RANKS), rng.normal(size=P)

    def along(t):
        return rj.general_log_likelihood(spectrum, 0.2 * jnp.exp(t * direction))

    slope = jax.jit(jax.value_and_grad(lambda t: jax.jvp(along, (t,), (1.0,))[1]))(0.0)
    down, middle, up = (
        rj.general_log_likelihood(spectrum, 0.2 * np.exp(t * direction)) for t in (-1e-4, 0, 1e-4)
    )
    assert_allclose(slope, [(up - down) / 2e-4, (up - 2 * middle + down) / 1e-8], rtol=1e-5)
    assert_lowers_for_accelerators(rj.general_log_likelihood, spectrum, jnp.ones(P))


@pytest.mark.parametrize(
    ("population", "cause"),
    [(np.ones(3), "all p"), (1.0, "all p"), (RANKS - 1, "positive"), (RANKS * 1j, "real")],
)
def test_a_bad_population_is_refused(rng, population, cause):
    with pytest.raises(ValueError, match=cause):
        rj.general_log_likelihood(drawn(rng, RANKS), population)
