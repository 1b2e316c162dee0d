"""Pickles that release 0.1.0 wrote, with what that release made of new rows."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import InconsistentVersionWarning

import rmtjax as rj

with warnings.catch_warnings():
    warnings.simplefilter("ignore", InconsistentVersionWarning)
    STORED = pickle.loads((Path(__file__).parent / "data/release_0.1.0.pickle").read_bytes())
FITS = [name for name, entry in STORED.items() if isinstance(entry["object"], rj.SpikeFit)]


@pytest.mark.parametrize("name", STORED)
def test_it_transforms_as_before(name):
    entry = STORED[name]
    found = entry["object"].transform(entry["rows"])
    np.testing.assert_allclose(found, entry["transformed"], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_whole(name):
    entry, fit = STORED[name], STORED[name]["object"]
    np.testing.assert_allclose(fit.confidence_interval(), entry["interval"], rtol=1e-6)
    np.testing.assert_allclose(fit.loading_errors, entry["loading_errors"])
    assert len(fit.summary().rows) == (len(fit.rank) if np.ndim(fit.rank) else fit.rank)
