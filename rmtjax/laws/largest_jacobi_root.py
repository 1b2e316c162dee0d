"""The law of the largest root of two independent Wishart matrices."""

from typing import Any, Self

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import namespace
from rmtjax.laws._largest_root import LARGEST_EXACT_SIZE, METHODS, Root, SizedRoot
from rmtjax.laws._parameters import one_of
from rmtjax.laws._weights import JacobiWeight
from rmtjax.simulate import jacobi_eigenvalues
from rmtjax.simulate._checks import whole_number

# With dof2 close to p the root presses against 1, and is not Tracy-Widom at any size.
LEAST_SPARE_DOF_TO_APPROXIMATE = 512


class LargestJacobiRoot(SizedRoot):
    """The largest x with det(x (A + B) - A) = 0, for A ~ W_p(dof1, I) and B ~ W_p(dof2, I).

    This is the null law of the top squared canonical correlation, and x / (1 - x) is Roy's
    statistic. `beta` is 1 for real data and 2 for complex. The law is exact while
    min(p, dof1) <= 2048 or dof2 - p < 512. Beyond that, or with `method="tracy-widom"`,
    (logit(x) - center) / scale is taken to be Tracy-Widom, where

        center = 2 log tan((f + g) / 2),   scale^3 = 16 / (N^2 sin^2(f + g) sin f sin g),

    N = dof1 + dof2 - 2 h, sin^2(g / 2) = (min(p, dof1) - h) / N, sin^2(f / 2) is the same with
    the max, and h is 1/2 for real data and 0 for complex (Johnstone 2008).

    >>> law = LargestJacobiRoot(p=5, dof1=6, dof2=26, method="tracy-widom")
    >>> print(f"{law.isf(0.05):.4f}")  # the exact law gives 0.6069
    0.6152
    """

    _static = ("p", "dof1", "dof2", "beta", "method")

    def __init__(self, p: int, dof1: int, dof2: int, beta: int = 1, method: str = "auto") -> None:
        self.p, self.dof1 = whole_number(p, "p"), whole_number(dof1, "dof1")
        self.dof2 = whole_number(dof2, "dof2")
        self.beta, self.method = one_of(beta, "beta", (1, 2)), one_of(method, "method", METHODS)
        if self.dof2 < self.p:
            raise ValueError(f"dof2 ({dof2}) is below p ({p}), so the largest root is always 1.")
        if self.dof2 == self.p and method == "tracy-widom":
            raise ValueError('Tracy-Widom needs dof2 above p: use method="exact".')

    def _root(self) -> Root:
        return _JacobiRoot.of(self.p, self.dof1, self.dof2, self.beta, self.method)

    def _draws(self, key: Any, count: int) -> Array:
        return jacobi_eigenvalues(key, self.p, self.dof1, self.dof2, count, top=1, beta=self.beta)


class RoyRoot(Root):
    """The law of x / (1 - x), which keeps its digits where x rounds to 1."""

    @classmethod
    def of(cls, p: int, dof1: int, dof2: int, beta: int, method: str = "auto") -> Self:
        size, spare = min(p, dof1), dof2 - p
        needed = size <= LARGEST_EXACT_SIZE or spare < LEAST_SPARE_DOF_TO_APPROXIMATE
        exact = needed if method == "auto" else method == "exact"
        return cls(size, abs(dof1 - p), spare, beta, size if exact else 0)

    def reduced(self, p: Array, dof1: Array, dof2: Array) -> Self:
        """The same method at sizes that may be traced arrays, with min(p, dof1) no larger."""
        a = abs(dof1 - p)
        return self._unflatten(self._flatten()[1], ((p + dof1 - a) // 2, a, dof2 - p))

    def _odds(self, x: Array) -> Array:
        return x

    def _support(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def _weight(self, x: Array) -> JacobiWeight:
        return JacobiWeight(self.a, self.b, from_top=self._odds(x) > 1)

    def _place(self, x: Array) -> tuple[Array, Array]:
        xp = namespace(x)
        tangent = xp.sqrt(self._odds(x))
        return xp.arctan2(tangent, 1), xp.arctan2(1, tangent)

    def _fall(self, near: Array, far: Array) -> Array:
        return (self.b + 1) * namespace(far).log(far / near)

    def _center_and_scale(self, more_dof: int = 0) -> tuple[Array, Array]:
        size, b = self.size - (0.5 if self.beta == 1 else 0), self.b + more_dof
        xp, total = namespace(size), 2 * size + self.a + b
        # The sines and cosines of f / 2 and g / 2, and from them those of (f + g) / 2.
        sin_g, cos_g = xp.sqrt(size / total), xp.sqrt((size + self.a + b) / total)
        sin_f, cos_f = xp.sqrt((size + self.a) / total), xp.sqrt((size + b) / total)
        sine, cosine = sin_f * cos_g + cos_f * sin_g, b / total / (cos_f * cos_g + sin_f * sin_g)
        cube = (total * sine * cosine) ** 2 * sin_f * cos_f * sin_g * cos_g
        return 2 * xp.log(sine / cosine), 1 / xp.cbrt(cube)

    def _standardised(self, x: Array) -> Array:
        center, scale = self._center_and_scale()
        return (namespace(x).log(self._odds(x)) - center) / scale

    def _typical(self) -> Array:
        center, scale = self._center_and_scale(more_dof=1)  # finite even if dof2 = p
        return namespace(scale).exp(center - (2.8 - 14 / (self.b + 10)) * scale)


class _JacobiRoot(RoyRoot):
    def _odds(self, x: Array) -> Array:
        return x / (1 - x)

    def _support(self) -> tuple[Array, Array]:
        return 0.0, 1.0

    def _typical(self) -> Array:
        odds = super()._typical()
        return odds / (1 + odds)
