import jax
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import special, stats

from rmtjax.simulate import _random, chi

SOURCE = _random.Source(np.array([1, 2], np.uint32), np.arange(40_000, dtype=np.uint32))


def test_generator_is_threefry(rng):
    key, counter = (rng.integers(2**32, size=size, dtype=np.uint32) for size in ((2, 1), (2, 9)))
    ours = np.concatenate(_random.threefry(key, *counter))
    np.testing.assert_array_equal(ours, threefry_2x32(key[:, 0], counter.ravel()))


@pytest.mark.parametrize(("dtype", "error"), [("f4", 2e-6), ("f8", 1e-13)])
def test_normal_quantile_is_accurate_into_the_far_tail(x64, dtype, error):
    tail = np.append(np.geomspace(2.0**-63, 1, 500), np.linspace(0.001, 1, 500)).astype(dtype)
    found = jax.jit(_random.half_normal_quantile)(tail)
    np.testing.assert_allclose(found, -special.ndtri(tail.astype(float) / 2), rtol=0, atol=error)


@pytest.mark.parametrize("degrees", [chi.LEAST_DEGREES, 63.5, 64, 399, 400, 3000])
def test_chi_series_inverts_the_cdf_to_rounding_error(degrees):
    z = np.linspace(-9, 9, 721)
    x = _random.polynomial(chi.Chis.of(np.array([degrees * 1.0]), float).coefficients, z)
    assert np.all(np.diff(x, prepend=0) > 0)
    np.testing.assert_allclose(special.gammainc(degrees / 2, x**2 / 2), special.ndtr(z), 0, 2e-14)


def test_chis_are_independent_with_the_right_laws_for_any_degrees():
    degrees = np.array([1e6, 500, 20, 19.9, 7, 2, 1, 0.3, 0])
    chis = chi.Chis.of(degrees, np.float32)
    values = np.asarray(jax.jit(lambda chis, source: chis.draw(source, 0))(chis, SOURCE), float)
    assert not values[:, -1].any()
    levels = stats.chi(degrees[:-1]).cdf(values[:, :-1])
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-3
    # Neighbouring entries of one draw, and of neighbouring draws.
    correlations = np.corrcoef(np.hstack([levels[1:], levels[:-1]]).T) - np.eye(16)
    assert abs(correlations).max() < 4 / len(levels) ** 0.5
