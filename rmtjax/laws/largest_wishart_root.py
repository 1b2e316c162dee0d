"""The law of the largest eigenvalue of a white Wishart matrix."""

from typing import Any

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import namespace
from rmtjax.laws._largest_root import LARGEST_EXACT_SIZE, METHODS, Root, SizedRoot
from rmtjax.laws._parameters import one_of
from rmtjax.laws._weights import LaguerreWeight
from rmtjax.simulate import wishart_eigenvalues
from rmtjax.simulate._checks import whole_number


def edge_and_scale(dof: Array, p: Array, beta: int) -> tuple[Array, Array]:
    """Tracy-Widom's centre and scale for the top eigenvalue of X'X. Johnstone (2001), Ma (2012)."""
    shift = 0.5 if beta == 1 else 0.0
    a, b = (dof - shift) ** 0.5, (p - shift) ** 0.5
    return (a + b) ** 2, (a + b) * (1 / a + 1 / b) ** (1 / 3)


class LargestWishartRoot(SizedRoot):
    """The largest eigenvalue of X* X, for `dof` rows of `p` independent unit Gaussians.

    It is not divided by `dof`. `beta` is 1 for real entries, and 2 for complex ones with
    E |z|^2 = 1. The law is exact while min(dof, p) <= 2048. Beyond that, or with
    `method="tracy-widom"`, (x - center) / scale is taken to be Tracy-Widom, where

        center = (sqrt(n) + sqrt(m))^2,   scale = sqrt(center) (1 / sqrt(n) + 1 / sqrt(m))^(1/3),

    and n, m are `dof` and `p`, less 1/2 for real data (Johnstone 2007).

    >>> print(f"{np.exp(LargestWishartRoot(dof=10, p=10).logsf(42.5)):.10f}")
    0.0572628377
    """

    _static = ("dof", "p", "beta", "method")

    def __init__(self, dof: int, p: int, beta: int = 1, method: str = "auto") -> None:
        self.dof, self.p = whole_number(dof, "dof"), whole_number(p, "p")
        self.beta, self.method = one_of(beta, "beta", (1, 2)), one_of(method, "method", METHODS)

    def _root(self) -> Root:
        size = min(self.dof, self.p)
        exact = size <= LARGEST_EXACT_SIZE if self.method == "auto" else self.method == "exact"
        return _WishartRoot(size, abs(self.dof - self.p), 0, self.beta, size if exact else 0)

    def _draws(self, key: Any, count: int) -> Array:
        return self.dof * wishart_eigenvalues(key, self.dof, self.p, count, top=1, beta=self.beta)


class _WishartRoot(Root):
    def _support(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def _weight(self, x: Array) -> LaguerreWeight:
        return LaguerreWeight(self.a)

    def _place(self, x: Array) -> tuple[Array, Array]:
        return namespace(x).sqrt(x), x.dtype.type(np.inf)

    def _fall(self, near: Array, far: Array) -> Array:
        return far - near

    def _center_and_scale(self) -> tuple[Array, Array]:
        return edge_and_scale(self.size + self.a, self.size, self.beta)

    def _standardised(self, x: Array) -> Array:
        center, scale = self._center_and_scale()
        return (x - center) / scale

    def _typical(self) -> Array:
        center, scale = self._center_and_scale()
        return center * namespace(scale).exp(-2.8 * scale / center)
