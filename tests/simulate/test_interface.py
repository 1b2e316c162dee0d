import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rmtjax import simulate
from rmtjax.simulate import _draws, wishart_eigenvalues
from tests.lowering import assert_lowers_for_accelerators


def small(key, spikes=(3.0,), draws=300, **options):
    return wishart_eigenvalues(key, 6, 6, draws, spikes, **options)


@given(st.integers(0, 2**64 - 1), st.integers(0, 300), st.floats(0, 1e6))
def test_pieces_join_into_one_descending_stream(seed, start, spike):
    whole = small(seed, [spike], 600)
    assert isinstance(whole, np.ndarray)
    assert whole.dtype == np.float64
    assert np.all(np.diff(whole, append=0) <= 0)
    np.testing.assert_array_equal(small(seed, [spike], 600 - start, start=start), whole[start:])


def test_a_seed_and_its_keys_give_the_same_draws_in_any_chunks(monkeypatch):
    expected = small(7)
    monkeypatch.setattr(_draws, "CHUNK_ENTRIES", {"cpu": 1000, "accelerator": 1000})
    np.testing.assert_allclose(small(7), expected, atol=1e-13)
    for key in (jax.random.key(7), jax.random.PRNGKey(7)):
        found = small(key)
        assert isinstance(found, jax.Array)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_stack_of_spikes_is_as_vmap_and_keeps_a_bad_member_to_itself():
    spikes = np.array([[3.0], [-1.0], [1.5]])
    found = small(7, spikes)
    assert found.shape == (3, 300, 6)
    assert np.isnan(found[1]).all()
    np.testing.assert_allclose(found[0], small(7), atol=1e-13)
    mapped = jax.jit(jax.vmap(small, (None, 0)))(jax.random.key(7), jnp.asarray(spikes))
    np.testing.assert_allclose(mapped, found, atol=1e-4)


@pytest.mark.parametrize(
    ("p", "spikes", "top"), [(6, [3.0], 6), (6, [3.0, 3.0, 0.5], 6), (300, [9.0, 1.7, 1.7], 4)]
)
def test_derivatives_in_the_spikes_match_differences(x64, rng, p, spikes, top):
    weights, step = rng.standard_normal((16, top)), 1e-6 * rng.standard_normal(len(spikes))

    def loss(spikes):
        return (weights * wishart_eigenvalues(0, 2 * p, p, 16, spikes, top)).sum()

    difference = (loss(spikes + step) - loss(spikes - step)) / 2
    assert jax.jit(jax.grad(loss))(jnp.array(spikes)) @ step == pytest.approx(difference, rel=1e-5)


@pytest.mark.parametrize(
    "draw",
    [
        small,
        lambda key: wishart_eigenvalues(key, 2000, 1000, 8, [4, 3], top=2),
        lambda key: wishart_eigenvalues(key, 40, 30, 8, [4, 3], beta=2),
        lambda key: simulate.jacobi_eigenvalues(key, 30, 60, 90, 8),
        lambda key: simulate.hermite_eigenvalues(key, 9000, 8, top=1),
        lambda key: simulate.spiked_data(key, 5, 4, [2], noise="student", toeplitz=0.5),
        lambda key: simulate.factor_returns(key, 5, 4),
    ],
)
def test_lowers_for_accelerators(x64, draw):
    assert_lowers_for_accelerators(draw, jax.random.key(0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": -1}, "key must be"),
        ({"key": np.random.default_rng(0)}, "key must be"),
        ({"dof": 0}, "dof must be"),
        ({"dof": 2.5}, "whole number, or above"),
        ({"p": 2.5}, "p must be"),
        ({"draws": -1}, "draws must be"),
        ({"draws": 10**12}, "at most 2"),
        ({"dof": 1e12, "p": 10**12}, "limit is"),
        ({"top": 7}, "only 6 eigenvalues"),
        ({"beta": 0}, "beta must be"),
        ({"spikes": [2, 2], "beta": 4}, "beta 1 or 2"),
        ({"spikes": [np.nan]}, "finite"),
        ({"spikes": [2] * 7}, "at most p"),
    ],
)
def test_bad_arguments_name_their_cause(change, message):
    with pytest.raises(ValueError, match=message):
        wishart_eigenvalues(**{"key": 0, "dof": 6, "p": 6, "draws": 3, **change})


def test_jacobi_needs_an_invertible_error_matrix():
    with pytest.raises(ValueError, match="singular"):
        simulate.jacobi_eigenvalues(0, 5, 9, 4, 1)
