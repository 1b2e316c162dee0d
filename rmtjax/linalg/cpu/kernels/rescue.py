"""LAPACK's solvers of tridiagonal matrices, for a member that the lanes did not solve."""

import math
from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.simd.pointers import address_of, column, numbers, width
from rmtjax.linalg.cpu.simd.system import (
    allocate,
    fortran_integers,
    linked,
    local_words,
    release,
    reserve,
    stage,
    words,
)

# Places among a kernel's links. `stedc` is faster, but starts threads; `steqr` starts none.
STEQR, STEDC = 0, 1
VALUES_ONLY, WITH_VECTORS = ord("N"), ord("I")


@stage
def rescue_values(failed: int, d: Any, e: Any, p: int, values: Any) -> None:
    """Solve again each lane of a panel whose bit is set."""
    one = numbers(d)
    for lane in range(width(d)):
        if failed >> lane & 1:
            arena = words(local_words(2))
            found = _solve(arena, column(d, one, lane), column(e, one, lane), p, VALUES_ONLY, STEQR)
            for i in range(p):
                column(values, one, lane)[i] = math.nan
                if not arena[1]:
                    column(values, one, lane)[i] = found[i]
            release(arena)


@stage
def rescue_vectors(failed: int, d: Any, e: Any, p: int, z: Any, routine: int) -> None:
    """The same for eigenvectors, which lie in panels of `p` rows."""
    one, lanes = numbers(d), width(d)
    columns = width(z) // lanes
    for lane in range(lanes):
        if failed >> lane & 1:
            arena = words(local_words(2))
            found = _solve(
                arena, column(d, one, lane), column(e, one, lane), p, WITH_VECTORS, routine
            )
            for j in range(p):
                vector = column(z + j // columns * p, one, j % columns * lanes + lane)
                for i in range(p):
                    vector[i] = math.nan
                    if not arena[1]:
                        vector[i] = found[(2 + j) * p + i]
            release(arena)


@stage
def _solve(arena: Any, d: Any, e: Any, p: int, mode: int, routine: int) -> Any:
    """The eigenvalues, a spare row, then the vectors. A failure marks the arena."""
    found = allocate(arena, d, (2 + p * (mode == WITH_VECTORS)) * p)
    length, integer_length = p * p * (routine == STEDC) + 4 * p + 1, 5 * p + 3
    work, integer_work = address_of(allocate(arena, d, length)), reserve(arena, 4 * integer_length)
    if not arena[1]:
        for i in range(p):
            found[i], found[p + i] = d[i], e[i]
        job, size, room, integer_room, info = fortran_integers((mode, p, length, integer_length, 0))
        bands, vectors = (address_of(found), address_of(found + p)), address_of(found + 2 * p)
        problem = (job, size, *bands, vectors, size, work)
        if routine == STEDC:
            ffi.call(linked(STEDC), (*problem, room, integer_work, integer_room, info))
        else:
            ffi.call(linked(STEQR), (*problem, info))
        arena[1] = words(info)[0]
    return found
