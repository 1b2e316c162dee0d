"""The fit's arguments, checked."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_numbers, is_traced
from rmtjax.inference.noise.model import Options
from rmtjax.inference.rank import DOUBTFUL_ALPHA
from rmtjax.linalg import eigvalsh


class Plan(NamedTuple):
    """Every static choice. `size` is the length of the arrays that have an entry a component."""

    noise: Options
    alpha: float
    rank: int | None
    size: int
    method: str
    optimizer: Any
    shares: bool = True  # whether the shares of variance are wanted


class Given(NamedTuple):
    """What the user knows, each part the same for all members, or None."""

    variances: Array
    covariance: Array
    dof: Array
    weights: Array


def plan(
    shape: tuple[int, int],
    given: Given,
    beta: int,
    *,
    rank: Any,
    alpha: Any,
    noise: Any,
    center: Any,
    max_rank: Any,
    method: Any,
    optimizer: Any,
) -> Plan:
    """`shape` is the number of eigenvalues that can differ from zero, and of all there are."""
    if not isinstance(alpha, numbers.Real) or not 0 < float(alpha) < 1:
        raise ValueError(f"alpha must be a fixed number between 0 and 1, not {alpha!r}.")
    if method not in ("likelihood", "inversion"):
        raise ValueError(f"method must be 'likelihood' or 'inversion', not {method!r}.")
    if optimizer is not None and not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise ValueError("optimizer must be one of optax's, such as optax.adam(0.1), or None.")
    rank, max_rank = _count(rank, "rank"), _count(max_rank, "max_rank")
    if rank is not None:
        check_rank(rank, shape[0])
    if rank is not None and max_rank is not None and rank > max_rank:
        raise ValueError(f"rank={rank} exceeds max_rank={max_rank}. Give only one of them.")
    size = next(size for size in (rank, max_rank, shape[1]) if size is not None)
    options = Options(
        center=bool(center),
        auto=isinstance(noise, str) and noise == "auto",
        known=not isinstance(noise, str),
        weighted=given.weights is not None,
        beta=beta,
        least_vectors=shape[1] if float(alpha) > DOUBTFUL_ALPHA else rank or 0,
        loud_columns=rank or 0,
    )
    size = size if max_rank is not None else min(size, shape[1] - 1)
    return Plan(options, float(alpha), rank, size, method, optimizer)


def check_rank(rank: int, count: int) -> None:
    if rank > max(count - 1, 0):
        raise ValueError(
            f"rank={rank} is too large: the data have {count} non-zero eigenvalue(s), and at "
            f"least one must be left to measure the noise. The most is {max(count - 1, 0)}."
        )


def check_is_no_kernel(shape: tuple[int, ...]) -> None:
    """No real tables are square, that small, and stacked along two axes."""
    *batch, n, p = shape
    if len(batch) >= 2 and max(n, p) <= 7 and (n == p or min(n, p) == 1):
        raise ValueError(
            f"data has shape {shape}, like a convolution's kernel, and would be fitted as "
            f"{math.prod(batch):,} tables of {n} x {p}. Call fit_layers for a network's weights. "
            f"If these really are tables, reshape them to (-1, {n}, {p})."
        )


def _count(value: Any, name: str) -> int | None:
    if value is None:
        return None
    if is_traced(value):
        raise ValueError(f"{name} sets array sizes and cannot be traced: make it static.")
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "iuf" or not number >= 0 or number % 1:
        raise ValueError(f"{name} must be a whole number from 0 up, or None, not {value!r}.")
    return int(number)


def given(noise: Any, dof: ArrayLike, weights: ArrayLike, n: int | None, p: int | None) -> Given:
    """`n` is None where there are no rows, and `p` too for a spectrum."""
    variances = covariance = None
    if isinstance(noise, str):
        if noise not in ("auto", "white"):
            raise ValueError(
                "noise must be 'auto', 'white', a variance, a variance for each column or a "
                f"covariance matrix, not {noise!r}."
            )
    elif (known := as_numbers(noise, "noise")).shape not in ((), (p,), (p, p)):
        choices = f", {p} variances or a {p} x {p} covariance" if p else ", for a spectrum"
        raise ValueError(f"noise must be one variance{choices}; its shape is {known.shape}.")
    elif known.ndim < 2:
        variances = _positive(known, "A noise variance")
    else:
        covariance = known
        if not is_traced(known) and not (values := eigvalsh(known))[0] > 1e-14 * values[-1]:
            raise ValueError("The noise covariance must be positive definite.")
    if dof is not None:
        dof = _positive(as_numbers(dof, "dof"), "dof")
        if dof.ndim:
            raise ValueError("dof must be one number. To vary it within a stack, use jax.vmap.")
    if weights is not None:
        weights = as_numbers(weights, "weights")
        if weights.shape != (n,):
            needed = f"shape ({n},), one for each row" if n else "the rows themselves"
            raise ValueError(
                f"weights of shape {weights.shape} cannot be used: they need {needed}."
            )
        if not is_traced(weights):
            _positive(np.asarray(weights)[np.asarray(weights) != 0], "A weight other than zero")
    return Given(variances, covariance, dof, weights)


def _positive(values: Array, name: str) -> Array:
    if not is_traced(values):
        seen = np.asarray(values)
        if np.iscomplexobj(seen) or not ((seen > 0) & (seen < np.inf)).all():
            raise ValueError(f"{name} must be positive and finite, but there is {seen.min()}.")
    return values
