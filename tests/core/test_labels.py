import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from rmtjax._core.labels import labelled, labels_of, matched, matched_table

FRAME = pd.DataFrame(np.arange(6.0).reshape(2, 3), ["x", "y"], ["a", "b", "c"])
KINDS = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "arrow": lambda frame: pa.table(frame.to_dict("list")),
    "xarray": lambda frame: xr.DataArray(frame, dims=["who", "item"]),
}


@pytest.mark.parametrize("fitted", KINDS)
@pytest.mark.parametrize("new", KINDS)
def test_columns_are_matched_by_name_across_libraries(fitted, new):
    labels = labels_of(KINDS[fitted](FRAME))
    shuffled = KINDS[new](FRAME.assign(d=9.0)[["c", "d", "a", "b"]])
    np.testing.assert_array_equal(matched_table(shuffled, labels), FRAME)
    with pytest.raises(ValueError, match=r"lacks the fitted column\(s\) 'b'"):
        matched_table(KINDS[new](FRAME[["a", "c"]]), labels)


def test_xarray_axes_are_matched_by_name():
    array = KINDS["xarray"](FRAME)
    np.testing.assert_array_equal(matched_table(array.T, labels_of(array)), FRAME)


def test_vectors_and_matrices_are_matched_by_name():
    names, back = FRAME.columns, pd.Series([3, 1, 2], ["c", "a", "b"])
    for vector in back, back.to_dict(), back.to_xarray(), pd.Series([1, 2, 3]), [1, 2, 3]:
        np.testing.assert_array_equal(matched(vector, names, "noise"), [1, 2, 3])
    square = pd.DataFrame(np.outer(back, back), back.index, back.index)
    for kind in KINDS.values():
        expected = np.outer([1, 2, 3], [1, 2, 3])
        np.testing.assert_array_equal(matched(kind(square), names, "noise"), expected)
    with pytest.raises(ValueError, match="same one"):
        matched(pd.Series([1, 2, 3, 4], list("abca")), names, "noise")


def test_results_come_back_in_the_datas_library():
    values = FRAME.to_numpy().T
    made = {
        name: labelled(values, labels_of(f(FRAME)), "columns", "PC") for name, f in KINDS.items()
    }
    assert made["pandas"].loc["c", "PC2"] == made["xarray"].sel(item="c", component="PC2") == 5
    expected = {"variable": ["a", "b", "c"], "PC1": [0, 1, 2], "PC2": [3, 4, 5]}
    assert made["polars"].to_dict(as_series=False) == made["arrow"].to_pydict() == expected


def test_a_stacked_dimension_of_xarray_can_be_unstacked():
    field = xr.DataArray(np.ones((4, 2, 3)), {"t": range(4), "lat": [5, 6], "lon": [7, 8, 9]})
    labels = labels_of(field.stack(place=["lat", "lon"]))
    assert labelled(np.arange(6), labels, "columns").unstack().sel(lat=6, lon=8) == 4
