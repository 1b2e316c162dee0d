"""Spikes and the noise variance from the eigenvalues, once the rank is known."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.cache import compiled
from rmtjax._core.devices import host_arithmetic, to_numpy
from rmtjax._core.either import first, namespace, resized
from rmtjax._core.members import by_rank
from rmtjax.inference.ordered import Problem, descend, objective, unpack
from rmtjax.inference.spiked_model import Evidence, diagonal_matrix, geometry


def inversion(evidence: Evidence, size: int) -> tuple[Array, Array]:
    """Solve l = ell (1 + gamma v / (ell - v)), keeping the trace. Baik, Ben Arous, Peche (2005).

    An eigenvalue inside the bulk maps to the threshold.
    """
    eigenvalues, dof, p, rank, known = evidence
    xp, active, top = namespace(eigenvalues), first(rank, size), eigenvalues[..., :size]
    others, level = p - rank.astype(p.dtype), evidence.level
    gamma = (others / dof)[..., None]  # each spike borrows from the noise dimensions alone
    variance = level
    for _ in range(4):
        variance = xp.where(xp.isnan(known), variance, known)
        spikes = variance[..., None] * unbiased(top / variance[..., None], gamma)
        lent = (active * xp.maximum(top - spikes, 0)).sum(-1)
        variance = level + lent / others
    variance = xp.where(xp.isnan(known), variance, known)
    return xp.where(active, xp.maximum(spikes, variance[..., None]), variance[..., None]), variance


def unbiased(value: Array, gamma: Array) -> Array:
    """The spike whose sample eigenvalue tends to `value`, at unit noise."""
    xp, root = namespace(value), gamma**0.5
    above = value - (1 + root) ** 2
    safe = xp.where(above > 0, above, 1)
    return 1 + root + (above > 0) * (safe + safe**0.5 * (safe + 4 * root) ** 0.5) / 2


def maximum_likelihood(
    evidence: Evidence, size: int, beta: int, optimizer: Any, *, same_rank: bool
) -> tuple[Array, Array, Array]:
    """`size` spikes for each member, its noise variance, and whether the optimiser converged."""
    xp = namespace(evidence.eigenvalues)
    options = {"size": size, "beta": beta, "optimizer": optimizer, "same_rank": same_rank}
    if is_jax(evidence):
        parameters, reached = _implicit(evidence, tuple(options.items()))
    elif optimizer is None:
        parameters, reached = _search(evidence, **options)
    else:  # optax's own optimisers are written in JAX
        with host_arithmetic():
            parameters, reached = to_numpy(_staged_search(evidence, **options))
    active, known = first(evidence.rank, size), evidence.known_variance
    log_noise, excess = unpack(parameters, active, 0 * evidence.rank - 1)
    variance = xp.where(xp.isnan(known), evidence.level * xp.exp(log_noise), known)
    return variance[..., None] * xp.exp(excess), variance, reached > 0


def _problem(evidence: Evidence, size: int, beta: int) -> Problem:
    return Problem(geometry(evidence, size, beta), 0 * evidence.rank - 1)


def _search(
    evidence: Evidence, *, size: int, beta: int, optimizer: Any, same_rank: bool
) -> tuple[Array, Array]:
    xp = namespace(evidence.eigenvalues)

    def solve(_: Any, evidence: Evidence, width: int) -> tuple[Array, Array]:
        spikes, variance = inversion(evidence, width)
        logs = xp.log(xp.concatenate([spikes, variance[:, None]], -1) / evidence.level[:, None])
        problem = _problem(evidence, width, beta)
        best, reached = descend(problem, logs, beta, optimizer)
        return resized(best.parameters, size + 1), reached.astype(logs.dtype)

    if same_rank and size:
        return solve(None, evidence, size)
    white = resized(evidence.eigenvalues[:, :0], size + 1), xp.ones_like(evidence.p)
    return by_rank(solve, white, evidence, evidence.rank, size)


_staged_search = compiled(_search)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _implicit(evidence: Evidence, options: Any) -> tuple[Array, Array]:
    return _search(evidence, **dict(options))


@_implicit.defjvp
def _implicit_jvp(options: Any, primals: Any, tangents: Any) -> Any:
    """The gradient stays zero as the data move: Hessian * d(parameters) = -d(gradient)."""
    parameters, reached = _implicit(*primals, options)
    size, beta = dict(options)["size"], dict(options)["beta"]

    def derivatives(evidence: Evidence) -> tuple[Array, Array]:
        return objective(parameters, _problem(evidence, size, beta), beta)[1:]

    (_, hessian), (drift, _) = jax.jvp(derivatives, primals, tangents)
    unused = ~first(primals[0].rank + 1, size + 1)
    hessian += diagonal_matrix(jnp.where(unused, 1, 1e-9).astype(hessian.dtype))
    change = -jnp.linalg.solve(hessian, drift[..., None])[..., 0]
    return (parameters, reached), (change, jnp.zeros_like(reached))
