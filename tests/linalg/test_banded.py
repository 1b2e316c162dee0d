import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from rmtjax.linalg import banded
from tests.lowering import assert_lowers_for_accelerators

pytestmark = pytest.mark.usefixtures("x64")


def hard_bands(rng, rows, height, dtype):
    """More than a panel of them: plain, graded, huge, split in two, diagonal and zero."""
    parts = rng.standard_normal((37, rows, height, 2))
    columns = parts @ [1, 1j] if dtype == "complex128" else parts[..., 0]
    columns[1] *= np.geomspace(1, 1e-30, rows)[:, None]
    columns[2] *= 1e17
    columns[3, rows // 2 : rows // 2 + height] = columns[4, :, 1:] = columns[5] = 0
    return columns.astype(dtype)


@pytest.mark.parametrize(
    ("method", "dtype", "rows", "height", "top"),
    [
        ("rotations", "float64", 41, 3, 41),
        ("rotations", "float64", 3, 6, 3),
        ("rotations", "float32", 41, 8, 41),
        ("rotations", "complex128", 41, 4, 41),
        ("bisection", "complex128", 41, 4, 3),
        ("dense", "float64", 6, 3, 2),
    ],
)
def test_each_method_gives_the_squared_singular_values(
    rng, monkeypatch, method, dtype, rows, height, top
):
    costs = {"rotations": 1, "bisection": 1, "dense": 1} | {method: 0}
    monkeypatch.setattr(banded, "_costs", lambda *_: costs)
    monkeypatch.setattr(banded, "MOST_DENSE_ENTRIES_AT_ONCE", 8 * rows**2)
    columns = hard_bands(rng, rows, height, dtype)
    L = np.zeros((len(columns), rows + height, rows), complex)
    for i in range(rows):
        L[:, i : i + height, i] = columns[:, i]
    truth = np.linalg.svd(L, compute_uv=False)[:, :top] ** 2
    found = jax.jit(lambda columns: banded.band_eigenvalues(columns, top))(columns)
    assert (abs(found - truth) <= 10 * rows * np.finfo(dtype).eps * truth[:, :1]).all()


@pytest.mark.parametrize(("rows", "top"), [(8, 8), (2000, 1)], ids=["dense", "bisection"])
def test_derivatives_and_other_platforms(rng, rows, top):
    columns = rng.standard_normal((2, rows, 3)) * np.geomspace(10, 1e-9, rows)[:, None]
    solve = jax.jit(lambda columns: banded.band_eigenvalues(columns, top))
    check_grads(solve, (columns,), order=1, modes=["rev"], eps=1e-6)
    assert_lowers_for_accelerators(solve, columns.astype("float32"))
