"""How other kernels call `divide`, which is compiled once for all of them."""

from typing import Any

from rmtjax.linalg import ffi
from rmtjax.linalg.cpu.simd.pointers import at, column, numbers, panels, width
from rmtjax.linalg.cpu.simd.system import inlined, stage, words

# The words of a call: the caller's team, p, whether to keep vectors, and three addresses. `BANDS`
# holds d, e, the grade, the precision, a spare and the unit; `BLOCK` is shared workspace, and
# `ROOM` the thread's own. The values ascend in d's place, and two words say where the vectors are.
# `postponing` instead writes them, times the unit, at `TARGET`, and counts the matrices that wait.
TEAM, SIZE, VECTORS, BANDS, BLOCK, ROOM, ORDER, BASES, TARGET, WAITING = range(10)
CALL_WORDS = 10


@inlined
def bytes_needed(kernel: int, address: int, team: int, p: int, vectors: bool) -> tuple[int, int]:
    """Start a call at `address`, and return the sizes of its block and its room."""
    call = words(address)
    call[TEAM], call[SIZE], call[VECTORS] = team, p, vectors
    ffi.call(kernel, (address,))
    return call[BLOCK], call[ROOM]


@stage
def gather(
    Real: Any, call: Any, side: int, start: int, step: int, count: int, rows: int, panel: Any
) -> None:
    """Put `count` vectors in the columns of a panel: those ranked `start`, `start + step`, ..."""
    p, order, bases = call[SIZE], words(call[ORDER]), panels(at(Real, call[BASES], 0))
    span = width(bases)
    for q in range((rows + span - 1) // span):
        length, cut = min(span, rows - q * span), bases + (side * ((p + span - 1) // span) + q) * p
        for i in range(length):
            panel[q * span + i] = 0
        for j in range(count):
            vector = numbers(cut + order[start + j * step])
            target = column(panel + q * span, vector, j)
            for i in range(length):
                target[i] = vector[i]
