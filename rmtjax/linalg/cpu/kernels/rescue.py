"""LAPACK's `steqr`, for a member that the lanes did not solve. It starts no threads."""

import math
from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.simd.pointers import address_of, column, numbers, width
from rmtjax.linalg.cpu.simd.system import allocate, linked, local_words, release, stage, words

VALUES_ONLY, WITH_VECTORS = ord("N"), ord("I")


@stage
def rescue_values(failed: int, d: Any, e: Any, p: int, values: Any) -> None:
    """Solve again each lane of a panel whose bit is set."""
    one = numbers(d)
    for lane in range(width(d)):
        if failed >> lane & 1:
            arena = words(local_words(2))
            found = _steqr(arena, column(d, one, lane), column(e, one, lane), p, VALUES_ONLY)
            for i in range(p):
                column(values, one, lane)[i] = math.nan
                if not arena[1]:
                    column(values, one, lane)[i] = found[i]
            release(arena)


@stage
def rescue_vectors(failed: int, d: Any, e: Any, p: int, z: Any) -> None:
    """The same for eigenvectors, which lie in panels of `p` rows."""
    one, lanes = numbers(d), width(d)
    columns = width(z) // lanes
    for lane in range(lanes):
        if failed >> lane & 1:
            arena = words(local_words(2))
            found = _steqr(arena, column(d, one, lane), column(e, one, lane), p, WITH_VECTORS)
            for j in range(p):
                vector = column(z + j // columns * p, one, j % columns * lanes + lane)
                for i in range(p):
                    vector[i] = math.nan
                    if not arena[1]:
                        vector[i] = found[(4 + j) * p + i]
            release(arena)


@stage
def _steqr(arena: Any, d: Any, e: Any, p: int, mode: int) -> Any:
    """The eigenvalues, three rows of workspace, then the vectors. A failure marks the arena."""
    found = allocate(arena, d, (4 + p * (mode == WITH_VECTORS)) * p)
    if not arena[1]:
        for i in range(p):
            found[i], found[p + i] = d[i], e[i]
        # Fortran takes each argument by address, and uses the low end of these words.
        given = local_words(3)
        words(given)[0], words(given)[1] = mode, p
        size, info, off, work = given + 8, given + 16, found + p, found + 2 * p
        bands, vectors = (address_of(found), address_of(off)), address_of(found + 4 * p)
        ffi.call(linked(0), (given, size, *bands, vectors, size, address_of(work), info))
        arena[1] = words(info)[0]
    return found
