"""PyTorch tensors as input to the functions that return NumPy arrays."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rmtjax as rj
from rmtjax._core.arrays import as_numbers

# Multiples of 1/16 below 16, which every type here holds exactly.
X = np.random.default_rng(0).normal(size=(60, 9)) @ (np.eye(9, 8) + np.eye(9)[:, 8:])
X = np.round(16 * X) / 16
CALLS = {
    "fit": lambda t: rj.fit_spikes(t(X)).spikes,
    "fit of a list": lambda t: rj.fit_spikes([t(X), t(X[::-1].copy())], rank=1).spikes,
    "spectrum": lambda t: rj.spectrum(t(X)).eigenvalues,
    "eigvalsh": lambda t: rj.eigvalsh(t(X[:8] + X[:8].T)),
    "shrinkage": lambda t: rj.shrink_covariance(t(X)),
    "cca": lambda t: rj.cca(t(X[:, :3]), t(X[:, 3:])).statistic,
    "law": lambda t: rj.Semicircle(t(2.0)).cdf(t(X[0])),
    "power": lambda t: rj.power(t(3.0), t(10.0), t(10.0), t(0.0625)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_parameter_gives_the_answer_of_its_values(call, dtype):
    result = call(lambda values: torch.nn.Parameter(torch.tensor(values, dtype=dtype)))
    assert isinstance(result, np.ndarray | np.generic)
    assert_allclose(result, call(np.asarray), rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_cpu_tensor_is_not_copied(dtype):
    tensor = torch.ones(3, 4, dtype=dtype, requires_grad=True).T
    assert as_numbers(tensor, "X").ctypes.data == tensor.data_ptr()


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda: torch.tensor([1j, 2]).conj(), [-1j, 2]),
        (lambda: torch.tensor([1j, 2]).conj().imag, [-1, 0]),
        (lambda: torch.tensor([0.0, 2]).to_sparse(), [0, 2]),
        (lambda: torch.tensor([0.5, 2]).to(torch.float8_e4m3fn), [0.5, 2]),
    ],
)
def test_lazy_sparse_and_narrow_tensors_are_read(make, values):
    assert_array_equal(as_numbers(make(), "X"), values)


def test_a_tensor_without_values_is_refused_by_name():
    with pytest.raises(ValueError, match="tensor X cannot be read"):
        rj.spectrum(torch.empty(5, 3, device="meta"))
