import json
import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA

import rmtjax as rj


@pytest.fixture
def data(rng):
    return rng.standard_normal((40, 8)) + np.outer(rng.standard_normal(40), np.arange(8))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.npz"


KINDS = {
    "table": lambda X: rj.fit_spikes(X),
    "stack": lambda X: rj.fit_spikes(np.stack([X, X * np.nan])),
    "spectrum": lambda X: rj.fit_spikes(rj.spectrum(X)),
    "complex": lambda X: rj.fit_spikes(X + 1j * X[::-1], noise="white"),
    "known noise": lambda X: rj.fit_spikes(X, noise=np.eye(8) + 0.1, alpha=0.05),
    "rank 0": lambda X: rj.fit_spikes(X, rank=0),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_comes_back_exactly(data, path, kind):
    (fit := KINDS[kind](data)).save(path)
    loaded = rj.load(path)
    jax.tree.map(np.testing.assert_array_equal, loaded, fit)
    assert (loaded.summary(), type(loaded.status)) == (fit.summary(), type(fit.status))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(40),
        pd.date_range("2024-01-01", periods=40, tz="Europe/Oslo", name="day"),
        pd.period_range("2024-01", periods=40, freq="M"),
        pd.MultiIndex.from_product([["a", "=é"], range(20)], names=["site", "k"]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_labels_keep_their_types(data, path, index):
    frame = pd.DataFrame(data, index, index[:8])
    (fit := rj.fit_spikes(frame)).save(path)
    pd.testing.assert_frame_equal(rj.load(path).scores, fit.scores, check_freq=False)
    pd.testing.assert_frame_equal(
        rj.load(path).transform(frame.iloc[:, ::-1]), fit.transform(frame)
    )


def test_polars_and_xarray_come_back_as_themselves(data, path):
    names = list("abcdefgh")
    for table in pl.DataFrame(data, names), xr.DataArray(data, {"item": names}, ["who", "item"]):
        (fit := rj.fit_spikes(table)).save(path)
        assert rj.load(path).loadings().equals(fit.loadings())


def test_a_later_version_and_other_files_are_refused(data, path):
    rj.fit_spikes(data).save(path)
    arrays = dict(np.load(path))
    later = json.dumps(json.loads(arrays["manifest"].item()) | {"version": 99})
    for changed, cause in [
        (arrays | {"manifest": later}, "format 99, by a later rmtjax"),
        (arrays | {"spikes": np.array([{}])}, "damaged.*Object arrays"),
        ({name: array for name, array in arrays.items() if name != "mean"}, "damaged"),
        ({"X": data}, "no saved fit"),
    ]:
        np.savez(path, **changed)
        with pytest.raises(ValueError, match=cause):
            rj.load(path)


def test_damage_is_an_error_or_changes_nothing(data, path, rng):
    (fit := rj.fit_spikes(data)).save(path)
    whole, refused = path.read_bytes(), 0
    for place in rng.integers(len(whole), size=60):
        flipped = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        for content in flipped, whole[:place]:
            path.write_bytes(content)
            try:
                loaded = rj.load(path)
            except ValueError:
                refused += 1
            else:
                jax.tree.map(np.testing.assert_array_equal, loaded, fit)
    assert refused > 60


def test_a_failed_save_leaves_the_old_file(data, path, monkeypatch):
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rj.fit_spikes(data).save(path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"old")


def test_a_file_in_format_1_still_loads():
    """It holds `fit_spikes(standardised wines, rank=3, noise="white")`. Never write it again."""
    fit = rj.load(Path(__file__).parents[1] / "data/fit_format_1.npz")
    wines = load_wine(as_frame=True).data
    wines = (wines - wines.mean()) / wines.std()
    pca = PCA(3).fit(wines)
    np.testing.assert_allclose(fit.variance_share, pca.explained_variance_ratio_)
    np.testing.assert_allclose(fit.scores, pca.transform(wines), atol=1e-9)
    assert fit.loadings()["PC1"].idxmax() == "flavanoids"
    # New samples' scores are scaled up a little.
    ratios = fit.transform(wines.iloc[:, ::-1]) / fit.scores
    assert 1 < ratios.min(axis=None) <= ratios.max(axis=None) < 1.1
    assert "67% of the variance" in fit.summary().title
