"""One process's trials: each kernel is checked on the hard matrices and timed against XLA.

`verdicts` runs this module with a list of cases in JSON and a card's number, and reads a verdict
from each line.
"""

import functools
import json
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy.linalg import hessenberg

from rmtjax._core.arrays import Array
from rmtjax.linalg import banded, dispatch
from rmtjax.linalg.families import errors, families
from rmtjax.linalg.gpu.verdicts import MANY, Case, Verdict, assuming

ALLOWED = 10  # in units of p * eps * norm, as on the CPU
SECONDS_OF_TIMING = 0.1
# Rows of the tridiagonal and band matrices: sizes at which the samplers choose each method.
ROWS = {"tridiagonal_eigvalsh": 63, "reduce_band": 130, "bisect_band": 512}


class Problem(NamedTuple):
    """Arguments are lists of stacks."""

    solve: Callable[..., Sequence[Array]]  # ascending eigenvalues first
    hard: list[np.ndarray]
    dense: np.ndarray  # the hard members as full matrices
    typical: list[np.ndarray]


def trial(case: Case) -> Verdict:
    """Both are timed as programs run them, with screening and scaling, from data on the card."""
    problem, ratios = problem_for(case), []
    for count in 1, MANY:
        typical = jax.device_put([_repeated(stack, count) for stack in problem.typical])
        kernel, xla = (program(problem.solve, typical, serves) for serves in (True, False))
        if fault := fault_of(kernel, problem, count):
            return Verdict(fault)
        ratios.append(_seconds(xla, typical) / _seconds(kernel, typical))
    return Verdict("", *ratios)


def program(solve: Callable[..., Array], stacks: Sequence[Array], kernels_serve: bool) -> Array:
    with assuming(kernels_serve):
        return jax.jit(lambda *stacks: solve(*stacks)).lower(*stacks).compile()


def fault_of(kernel: Callable[..., Sequence[Array]], problem: Problem, count: int) -> str:
    """What is wrong with the results for stacks of `count` members; empty if nothing is."""
    stacks = [np.concatenate([stack, np.full_like(stack[:1], np.nan)]) for stack in problem.hard]
    distinct = len(stacks[0])
    stacks = [_repeated(stack, distinct + -distinct % count) for stack in stacks]
    starts = range(0, len(stacks[0]), count)
    parts = [kernel(*(stack[start : start + count] for stack in stacks)) for start in starts]
    results = [np.concatenate(part) for part in zip(*parts, strict=True)]
    for result in results:
        if not np.array_equal(result, _repeated(result[:distinct], len(result)), equal_nan=True):
            return "equal matrices got different results"
        if not np.isnan(result[distinct - 1]).all():
            return "a bad matrix did not get NaN"
    values, *vectors = (result[: distinct - 1] for result in results)
    if missing := problem.dense.shape[-1] - values.shape[-1]:
        values = np.hstack([np.linalg.eigvalsh(problem.dense.astype(float))[:, :missing], values])
    for measure, found in errors(problem.dense, values, *vectors).items():
        if not found.max() <= ALLOWED:
            return f"wrong: {measure} off by {found.max():.3g} p eps"
    return ""


def problem_for(case: Case) -> Problem:
    if case.solver.endswith("band"):
        return _band_problem(case)
    p = ROWS.get(case.solver, case.size - 1)  # not the whole block, so that its padding is tried
    hard = np.stack(list(families(p, case.dtype).values()))
    tables = np.random.default_rng(0).standard_normal((64, 2 * p, p)).astype(case.dtype)
    typical = tables.mT @ tables
    if case.solver != "tridiagonal_eigvalsh":
        solve = functools.partial(dispatch.eigh, batch_ndim=1, vectors=case.solver == "eigh")
        return Problem(solve, [hard], hard, [typical])

    def diagonals(stack: np.ndarray) -> list[np.ndarray]:
        reduced = np.stack([hessenberg(matrix) for matrix in stack])
        return [reduced.diagonal(offset, 1, 2) for offset in (0, -1)]

    solve = functools.partial(dispatch.tridiagonal_eigvalsh, batch_ndim=1, top=p)
    diagonal, beside = given = diagonals(hard)
    dense = np.zeros_like(hard)
    rows = np.arange(p)
    dense[:, rows, rows] = diagonal
    dense[:, rows[1:], rows[:-1]] = dense[:, rows[:-1], rows[1:]] = beside
    return Problem(solve, given, dense, diagonals(typical))


def _band_problem(case: Case) -> Problem:
    """Factors like the samplers', whose columns shrink, and scaled, constant and zero ones."""
    rows, height = ROWS[case.solver], (case.size or 3) + 1
    top = rows if case.solver == "reduce_band" else 1
    typical = np.random.default_rng(0).standard_normal((4, rows, height))
    typical[..., [0, -1]] += np.sqrt(np.arange(rows, 0, -1))[:, None]
    first = typical[0]
    hard = np.stack([*typical, first * 1e12, first * 1e-12, first**0, first * 0]).astype(case.dtype)
    factors = np.zeros((len(hard), rows + height, rows))
    column = np.arange(rows)[:, None]
    factors[:, column + np.arange(height), column] = hard

    def solve(columns: Array) -> list[Array]:
        return [banded.band_eigenvalues(columns, top)[..., ::-1]]

    return Problem(solve, [hard], (factors.mT @ factors).astype(case.dtype), [hard[: len(typical)]])


def _repeated(stack: np.ndarray, count: int) -> np.ndarray:
    return stack[np.arange(count) % len(stack)]


def _seconds(solve: Callable[..., Array], stacks: Sequence[Array]) -> float:
    """The best of at least two runs."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < SECONDS_OF_TIMING:
        start = time.perf_counter()
        jax.block_until_ready(solve(*stacks))
        times.append(time.perf_counter() - start)
    return min(times)


def main(cases: str, card: str | None = None) -> None:
    """A failure ends the process, since the card may be of no more use to it."""
    if card:
        jax.config.update("jax_platforms", "cuda")
        jax.config.update("jax_cuda_visible_devices", card)
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_traceback_filtering", "off")  # so that the error is the last line
    for case in json.loads(cases):
        print(json.dumps(trial(Case(*case))._asdict()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
