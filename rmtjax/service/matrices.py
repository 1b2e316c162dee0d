"""POST /v1/eigvalsh and /v1/eigh."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from rmtjax._core.routing import gpus_for
from rmtjax.linalg import eigh, eigvalsh
from rmtjax.linalg.eigen import solver_dtype
from rmtjax.linalg.hermitian import as_square, raise_if_unsound
from rmtjax.service.exchange import Exchange
from rmtjax.service.replies import JSON, NPY
from rmtjax.service.scheduler import AT_ONCE, SMALL_BYTES, TIERS, Solver

OPERATIONS_A_PIECE = 3e10
OPERATIONS_AT_ONCE = 8e4


class NoOptions(BaseModel, extra="forbid"):
    pass


def _values(stack: np.ndarray) -> list[np.ndarray]:
    return [eigvalsh(stack)]


def _pairs(stack: np.ndarray) -> Sequence[np.ndarray]:
    return eigh(stack)


async def eigenvalues(exchange: Exchange) -> dict[str, Any]:
    """Ascending eigenvalues of symmetric matrices. A member with a null or NaN gets nulls."""
    (values,) = await _solve(exchange, _values, cost=2)
    return {"eigenvalues": values}


async def eigenpairs(exchange: Exchange) -> dict[str, Any]:
    """Ascending eigenvalues, and orthonormal eigenvectors, one a column."""
    values, vectors = await _solve(exchange, _pairs, cost=6)
    return {"eigenvalues": values, "eigenvectors": vectors}


def warm_up() -> None:
    """Load or compile the kernels that most requests need, all those of `AT_ONCE` among them."""
    for solve in (_values, _pairs):
        for count, p in itertools.product((1, 64), range(1, 33)):
            solve(np.tile(np.eye(p), (count, 1, 1)))


async def _solve(exchange: Exchange, solve: Solver, cost: int) -> list[np.ndarray]:
    matrices, _ = await exchange.read("matrices", NoOptions, (JSON, NPY))
    *batch, p, _ = as_square(matrices, "matrices").shape
    count, each = math.prod(batch), float(cost * (p + 8) * p * p)
    exchange.settings.limit("p", p, "p")
    exchange.settings.limit("batch", count, "The size of the stack")
    dtype = solver_dtype(matrices)
    lane = exchange.admit((solve, dtype), count * each, matrices.size)
    scheduler, small = exchange.scheduler, matrices.nbytes <= SMALL_BYTES
    # Only a stack in Fortran order is copied.
    stack = await scheduler.convert(
        0 if matrices.flags.c_contiguous else matrices.nbytes, matrices.reshape, count, p, p
    )
    if dtype == np.float64 and count * each < OPERATIONS_AT_ONCE:
        results = await scheduler.merged(AT_ONCE, solve, stack)
    elif small and count * each < TIERS[0]:
        results = await scheduler.merged(lane, solve, stack)
    else:
        whole = gpus_for(count * each, 2 * stack.nbytes)  # pieces might not repay the copy
        step = count if whole else max(1, int(OPERATIONS_A_PIECE / each))
        pieces = [stack[start : start + step] for start in range(0, count, step)]
        results = await exchange.unless_left(scheduler.in_pieces(lane, solve, pieces))
    if (failed := np.isnan(results[0][:, 0])).any():
        await scheduler.convert(stack.nbytes, _explain, stack, failed, batch)
    return [result.reshape(*batch, *result.shape[1:]) for result in results]


def _explain(stack: np.ndarray, failed: np.ndarray, batch: list[int]) -> None:
    """Asymmetry is a mistake in the request. A NaN within a stack is only that member's loss."""
    members = np.flatnonzero(failed)
    if batch:
        members = members[np.isfinite(stack[members]).all((1, 2))]
    for member in members[:1]:
        place = "".join(f"[{index}]" for index in np.unravel_index(member, batch))
        matrix = stack[member]
        raise_if_unsound(matrix.astype(np.result_type(matrix, float)), f"matrices{place}")
