import numpy as np
import pytest
from scipy import sparse

import rmtjax as rj


@pytest.fixture
def data(rng):
    directions = np.linalg.qr(rng.standard_normal((100, 2)))[0].T
    return rng.standard_normal((800, 2)) * [20**0.5, 3**0.5] @ directions + rng.standard_normal(
        (800, 100)
    )


def test_agreement_is_the_product_of_the_halves_overlaps(data):
    result = rj.stability(data, noise="white")
    excess, gamma = np.array([20, 3]), 100 / 399
    overlap = (1 - gamma / excess**2) / (1 + gamma / excess)
    assert (result.ranks.shape, np.median(result.ranks)) == ((20, 2), 2)
    np.testing.assert_allclose(result.agreement, overlap**2, atol=0.06)  # three standard errors


def test_a_component_of_noise_does_not_agree(data):
    result = rj.stability(data, draws=5, rank=3, noise="white")
    assert result.agreement[2] < 0.1


def test_sparse_and_weighted_tables_give_the_same(data):
    plain = rj.stability(data, draws=2, noise="white")
    for table, weights in (sparse.coo_array(data), None), (data, np.ones(800)):
        other = rj.stability(table, draws=2, noise="white", weights=weights)
        np.testing.assert_allclose(other.agreement, plain.agreement, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "options"),
    [((2, 9, 4), {}), ((3, 4), {}), ((9, 4), {"dof": 5}), ((9, 4), {"draws": 0})],
)
def test_what_cannot_be_split_is_refused(rng, shape, options):
    with pytest.raises(ValueError, match="stability"):
        rj.stability(rng.standard_normal(shape), **options)


def test_a_component_that_halves_cannot_prove_still_agrees(rng):
    X = rng.standard_normal((2000, 10))
    X += 0.2 * rng.standard_normal((2000, 1))
    result = rj.stability(X, draws=5, noise="white", alpha=1e-14)
    assert (result.fit.rank, np.median(result.ranks)) == (1, 0)
    assert result.agreement[0] > 0.7  # the overlap of 1.4 at gamma 0.01, squared, is 0.84
