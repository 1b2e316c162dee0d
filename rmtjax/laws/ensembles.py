"""The joint laws of all the eigenvalues of the three classical ensembles."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betainc, gammainc, ndtr, xlog1py, xlogy

from rmtjax import simulate
from rmtjax._core.arrays import Array, ArrayLike, as_floats
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax._core.either import fold
from rmtjax.laws._matrix_kernel import matrix_kernel
from rmtjax.laws._parameters import Parameterised, draws_shape, one_of
from rmtjax.laws._right_tail import first_sums, next_sums
from rmtjax.laws._weights import HermiteWeight, JacobiWeight, LaguerreWeight, Weight
from rmtjax.linalg.hermitian import failed_alone
from rmtjax.simulate._checks import whole_number


class Ensemble(Parameterised):
    """`size` points with density c prod v(x_i) prod |x_i - x_j|^beta, taken in order."""

    size: int
    beta: int
    _ends: tuple[float, float]

    @boundary
    def logpdf(self, eigenvalues: ArrayLike) -> Array:
        """The log density of the sorted eigenvalues. They may come in any order: `(..., size)`."""
        (x,) = as_floats(eigenvalues=eigenvalues)
        if x.shape[-1:] != (self.size,) or np.iscomplexobj(x):
            raise ValueError(
                f"Pass the {self.size} real eigenvalues that can differ from zero, along the last "
                f"axis, not {x.dtype} {x.shape}."
            )
        result = _logpdf(self, x)
        if failed_alone(result, 0):
            raise ValueError("An eigenvalue is NaN.")
        return result

    @boundary
    def sample(self, key: Any, shape: int | Iterable[int] = ()) -> Array:
        """Descending eigenvalues, of shape `(*shape, size)`. `key` may be a seed."""
        shape = draws_shape(shape, ())
        return self._draws(key, math.prod(shape)).reshape(*shape, self.size)

    @boundary
    def kernel(self, x: ArrayLike, y: ArrayLike) -> Array:
        """The correlation kernel K(x, y), for beta 1 or 2. `x` and `y` broadcast.

        For beta = 2 it is the sum of phi_k(x) phi_k(y) over the first `size` orthonormal functions.
        K(x, x) is the mean density of eigenvalues, and det[K(x_i, x_j)] that of finding one at each
        x_i. For beta = 1 it has two more axes, for Tracy and Widom's (1998) matrix

            [[S(x, y), D(x, y)], [I(x, y) - sign(x - y) / 2, S(y, x)]].

        Then S(x, x) is the mean density, and the blocks' determinant is the joint one squared.
        """
        if self.beta == 4:
            raise ValueError("Only real and complex ensembles have a kernel here: beta 1 or 2.")
        x, y = as_floats(x=x, y=y)
        if np.iscomplexobj(x):
            raise ValueError("x and y must be real.")
        return (_real_kernel if self.beta == 1 else _complex_kernel)(self, x, y)

    def _draws(self, key: Any, count: int) -> Array:
        raise NotImplementedError

    def _log_v(self, x: Array) -> Array:
        raise NotImplementedError

    def _log_norm(self, j: int) -> float:
        """The log of factor j of Selberg's integral, less what the three have in common."""
        raise NotImplementedError

    def _first_function(self, x: Array) -> tuple[Weight | HermiteWeight, Array, Array]:
        """The weight, sqrt(sigma) and log phi_0."""
        raise NotImplementedError

    def _real_cdf(self, x: Array) -> Array:
        """The share of the integral of v that lies below x, at beta = 1."""
        raise NotImplementedError


class Hermite(Ensemble):
    """The eigenvalues of a p x p Gaussian matrix whose off-diagonal entries have variance 1.

    Here v(x) = exp(-beta x^2 / 4), and the spectrum fills (-2 sqrt(p), 2 sqrt(p)). `beta` is 1, 2
    or 4 for the GOE, GUE and GSE (Dyson 1962).

    >>> print(f"{Hermite(1, beta=2).logpdf([0.0]):.4f}")  # one standard normal
    -0.9189
    """

    _static = ("size", "beta")
    _ends = -np.inf, np.inf

    def __init__(self, p: int, beta: int = 1) -> None:
        self.size, self.beta = whole_number(p, "p"), one_of(beta, "beta", (1, 2, 4))

    def _draws(self, key: Any, count: int) -> Array:
        return self.size**0.5 * simulate.hermite_eigenvalues(key, self.size, count, beta=self.beta)

    def _log_v(self, x: Array) -> Array:
        return -self.beta * x**2 / 4

    def _log_norm(self, j: int) -> float:
        return (math.log(2 * math.pi) + (1 + self.beta * j) * math.log(2 / self.beta)) / 2

    def _first_function(self, x: Array) -> tuple[HermiteWeight, Array, Array]:
        return HermiteWeight(), 1.0, -(x**2 + math.log(2 * math.pi)) / 4

    def _real_cdf(self, x: Array) -> Array:
        return ndtr(x / 2**0.5)


class Laguerre(Ensemble):
    """The min(dof, p) non-zero eigenvalues of X* X, for `dof` rows of `p` unit Gaussians.

    Here v(x) = x^(beta (|dof - p| + 1) / 2 - 1) exp(-beta x / 2). As in `LargestWishartRoot`,
    they are not divided by `dof`. Fisher, Hsu and Roy (each 1939).

    >>> print(f"{Laguerre(dof=2, p=1).logpdf([3.0]):.4f}")  # chi-square with 2 degrees
    -2.1931
    """

    _static = ("dof", "p", "size", "beta")
    _ends = 0.0, np.inf

    def __init__(self, dof: int, p: int, beta: int = 1) -> None:
        self.dof, self.p = whole_number(dof, "dof"), whole_number(p, "p")
        self.size, self.beta = min(self.dof, self.p), one_of(beta, "beta", (1, 2, 4))

    def _draws(self, key: Any, count: int) -> Array:
        return self.dof * simulate.wishart_eigenvalues(key, self.dof, self.p, count, beta=self.beta)

    def _log_v(self, x: Array) -> Array:
        return xlogy(self.beta / 2 * (abs(self.dof - self.p) + 1) - 1, x) - self.beta * x / 2

    def _log_norm(self, j: int) -> float:
        half, larger = self.beta / 2, max(self.dof, self.p)
        return math.lgamma(half * (larger - j)) - half * larger * math.log(half)

    def _first_function(self, x: Array) -> tuple[Weight, Array, Array]:
        weight = LaguerreWeight(jnp.asarray(abs(self.dof - self.p), x.dtype))
        return weight, *weight.at(jnp.sqrt(x), np.inf)[1:]

    def _real_cdf(self, x: Array) -> Array:
        return gammainc((abs(self.dof - self.p) + 1) / 2, x / 2)


class Jacobi(Ensemble):
    """The min(p, dof1) non-zero eigenvalues of inv(A + B) A, for independent white Wisharts.

    Here v(x) = x^(beta (|dof1 - p| + 1) / 2 - 1) (1 - x)^(beta (dof2 - p + 1) / 2 - 1), and the
    constant is Selberg's (1944).

    >>> print(f"{Jacobi(p=1, dof1=4, dof2=2).logpdf([0.25]):.4f}")  # the beta law with density 2 x
    -0.6931
    """

    _static = ("p", "dof1", "dof2", "size", "beta")
    _ends = 0.0, 1.0

    def __init__(self, p: int, dof1: int, dof2: int, beta: int = 1) -> None:
        self.p, self.dof1 = whole_number(p, "p"), whole_number(dof1, "dof1")
        self.dof2 = whole_number(dof2, "dof2", least=self.p)
        self.size, self.beta = min(self.p, self.dof1), one_of(beta, "beta", (1, 2, 4))

    def _exponents(self) -> tuple[int, int]:
        return abs(self.dof1 - self.p), self.dof2 - self.p

    def _draws(self, key: Any, count: int) -> Array:
        return simulate.jacobi_eigenvalues(key, self.p, self.dof1, self.dof2, count, beta=self.beta)

    def _log_v(self, x: Array) -> Array:
        first, second = (self.beta / 2 * (power + 1) - 1 for power in self._exponents())
        return xlogy(first, x) + xlog1py(second, -x)

    def _log_norm(self, j: int) -> float:
        half, (a, b) = self.beta / 2, self._exponents()
        above = math.lgamma(half * (a + 1 + j)) + math.lgamma(half * (b + 1 + j))
        return above - math.lgamma(half * (a + b + self.size + 1 + j))

    def _first_function(self, x: Array) -> tuple[Weight, Array, Array]:
        weight = JacobiWeight(*jnp.asarray(self._exponents(), x.dtype))
        sine, cosine = jnp.sqrt(x), jnp.sqrt(1 - x)
        return weight, *weight.at(jnp.arctan2(sine, cosine), jnp.arctan2(cosine, sine))[1:]

    def _real_cdf(self, x: Array) -> Array:
        a, b = self._exponents()
        return betainc((a + 1) / 2, (b + 1) / 2, x)


def _within(law: Ensemble, x: Array) -> tuple[Array, Array]:
    """Where x is not outside the range, and x with a harmless value elsewhere."""
    outside = (x < law._ends[0]) | (x > law._ends[1]) | jnp.isinf(x)
    return ~outside, jnp.where(outside, 0.5, x)


@compiled
def _logpdf(law: Ensemble, x: Array) -> Array:
    half, (inside, x) = law.beta / 2, _within(law, x)
    log_norm = math.fsum(
        law._log_norm(j) + math.lgamma(half * (j + 1)) - math.lgamma(half) for j in range(law.size)
    )
    pairs = jnp.arange(law.size)[:, None] < jnp.arange(law.size)
    gaps = jnp.where(pairs, jnp.abs(x[..., :, None] - x[..., None, :]), 1)
    result = law._log_v(x).sum(-1) + law.beta * jnp.log(gaps).sum((-2, -1)) - log_norm
    return jnp.where(inside.all(-1), result, -jnp.inf)


@compiled
def _complex_kernel(law: Ensemble, x: Array, y: Array) -> Array:
    inside, points = _within(law, jnp.stack(jnp.broadcast_arrays(x, y)))
    weight, _, log_phi = law._first_function(points)
    step = functools.partial(next_sums, weight, points, partner=lambda values: values[::-1])
    sums = fold(step, law.size, first_sums(points))
    log_scale = (log_phi + math.log(2) * sums.exponent.astype(x.dtype)).sum(0)
    return jnp.where(inside.all(0), sums.products[0] * jnp.exp(log_scale), 0)


@compiled
def _real_kernel(law: Ensemble, x: Array, y: Array) -> Array:
    inside, points = _within(law, jnp.stack(jnp.broadcast_arrays(x, y)))
    # At an end sigma is zero, and the density is its limit.
    limits = jnp.finfo(x.dtype)
    points = jnp.clip(points, law._ends[0] + limits.tiny**0.5, law._ends[1] - limits.epsneg)
    weight, root_sigma, log_phi = law._first_function(points)
    kernel = matrix_kernel(weight, law.size, points, log_phi, root_sigma, law._real_cdf(points))
    return jnp.where(inside.all(0)[..., None, None], kernel, 0)
