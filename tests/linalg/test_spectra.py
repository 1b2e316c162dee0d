import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rmtjax as rj
from rmtjax._core import blocks

both_kinds = pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])


def by_svd(data, center=True):
    dof = data.shape[-2] - center
    values = np.linalg.svd(data - center * data.mean(-2, keepdims=True), compute_uv=False)
    return values[..., : min(dof, data.shape[-1])] ** 2 / dof


@both_kinds
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("dtype", [float, complex])
def test_covariance_is_numpys(rng, xp, dtype):
    data = 3 + rng.standard_normal((2, 9, 6)).view(dtype)
    assert_allclose(rj.covariance(xp.asarray(data)), [np.cov(x.T) for x in data], atol=1e-14)
    assert_allclose(rj.covariance(xp.asarray(data), False), data.mT @ data.conj() / 9, atol=1e-13)


def test_narrow_dtypes_are_widened_first(rng):
    data = rng.integers(-128, 128, (50, 3))
    assert_allclose(rj.covariance(data.astype("int8")), np.cov(data.T), rtol=1e-13)
    assert_allclose(rj.covariance(pd.DataFrame(data)), np.cov(data.T), rtol=1e-13)
    for dtype in "int8", "bfloat16":
        assert_allclose(rj.covariance(jnp.asarray(data, dtype)), np.cov(data.T), atol=0.01)


@both_kinds
def test_a_large_mean_does_not_leak_into_the_spectrum(rng, xp):
    data = (1e4 + rng.standard_normal((2000, 10))).astype("f4")
    assert_allclose(rj.spectrum(xp.asarray(data)).eigenvalues, by_svd(data.astype(float)), 1e-5)


@both_kinds
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("shape", [(27, 104), (3, 30, 6), (2, 2, 8, 8), (0, 5, 2)])
def test_spectrum_is_the_squared_singular_values(rng, xp, shape, center):
    data = 1 + rng.standard_normal(shape)
    found = rj.spectrum(xp.asarray(data), center)
    assert_allclose(found.eigenvalues, by_svd(data, center), atol=1e-12)
    assert_array_equal(found.dof, np.full(shape[:-2], shape[-2] - center), strict=False)
    assert found.p.shape == shape[:-2]


@both_kinds
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("shape", [(20, 8), (4, 16)])
def test_complex_spectra(rng, xp, shape):
    data = rng.standard_normal(shape).view(complex)
    found = rj.spectrum(xp.asarray(data))
    assert_allclose(found.eigenvalues, by_svd(data), atol=1e-13)
    assert jax.tree.map(abs, found).beta == 2


@pytest.mark.parametrize("shape", [(90, 7), (7, 90)])
@pytest.mark.parametrize(
    "kind", [np.asarray, sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
)
def test_blocks_add_up_to_the_whole(rng, monkeypatch, shape, kind):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 100)
    counts = rng.poisson(np.linspace(0.1, 3, shape[0])[:, None], shape)
    assert_allclose(rj.spectrum(kind(counts)).eigenvalues, by_svd(counts), atol=1e-13)
    assert_allclose(rj.covariance(kind(counts)), np.cov(counts.T), atol=1e-13)


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_edits_to_a_mapped_file_survive_reading_it(rng, tmp_path, mode):
    data = rng.standard_normal((3000, 4))
    np.save(tmp_path / "zeros.npy", 0 * data)
    mapped = np.load(tmp_path / "zeros.npy", mmap_mode=mode)
    mapped[:] = data
    assert_allclose(rj.spectrum(mapped).eigenvalues, by_svd(data), atol=1e-13)
    assert_array_equal(mapped, data)


@both_kinds
@pytest.mark.parametrize("function", [rj.covariance, lambda x: rj.spectrum(x).eigenvalues])
def test_bad_data_raises_alone_and_is_nan_in_a_stack(rng, xp, function):
    data = rng.standard_normal((3, 10, 4))
    data[1, 7, 2] = np.inf
    assert_array_equal(np.isnan(function(xp.asarray(data))).reshape(3, -1).mean(1), [0, 1, 0])
    for bad, cause in (
        (data[1], r"X\[7, 2\] is inf"),
        (data[0, :1], "two rows"),
        (data[0, 0], "rows"),
    ):
        with pytest.raises(ValueError, match=cause):
            function(xp.asarray(bad))


def test_spectra_pass_through_transformations(rng):
    data = jnp.asarray(rng.standard_normal((3, 12, 5)))
    mapped = jax.jit(jax.vmap(rj.spectrum))(data)
    assert_allclose(mapped.eigenvalues, by_svd(np.asarray(data)), atol=1e-5)
    assert_allclose(jax.vmap(lambda s: s.gamma)(rj.spectrum(data)), [5 / 11] * 3)
    gradient = jax.grad(lambda x: rj.spectrum(x).eigenvalues.sum())(data)
    assert_allclose(gradient, 2 * (data - data.mean(1, keepdims=True)) / 11, atol=1e-5)


def test_a_spectrum_from_a_covariance_drops_the_zeros(rng):
    data = rng.standard_normal((6, 15))
    found = rj.Spectrum.from_covariance(np.cov(data.T), dof=5)
    assert_allclose(found.eigenvalues, by_svd(data), atol=1e-13)
    assert (found.dof, found.p) == (5, 15)


@pytest.mark.parametrize(
    ("values", "sizes", "cause"),
    [
        ([2, 1, -0.1], {"dof": 9}, "negative eigenvalues"),
        ([2, 1, -0.1], {"dof": 2}, "negative eigenvalues"),
        ([3, 2, 1], {"dof": 2}, "there are more"),
        ([2, np.nan], {"dof": 9}, "finite"),
        ([2, 1], {"dof": 9, "p": 5}, "only 2"),
        ([2, 1], {"dof": 0}, "dof must be positive"),
        ([], {"dof": 9}, "shape"),
    ],
)
def test_an_impossible_spectrum_is_refused(values, sizes, cause):
    with pytest.raises(ValueError, match=cause):
        rj.Spectrum(values, **sizes)


def test_unknown_degrees_of_freedom_keep_every_eigenvalue():
    found = rj.Spectrum([1, 0, 3])
    assert_array_equal(found.eigenvalues, [3, 1, 0])
    assert_array_equal([found.dof, found.p], [np.nan, 3])
