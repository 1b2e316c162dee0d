import importlib.util

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import sparse

import rmtjax as rj

NAMES = list("abcdefgh")


class AnnData:
    """As much of it as rmtjax uses, for where the library cannot be installed."""

    __module__ = "anndata"

    def __init__(self, X, obs, var):
        self.X, self.obs, self.var = X, obs, var
        self.obs_names, self.var_names = obs.index, var.index

    def __getitem__(self, index):
        return AnnData(self.X[index], self.obs.iloc[index[0]], self.var.iloc[index[1]])


if importlib.util.find_spec("anndata"):
    from anndata import AnnData

KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "xarray": lambda frame: xr.DataArray(frame, dims=("cell", "gene")),
    "anndata": lambda frame: AnnData(sparse.csr_matrix(frame.to_numpy()), frame[[]], frame.T[[]]),
}


@pytest.fixture
def frame():
    X = rj.simulate.spiked_data(0, n=120, p=8, spikes=[40, 15])
    return pd.DataFrame(X, pd.Index([f"s{i}" for i in range(120)], object), pd.Index(NAMES, object))


@pytest.mark.parametrize("kind", KINDS)
def test_columns_are_matched_by_name_and_results_carry_them(frame, kind):
    plain, fit = rj.fit_spikes(frame.to_numpy()), rj.fit_spikes(KINDS[kind](frame))
    assert type(fit.components) is np.ndarray
    np.testing.assert_allclose(fit.scores, plain.scores, atol=1e-9)
    reordered = fit.transform(KINDS[kind](frame.iloc[:, ::-1]))
    np.testing.assert_allclose(reordered, plain.transform(frame.to_numpy()), atol=1e-9)
    mean = fit.labelled("mean")
    if kind == "polars":
        assert dict(mean.rows())["c"] == pytest.approx(frame["c"].mean())
    else:
        assert float(mean.loc["c"]) == pytest.approx(frame["c"].mean())
        np.testing.assert_allclose(reordered.loc["s7"], np.asarray(reordered)[7])
    with pytest.raises(ValueError, match="lacks the fitted column"):
        fit.transform(KINDS[kind](frame.rename(columns={"a": "z"})))


def test_noise_and_weights_are_matched_by_name(frame):
    noise = pd.Series(np.geomspace(1, 2, 8), NAMES)
    weights = pd.Series(np.linspace(1, 2, 120), frame.index)
    expected = rj.fit_spikes(frame, noise=noise.to_numpy(), weights=weights.to_numpy())
    fit = rj.fit_spikes(frame, noise=noise[::-1], weights=weights[::-1])
    np.testing.assert_allclose(fit.spikes, expected.spikes)
