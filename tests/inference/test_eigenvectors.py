import numpy as np
import pytest

import rmtjax as rj
from rmtjax.inference.eigenvectors import overlaps


@pytest.mark.parametrize(("n", "p", "beta"), [(60, 20, 1), (30, 10, 2), (20, 40, 1)])
@pytest.mark.parametrize("ratio", [1.5, 2])
def test_overlaps_are_right_on_average_in_small_tables_near_the_threshold(rng, n, p, beta, ratio):
    X = rng.standard_normal((1000, n, p, beta)) @ [1, 1j][:beta]
    X[..., 0] *= (ratio * (1 + (p / (n - 1)) ** 0.5)) ** 0.5
    fit = rj.fit_spikes(X, rank=1, noise="white")
    truth = abs(fit.components[:, 0, 0]) ** 2
    assert fit.overlaps.mean() == pytest.approx(truth.mean(), abs=0.03)


@pytest.mark.parametrize("p", [3, 20, 5000])
def test_a_stronger_spike_never_has_a_smaller_overlap(p):
    excess, ones = np.geomspace(1e-3, 1e6, 500)[:, None], np.ones(500)
    found = overlaps(excess, ones.astype(int), 50 * ones, p * ones)[:, 0]
    assert (np.diff(found) >= 0).all()
    assert 0 < found[0] < 0.999 < found[-1] <= 1
