"""The decompositions, for tensors. Half precision is worked on in float32 and rounded back."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import torch
from torch import Tensor

from rmtjax import linalg
from rmtjax._core.arrays import is_traced
from rmtjax.linalg.eigen import Eigenpairs
from rmtjax.linalg.singular import SVD
from rmtjax.torch.wrapping import wrap


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The backward pass keeps only the solver's results. Storing the rest costs more than finding
    it again."""

    def is_solver(primitive: Any, *_: Any, **__: Any) -> bool:
        return primitive.multiple_results

    @functools.wraps(function)
    def lean(*args: Any) -> Any:
        call = functools.partial(function, *args)
        return (
            jax.checkpoint(call, prevent_cse=False, policy=is_solver)()
            if is_traced(args)
            else call()
        )

    return wrap(lean)


_eigvalsh, _eigh = _wrapped(linalg.eigvalsh), _wrapped(linalg.eigh)
_svdvals, _svd = _wrapped(linalg.svdvals), _wrapped(linalg.svd)
_inverse_root = _wrapped(linalg.inverse_root)


def eigvalsh(S: Tensor, B: Tensor | None = None) -> Tensor:
    """`rmtjax.eigvalsh`: the ascending eigenvalues of (S + S*) / 2, for `(..., p, p)`.

    >>> eigvalsh(torch.tensor([[2.0, 1.0], [1.0, 2.0]]))
    tensor([1., 3.])
    """
    return _as_given(_eigvalsh(S, B), S)


def eigh(S: Tensor, B: Tensor | None = None) -> Eigenpairs:
    """`rmtjax.eigh`: `eigenvalues`, and `eigenvectors` in columns. Gradients are finite at ties."""
    return Eigenpairs(*(_as_given(part, S) for part in _eigh(S, B)))


def svdvals(A: Tensor) -> Tensor:
    """`rmtjax.svdvals`: the descending singular values of `(..., m, n)`."""
    return _as_given(_svdvals(A), A)


def svd(A: Tensor) -> SVD:
    """`rmtjax.svd`: `U`, `S` and `Vh`, as from `torch.linalg.svd(A, full_matrices=False)`."""
    return SVD(*(_as_given(part, A) for part in _svd(A)))


def inverse_root(S: Tensor, order: float = 2, damping: float | Tensor = 0.0) -> Tensor:
    """`rmtjax.inverse_root`: (S + damping * largest eigenvalue * I) ** (-1 / order)."""
    if not isinstance(damping, Tensor):  # or each value of a schedule would be compiled
        is_double = S.dtype in (torch.float64, torch.complex128)
        damping = torch.tensor(damping, dtype=torch.float64 if is_double else torch.float32)
    return _as_given(_inverse_root(S, order, damping), S)


def _as_given(result: Tensor, given: Tensor) -> Tensor:
    return result.to(given.dtype) if given.dtype in (torch.float16, torch.bfloat16) else result
