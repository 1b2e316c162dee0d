import jax
import numpy as np
import pandas as pd
import pytest
from statsmodels.multivariate.factor_rotation import rotate_factors

import rmtjax as rj
from rmtjax.inference.rotation import oblimin, varimax

ITEMS = [f"{scale}{k}" for scale in "ABC" for k in range(5)]
CORRELATIONS = np.array([[1, 0.4, 0.2], [0.4, 1, 0], [0.2, 0, 1]])


@pytest.fixture
def survey(rng):
    """Three correlated traits, with five items each."""
    traits = rng.multivariate_normal(np.zeros(3), CORRELATIONS, 1000)
    items = np.repeat(traits * [2.5, 2, 1.5], 5, axis=1) + rng.standard_normal((1000, 15))
    return pd.DataFrame(items, columns=ITEMS)


def test_loadings_are_correlations_with_the_scores_or_in_the_columns_units(survey):
    fit = rj.fit_spikes(survey, rank=3, noise="white")
    expected = pd.concat([survey, fit.scores], axis=1).corr().loc[ITEMS, ["PC1", "PC2", "PC3"]]
    pd.testing.assert_frame_equal(fit.loadings(), expected)
    np.testing.assert_allclose(fit.loadings(standardized=False), expected.mul(survey.std(), axis=0))


@pytest.mark.parametrize("rotation", ["varimax", "oblimin"])
def test_a_rotation_puts_each_item_on_its_scale_and_keeps_the_fitted_part(survey, rng, rotation):
    fit = rj.fit_spikes(survey * rng.uniform(0.1, 10, 15) * rng.uniform(1, 2, (1000, 1)), rank=3)
    assert (
        fit.loadings(rotation).idxmax(axis=1).tolist()
        == np.repeat(["RC1", "RC2", "RC3"], 5).tolist()
    )
    loadings, scores, correlations = fit.rotate(rotation, standardized=False)
    np.testing.assert_allclose(scores @ loadings.T, fit.scores @ fit.components, atol=1e-9)
    np.testing.assert_allclose(scores.T @ scores / 999, correlations, atol=1e-9)
    # Noise and sampling, with a standard error of 0.03, blur the traits' correlations.
    np.testing.assert_allclose(
        correlations, CORRELATIONS if rotation == "oblimin" else np.eye(3), atol=0.1
    )


def same_columns(a, b):
    cosines = abs((a / np.linalg.norm(a, axis=0)).T @ b)
    np.testing.assert_allclose(
        abs(a), abs(b[:, (cosines / np.linalg.norm(b, axis=0)).argmax(1)]), atol=1e-4
    )


@pytest.mark.parametrize("size", [2, 3, 6])
def test_rotations_match_statsmodels(rng, size):
    simple = np.repeat(np.eye(size), 4, axis=0) + rng.normal(0, 0.15, (4 * size, size))
    A = simple @ np.linalg.qr(rng.standard_normal((size, size)))[0]
    rows = A / np.linalg.norm(A, axis=1, keepdims=True)
    same_columns(rows @ varimax(A), rotate_factors(rows, "varimax")[0])
    same_columns(rows @ oblimin(A), rotate_factors(rows, "quartimin")[0])


def test_a_stack_and_a_traced_fit_have_their_members_loadings(survey, rng):
    stack = np.stack([survey[:200], rng.standard_normal((200, 15))])
    options = {"noise": "white", "max_rank": 4}
    alone, fits = rj.fit_spikes(stack[0], **options), rj.fit_spikes(stack, **options)
    for rotation in None, "oblimin":
        np.testing.assert_allclose(
            fits.loadings(rotation)[0, :, :3], alone.loadings(rotation), atol=1e-6
        )
        assert not fits.loadings(rotation)[1].any()
    traced = jax.jit(lambda fit: fit.loadings())(fits)
    np.testing.assert_allclose(traced, fits.loadings(), atol=1e-5)
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda fit: fit.loadings("varimax"))(fits)
    with pytest.raises(ValueError, match="'promax'"):
        alone.loadings("promax")
