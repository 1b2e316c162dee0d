"""Which kernel serves which stack."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rmtjax._core.arrays import Array, working_dtype
from rmtjax._core.devices import cores
from rmtjax.linalg.cpu.jobs import (
    POSTPONED_VALUES,
    VALUES_AND_VECTORS,
    VALUES_AT_ONCE,
    YIELD,
    Plan,
    run_in_xla,
    run_on_host,
)
from rmtjax.linalg.cpu.machine import PANEL_REGISTERS, register_lanes
from rmtjax.linalg.hermitian import real_dtype
from rmtjax.linalg.routine import eigh_results, svd_results

# Bytes of a packed triangle: a register of small ones stays in the cache, and large ones leave it.
SMALL_BYTES, LARGE_BYTES = 2**19, 2**21
# Rotations give vectors in O(p^3) steps: past this size, divide and conquer is the quicker.
MOST_ROWS_TO_ROTATE = 80
ROWS_A_THREAD = 96  # of one matrix that threads share
LEAST_TO_POSTPONE = 16  # matrices for each thread, to repay a panel of the QL iteration


def host_eigh(*stacks: np.ndarray, vectors: bool) -> list[np.ndarray]:
    """Ascending eigenvalues, and the eigenvectors if asked. A bad member is NaN.

    A second stack, of the same shape, is B, if `suits_pairs` accepts it. Here and below, host
    arrays must be row-major, and of one of LAPACK's four dtypes.
    """
    first = stacks[0]
    plan = _dense_plan(first.shape, first.dtype, vectors, len(stacks) == 2, cores())
    return run_on_host(plan, stacks, first.ndim - 2)


def eigh(*stacks: Array, vectors: bool) -> Sequence[Array]:
    """The same in an XLA program."""
    first = stacks[0]
    plan = _dense_plan(first.shape, first.dtype, vectors, len(stacks) == 2, cores())
    return run_in_xla(plan, stacks, first.ndim - 2)


def suits_pairs(shape: tuple[int, ...]) -> bool:
    """The generalised problem has a kernel only with a matrix in each lane."""
    return shape[-1] <= (128 if math.prod(shape[:-2]) >= 8 else 48)


def svd(stack: Array, *, vectors: bool) -> Sequence[Array]:
    """Descending singular values and, if asked, U and V*, on the host or in an XLA program."""
    plan = _svd_plan(stack.shape, stack.dtype, vectors, cores())
    run = run_on_host if isinstance(stack, np.ndarray) else run_in_xla
    return run(plan, [stack], stack.ndim - 2)


def suits_svd(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """A long matrix that leaves the cache is better made square first, by LAPACK's blocked QR."""
    n, m = sorted(shape[-2:])
    return m < 2 * n or n <= 32 or n * m * dtype.itemsize <= LARGE_BYTES * (8 if n <= 128 else 1)


def tridiagonal_eigvalsh(diagonal: Array, off_diagonal: Array, *, top: int) -> Sequence[Array]:
    """The `top` largest eigenvalues, ascending, in an XLA program."""
    p, dtype = diagonal.shape[-1], diagonal.dtype
    whole, lanes = 5 * top > p, PANEL_REGISTERS * register_lanes(dtype)
    cycles = (40 * p if whole else 200 * top) * p / lanes
    kernel, results = ("tridiagonal", dtype.name, whole), [((top,), dtype)]
    plan = Plan(kernel, (p, top), results, cycles, lanes, lanes)
    return run_in_xla(plan, [diagonal, off_diagonal], diagonal.ndim - 1)


def tridiagonalize_band(band: Array) -> Sequence[Array]:
    """The diagonal, and the one beside it with a zero appended, in an XLA program."""
    (p, height), dtype = band.shape[-2:], band.dtype
    lanes, results = PANEL_REGISTERS * register_lanes(dtype), [((p,), real_dtype(dtype))] * 2
    cycles = p * p * (30 + 20 * height) / lanes * (3 if dtype.kind == "c" else 1)
    plan = Plan(("bulges", dtype.name), (p, height - 1), results, cycles, lanes, lanes)
    return run_in_xla(plan, [band], band.ndim - 2)


def suits_gram(shape: tuple[int, ...], dtype: np.dtype, of_rows: bool) -> bool:
    """Are the tables' second moments small enough for the kernels, and not for BLAS?"""
    return shape[-1 - of_rows] ** 2 // 2 * dtype.itemsize <= LARGE_BYTES


def host_covariance(tables: np.ndarray, *, center: bool) -> list[np.ndarray]:
    """For tables that `suits_gram` accepts, as are those below. Host arithmetic is double."""
    (n, p), dtype = tables.shape[-2:], working_dtype(tables)
    kernel, results = ("gram", dtype.name, tables.dtype.name), [((p, p), dtype)]
    plan = Plan(kernel, (n, p, center, 0), results, _gram_cycles(n, p, dtype))
    return run_on_host(plan, [tables], tables.ndim - 2)


def host_gram_eigvalsh(tables: np.ndarray, *, center: bool, of_rows: bool) -> list[np.ndarray]:
    """Ascending eigenvalues of the covariance or, `of_rows`, of the rows' Gram matrix."""
    plan = _table_plan(tables, working_dtype(tables), center, of_rows)
    return run_on_host(plan, [tables], tables.ndim - 2)


def gram_eigvalsh(tables: Array, *, center: bool, of_rows: bool) -> Sequence[Array]:
    """The same in an XLA program."""
    return run_in_xla(_table_plan(tables, tables.dtype, center, of_rows), [tables], tables.ndim - 2)


def _table_plan(tables: Array, dtype: np.dtype, center: bool, of_rows: bool) -> Plan:
    *batch, n, p = tables.shape
    m, terms = (n, p) if of_rows else (p, n)
    plan = _dense_plan((*batch, m, m), dtype, False, False, cores())
    return plan._replace(
        sizes=(m, n, p, center, of_rows, n * p * tables.dtype.itemsize, *plan.sizes[6:]),
        cycles=plan.cycles + _gram_cycles(terms, m, dtype),
        links=(*plan.links, ("gram", dtype.name, tables.dtype.name)),
    )


def _gram_cycles(terms: int, m: int, dtype: np.dtype) -> float:
    return terms * m * (m / 4 + 8) / register_lanes(dtype) * (4 if dtype.kind == "c" else 1)


@functools.lru_cache(256)
def _dense_plan(
    shape: tuple[int, ...], dtype: np.dtype, vectors: bool, paired: bool, threads: int
) -> Plan:
    count, p, lanes = math.prod(shape[:-2]), shape[-1], register_lanes(dtype)
    results = eigh_results(((p, p), dtype), vectors=vectors)
    triangle, sizes = p * p // 2 * dtype.itemsize, (p, *[0] * 5)
    cycles = (p**3 / 2 + 50 * p**2) / lanes * (1 + 2 * vectors + paired)
    cycles *= 3 if dtype.kind == "c" else 1
    fits = triangle * lanes <= SMALL_BYTES and (p <= MOST_ROWS_TO_ROTATE or not vectors)
    if paired or p <= 16 or (fits and count >= lanes):
        group = PANEL_REGISTERS * lanes
        return Plan(("dense", dtype.name, vectors, paired), sizes, results, cycles, group, lanes)
    team, real = _team_size(count, p, threads), real_dtype(dtype).name
    wanted = VALUES_AND_VECTORS if vectors else VALUES_AT_ONCE
    links: tuple[Any, ...] = YIELD, ("divide", real, False)
    if not vectors and team == 1 and count >= LEAST_TO_POSTPONE * threads:
        wanted, links = POSTPONED_VALUES, (YIELD, ("postponing", real))
    # Two stages spare the memory and keep a team busy, but double the vectors' way back.
    large = triangle * max(team, 2) > LARGE_BYTES * (8 if vectors else 3)
    kernel = "single", dtype.name, large
    sizes = *sizes, wanted, team, *[0] * 4
    return Plan(kernel, sizes, results, cycles / team, links=links, tasks=team)


@functools.lru_cache(256)
def _svd_plan(shape: tuple[int, ...], dtype: np.dtype, vectors: bool, threads: int) -> Plan:
    count, (n, m), lanes = math.prod(shape[:-2]), sorted(shape[-2:]), register_lanes(dtype)
    results = svd_results((shape[-2:], dtype), vectors=vectors)
    cycles = (n * m * (n + 20) + 100 * n**2) / lanes * (1 + 2 * vectors)
    cycles *= 3 if dtype.kind == "c" else 1
    fits = n * m * dtype.itemsize * lanes <= 2 * SMALL_BYTES
    if fits and count >= lanes // 2 and (n <= MOST_ROWS_TO_ROTATE or not vectors):
        kernel = "dense_svd", dtype.name, vectors
        return Plan(kernel, shape[-2:], results, cycles, PANEL_REGISTERS * lanes, lanes)
    team = _team_size(count, math.isqrt(n * m), threads)
    links = YIELD, ("divide", "float64", True)
    sizes = *shape[-2:], vectors, team, *[0] * 4
    return Plan(("single_svd", dtype.name), sizes, results, cycles / team, links=links, tasks=team)


def _team_size(count: int, p: int, threads: int) -> int:
    """Threads share each matrix if that keeps more of them busy than a matrix each would."""
    most = min(threads, p // ROWS_A_THREAD)
    return most if most > count else 1
