"""The law of the largest eigenvalue over the trace, for tests with an unknown noise variance."""

import functools
import json
from importlib import resources
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike
from rmtjax._core.either import namespace
from rmtjax.laws._law import Law
from rmtjax.laws._parameters import one_of, positive
from rmtjax.laws._quadrature import gauss_legendre
from rmtjax.laws.tracy_widom import TracyWidom

_NODES = np.transpose(gauss_legendre(4)).tolist()


class RootOverTrace(Law):
    """The largest eigenvalue's share of the trace, for white Wishart data of any variance.

    `dof` and `p` may be fractional arrays, and either may be the larger. With m the smaller and
    N the larger, a share u is rare at the rate

        I(u) = (beta N m / 2) int_b^u sqrt((t - a) (t - b)) / (t (1 - t)) dt,

    where the edges a and b give it the exact power (1 - u)^(beta (m - 1) (N - 1) / 2) near 1.
    The law is Tracy-Widom in the variable z with I = (2 beta / 3) z^(3/2), after a finite-size
    correction that tools/root_over_trace_correction.py fits. Nadler (2011) shows why the largest
    root's own law will not do.

    >>> print(f"{RootOverTrace(dof=9, p=5).isf(0.05):.2f}")
    0.57
    """

    _leaves: ClassVar = {"dof": 0, "p": 0}
    _static = ("beta",)
    dof: Array
    p: Array

    def __init__(self, dof: ArrayLike, p: ArrayLike, beta: int = 1) -> None:
        self.beta = one_of(beta, "beta", (1, 2))
        self._store(dof=dof, p=p)

    def _requirements(self) -> dict[str, Array]:
        demand = "dof and p must be finite and above 1 (a lone eigenvalue is the whole trace)"
        return {demand: positive(self.dof - 1) & positive(self.p - 1)}

    def _support(self) -> tuple[Array, Array]:
        return 1 / jnp.minimum(self.dof, self.p), 1.0

    def _typical(self) -> Array:
        return _edges(self.dof, self.p)[1]

    def _standardised(self, x: Array) -> Array:
        return _standardised(x, self.dof, self.p, self.beta)

    def _logit(self, x: Array) -> Array:
        return TracyWidom(self.beta)._logit(self._standardised(x))

    def _log_density(self, x: Array) -> Array:
        s, slope = jax.jvp(self._standardised, (x,), (jnp.ones_like(x),))
        return TracyWidom(self.beta)._log_density(s) + jnp.log(slope)


def _edges(dof: Array, p: Array) -> tuple[Array, Array, Array]:
    """The width b - a of the bulk, its upper edge b, and 1 - b."""
    xp = namespace(dof + p)
    first, second = (dof - 0.5) / dof / p, (p - 0.5) / dof / p
    up, down = xp.sqrt(first * (1 - second)), xp.sqrt(second * (1 - first))
    rest = (1 - 1 / dof) * (1 - 1 / p)
    room = rest / (xp.sqrt((1 - first) * (1 - second)) + xp.sqrt(first * second))
    return 4 * up * down, (up + down) ** 2, room**2


def rate_variable(u: Array, dof: Array, p: Array) -> Array:
    """z, continued smoothly below the edge. The integral is taken in the logit of t."""
    xp, (width, edge, room) = namespace(u + dof + p), _edges(dof, p)
    distance = xp.log(u / edge * (room / (1 - u)))
    integral = 0.0
    for node, weight in _NODES:
        step = distance * node**2
        small = xp.abs(step) < 1e-5
        growth = xp.where(small, 1 + step / 2, xp.expm1(step) / xp.where(small, 1, step))
        past_edge = edge * room * growth / (1 + edge * step * growth)  # (t - b) / step
        height = xp.sqrt(past_edge * (width + past_edge * step))
        integral += 1.5 * weight * node**2 * height
    return distance * xp.exp(2 / 3 * xp.log(dof * p * integral))


def correction_terms(u: Array, z: Array, dof: Array, p: Array) -> list[Array]:
    """A shift and a stretch that fade as the sizes grow, and a term that ends the law at 1 / m."""
    xp = namespace(z)
    roots = xp.sqrt(dof) + xp.sqrt(p)
    h = xp.exp(2 / 3 * xp.log(roots / xp.sqrt(dof * p)))  # the edge's own small parameter
    squareness = 4 * xp.sqrt(dof * p) / roots**2
    sizes = [h, h**2, h**3, squareness * h**2, squareness * h**3]
    smaller = xp.minimum(dof, p)
    above_least = (u - 1 / smaller) / (1 - u) * dof * p / (roots * xp.sqrt(h))
    bend = z / xp.sqrt(xp.sqrt(z**2 + 9))
    return [*sizes, *(size * bend for size in sizes[1:]), h * xp.log(-xp.expm1(-2 * above_least))]


@functools.cache
def _corrections() -> dict[str, list[float]]:
    return json.loads((resources.files(__package__) / "root_over_trace.json").read_text())


def tracy_widom_score(u: Array, dof: Array, p: Array, beta: int) -> Array:
    """The share u as a Tracy-Widom variable, in NumPy or JAX. It must lie inside the support."""
    z = rate_variable(u, dof, p)
    terms = correction_terms(u, z, dof, p)
    return z + sum(c * term for c, term in zip(_corrections()[str(beta)], terms, strict=True))


_standardised = jax.jit(tracy_widom_score, static_argnums=3)
