"""The Harish-Chandra-Itzykson-Zuber integral.

Its closed form, a determinant over two Vandermonde determinants, is 0 / 0 at a tie and loses
every digit well before. But for positive a and b it is the leading p x p minor of

    inv(U_1) ... inv(U_p) inv(L_1) ... inv(L_p),

where U_j is the identity less a_j / (m + 1) at (m, m + 1), and L_k the identity less b_k at
(m + 1, m): by Cauchy-Binet that is its series in Schur functions. Moving every L to the left of
every U leaves the minor as a product of pivots. Each exchange is a differential
quotient-difference recurrence in m, which subtracts nothing.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax.linalg.hermitian import failed_alone

MOST_TERMS, MOST_WORK = 1e7, 2e9
LIMIT = "range(a) * range(b), or p if that is larger, may be at most 1e7, and at most 2e9 / p^2"


@boundary
def log_hciz(a: ArrayLike, b: ArrayLike) -> Array:
    """log E exp(tr(A U B U*)) over Haar unitary U, where A and B have eigenvalues `(..., p)`.

    The mean is prod_(k<p) k! det[exp(a_i b_j)] / prod_(i<j) (a_i - a_j) (b_i - b_j)
    (Harish-Chandra 1957; Itzykson and Zuber 1980). Any of the arguments may tie. The work is
    about p^2 (range(a) range(b) + p).

    >>> print(f"{log_hciz([1, 0], [1, 0]):.6f} {np.log(np.e - 1):.6f}")
    0.541325 0.541325
    """
    a, b = as_floats(a=a, b=b)
    if a.ndim == 0 or a.shape[-1:] != b.shape[-1:] or a.shape[-1] == 0 or np.iscomplexobj(a):
        raise ValueError(f"a and b must be real, of one length p; got {a.shape} and {b.shape}.")
    result = stacked_log_hciz(a, b)
    if failed_alone(result, 0):
        raise ValueError(f"a and b must be finite; {LIMIT}.")
    return result


@compiled
def stacked_log_hciz(a: Array, b: Array) -> Array:
    return jnp.vectorize(_forward_derivatives(_log_hciz), signature="(p)->()")(
        jnp.concatenate(jnp.broadcast_arrays(a, b), -1)
    )


def _forward_derivatives(function: Callable[[Array], Array]) -> Any:
    """Reverse mode for a loop of no fixed length, by way of its forward Jacobian."""
    wrapped = jax.custom_jvp(function)

    @wrapped.defjvp
    def tangent(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        jacobian = _forward_derivatives(jax.jacfwd(function))(*primals)
        return wrapped(*primals), jnp.sum(jacobian * tangents[0], -1)

    return wrapped


def _log_hciz(both: Array) -> Array:
    a, b = both.reshape(2, -1)
    p, ranges = len(a), jnp.ptp(jax.lax.stop_gradient(both).reshape(2, -1), axis=1)
    # Shift both to just above zero. The result does not depend on the shifts.
    lows = jax.lax.stop_gradient(jnp.stack([a.min(), b.min()]))
    margins = 1 / (1 + ranges[::-1])
    a, b = a - lows[0] + margins[0], b - lows[1] + margins[1]
    shifts = lows - margins
    terms = (jnp.sqrt(jnp.prod(ranges + margins)) + p**0.5 + 6) ** 2
    feasible = terms <= min(MOST_TERMS, MOST_WORK / p**2)
    # Exchange (j, k) works on the index m = t + lag, so that all p^2 advance together.
    lag = np.arange(p)[:, None] + 2 * np.arange(p)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        t, delta, pivot, lower, total = state  # all but t are logs
        m = (t + lag).astype(both.dtype)
        pivot = jnp.concatenate([jnp.zeros_like(pivot[:, :1]), pivot[:, :-1]], 1)
        lower = jnp.concatenate([log_b[None], lower[:-1]])
        coupling = log_a[:, None] - jnp.log(jnp.maximum(m, 0) + 1) + lower
        new = jnp.where(m >= 0, jnp.logaddexp(delta, coupling), delta)  # the new pivot m + 1
        total -= jnp.where((m[:, -1] >= -1) & (m[:, -1] < p - 1), new[:, -1], 0)
        return t - 1, delta + (pivot - new), new, lower + (pivot - new), total

    log_a, log_b, zeros = jnp.log(a), jnp.log(b), jnp.zeros((p, p), both.dtype)
    start = (
        jnp.where(feasible, terms, -3 * p).astype(np.int32),
        zeros,
        zeros,
        zeros + log_b,
        zeros[0],
    )
    total = jax.lax.while_loop(lambda state: state[0] > -3 * p + 1, step, start)[-1].sum()
    total += shifts[0] * b.sum() + shifts[1] * a.sum() + p * shifts[0] * shifts[1]
    return jnp.where(feasible, total, jnp.nan)
