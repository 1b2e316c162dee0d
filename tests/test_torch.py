"""`rmtjax.torch`. Expected values are PyTorch's own, or finite differences."""

import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import rmtjax as rj
import rmtjax.torch as rt

# PyTorch's forward mode and compiler use parts of PyTorch that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def random(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


def plain_root(S):
    values, vectors = torch.linalg.eigh(S)
    return vectors * (values + 0.1 * values[..., -1:])[..., None, :] ** -0.25 @ vectors.mH


def polar(parts):
    return parts.U * parts.S[..., None, :].log() @ parts.Vh


# Functions of a table that the choice of signs does not change: ours, then PyTorch's.
PAIRS = {
    "eigvalsh": (lambda X: rt.eigvalsh(X.mH @ X), lambda X: torch.linalg.eigvalsh(X.mH @ X)),
    "eigh": (
        lambda X: rt.eigh(X.mH @ X).eigenvectors.abs(),
        lambda X: torch.linalg.eigh(X.mH @ X).eigenvectors.abs(),
    ),
    "svdvals": (rt.svdvals, torch.linalg.svdvals),
    "svd": (lambda X: polar(rt.svd(X)), lambda X: polar(torch.linalg.svd(X, False))),
    "inverse_root": (lambda X: rt.inverse_root(X.mH @ X, 4, 0.1), lambda X: plain_root(X.mH @ X)),
}
every_function = pytest.mark.parametrize(("ours", "theirs"), PAIRS.values(), ids=PAIRS)


@every_function
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_values_are_pytorchs_and_gradients_are_the_differences(ours, theirs, dtype):
    X = random(2, 4, 3, dtype=dtype)
    assert_close(ours(X), theirs(X))
    assert gradcheck(ours, X)
    assert not jax.config.jax_enable_x64


def test_forward_mode_and_second_derivatives_are_the_differences():
    X = random(2, 4, 3)
    assert gradcheck(lambda X: rt.eigh(X.mH @ X), X, check_forward_ad=True)
    assert gradgradcheck(PAIRS["eigvalsh"][0], X, check_fwd_over_rev=True)


def test_gradients_are_finite_at_ties_where_pytorchs_are_not():
    S, weights = torch.eye(3).repeat(2, 1, 1).requires_grad_(), random(3, 3, dtype=torch.float32)

    def gradient(result):
        return torch.autograd.grad((result * weights).sum(), S)[0]

    assert not gradient(plain_root(S)).isfinite().all()
    assert gradient(rt.eigh(S).eigenvectors).isfinite().all()
    assert_close(gradient(rt.inverse_root(S))[0], -(weights + weights.T) / 4)
    U, _, Vh = rt.svd(S)
    assert_close(gradient(U @ Vh)[0], (weights - weights.T) / 2)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: torch.vmap(f, in_dims=1),
        lambda f: torch.vmap(torch.func.grad(lambda X: f(X).sin().sum())),
        lambda f: torch.func.grad(lambda X: torch.vmap(f)(X).sin().sum()),
        lambda f: lambda X: torch.func.hessian(lambda X: f(X).sin().sum())(X[0]),
    ],
    ids=["vmap", "vmap of grad", "grad of vmap", "hessian"],
)
def test_transformations_nest(transform):
    X = random(4, 4, 3)
    assert_close(*(transform(function)(X) for function in PAIRS["eigvalsh"]))


@every_function
def test_it_compiles_to_one_graph_with_its_gradient(ours, theirs):
    compiled, X = torch.compile(ours, backend="aot_eager", fullgraph=True), random(2, 4, 3)
    results = compiled(X), theirs(X)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result.sin().sum(), X) for result in results))


def test_compiled_code_may_pass_a_spectrum_and_change_shapes():
    spectrum = rt.wrap(rj.spectrum)
    compiled = torch.compile(lambda X: spectrum(X).eigenvalues.sum(), backend="aot_eager")
    for X in (random(6, 3), random(7, 3)):
        assert_close(compiled(X), X.var(0).sum())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
def test_results_keep_the_dtype(dtype):
    S = torch.tensor([[2, 1], [1, 2]], dtype=dtype, requires_grad=True)
    rt.eigvalsh(S)[1].backward()
    assert_close(rt.eigvalsh(S), torch.tensor([1, 3], dtype=dtype))
    assert_close(S.grad, torch.full((2, 2), 0.5, dtype=dtype))


def test_tensors_are_shared_on_the_way_in_but_never_aliased(monkeypatch):
    X, seen, convert = random(64, 8), [], jax.dlpack.from_dlpack
    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda t: seen.append(convert(t)) or seen[-1])
    same = rt.wrap(lambda X: X)
    assert same(X).data_ptr() != X.data_ptr() == seen[0].unsafe_buffer_pointer()
    for view in (X.T, X[1:, ::3], X[0, 1:], X[:1].expand(5, 8), X[:0], (1j * X).conj()):
        assert_close(same(view), view)


def test_a_wrapped_likelihood_takes_a_spectrum_of_numpy_arrays_or_of_tensors():
    X, variance = random(30, 5), torch.tensor(1.3, dtype=torch.float64, requires_grad=True)
    likelihood = rt.wrap(rj.mp_log_likelihood)
    for spectrum in (rj.spectrum(X), rt.wrap(rj.spectrum)(X)):
        (slope,) = torch.autograd.grad(likelihood(spectrum, variance=variance), variance)
        assert_close(slope, 29 / 2 * (X.var(0).sum() / variance**2 - 5 / variance))


def test_a_wrapped_fit_is_the_fit_with_tensors_for_fields():
    X = (random(40, 6) + 2 * random(40, 7)[:, -1:]).detach().requires_grad_()
    fit = rt.wrap(rj.fit_spikes)
    result, expected = fit(X, noise="white"), rj.fit_spikes(X, noise="white")
    assert result.rank.item() == expected.rank == 1
    assert result.spikes[0].item() == pytest.approx(expected.spikes[0])
    assert gradcheck(lambda X: fit(X, noise="white").spikes[0], X, fast_mode=True)


def test_one_bad_matrix_raises_and_a_bad_member_is_nan():
    S = torch.tensor([[[1.0, 5.0], [0.0, 1.0]], [[1.0, 0.0], [0.0, 2.0]]])
    with pytest.raises(ValueError, match="not symmetric"):
        rt.eigvalsh(S[0])
    with pytest.raises(ValueError, match="damping must"):
        rt.inverse_root(S[1], damping=-1)
    with pytest.raises(ValueError, match="square"):
        rt.eigh(torch.ones(2, 3))
    with pytest.raises(ValueError, match="tensor"):
        rt.eigh(np.eye(2))
    assert rt.eigvalsh(S).isnan().all(-1).tolist() == [True, False]


def test_importing_leaves_the_compiler_unloaded():
    code = "import sys, rmtjax.torch; sys.exit('torch._dynamo' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_wrapped_function_compiles_on_its_own():
    double, X = rt.wrap(lambda X: 2 * X), random(2, 3)
    assert_close(torch.compile(double, backend="aot_eager", fullgraph=True)(X), 2 * X)
