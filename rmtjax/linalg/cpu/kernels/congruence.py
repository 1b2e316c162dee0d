"""From A v = w B v to C y = w y, where B = L L*, C = inv(L) A inv(L)* and v = inv(L)* y.

Triangles are packed as in `reduction`, and square matrices lie in panels of p rows.
"""

from typing import Any

from rmtjax.linalg.cpu.simd.arithmetic import abs2, conj, real, sqrt
from rmtjax.linalg.cpu.simd.pointers import column, epsilon, filled, width
from rmtjax.linalg.cpu.simd.system import inlined, stage
from rmtjax.linalg.hermitian import GOLDEN_RATIO


@stage
def factorize(b: Any, starts: Any, p: int) -> None:
    """Cholesky's factor in place, with its diagonal inverted; not finite unless B is definite."""
    for j in range(p):
        pivots, inverse = b + starts[j], real(b[0])
        for i in range(j, p):
            row = b + starts[i]
            rest = row[j]
            for k in range(j):
                rest -= row[k] * conj(pivots[k])
            if i == j:
                row[j] = inverse = 1 / sqrt(real(rest))
            else:
                row[j] = rest * inverse


@stage
def is_definite(factor: Any, starts: Any, p: int, panel: Any, deviations: Any) -> Any:
    """Is the least eigenvalue of B, scaled to a unit diagonal, clear of rounding?

    The pivots do not tell, but a step of inverse iteration does. The last two arguments are room.
    """
    for i in range(p):
        row = factor + starts[i]
        variance = 1 / abs2(row[i])
        for j in range(i):
            variance += abs2(row[j])
        deviations[i] = deviation = sqrt(variance)
        panel[i] = deviation * (i * GOLDEN_RATIO - int(i * GOLDEN_RATIO) - 0.3)
    _divide(factor, starts, p, panel)
    before = after = real(filled(factor, 0))
    for i in range(p):
        before += abs2(column(panel, factor, 0)[i])
    divide_by_adjoint(factor, starts, p, panel)
    for i in range(p):
        after += abs2(column(panel, factor, 0)[i] * deviations[i])
    return before > 4 * p**0.5 * epsilon(after) * after


@stage
def whiten(factor: Any, a: Any, starts: Any, p: int, c: Any) -> None:
    """Write C, exactly Hermitian."""
    count = (p * width(a) + width(c) - 1) // width(c)
    for i in range(p):
        c[(count - 1) * p + i] = 0
        for j in range(i + 1):
            x = a[starts[i] + j]
            _column(c, a, p, j)[i], _column(c, a, p, i)[j] = x, conj(x)
    for side in range(2):
        for k in range(count):
            _divide(factor, starts, p, c + k * p)
        for i in range(p):
            for j in range(i + 1):
                x, y = conj(_column(c, a, p, i)[j]), conj(_column(c, a, p, j)[i])
                if side:
                    x = 0.5 * (x + conj(y))
                    y = conj(x)
                _column(c, a, p, j)[i], _column(c, a, p, i)[j] = x, y


@inlined
def _column(panels: Any, like: Any, p: int, j: int) -> Any:
    columns = width(panels) // width(like)
    return column(panels + j // columns * p, like, j % columns)


@inlined
def _divide(factor: Any, starts: Any, p: int, panel: Any) -> None:
    for i in range(p):
        row, rest = factor + starts[i], panel[i]
        for k in range(i):
            rest -= row[k] * panel[k]
        panel[i] = rest * real(row[i])


@stage
def divide_by_adjoint(factor: Any, starts: Any, p: int, panel: Any) -> None:
    for i in range(p - 1, -1, -1):
        rest = panel[i]
        for k in range(p - 1, i, -1):
            rest -= conj(factor[starts[k] + i]) * panel[k]
        panel[i] = rest * real(factor[starts[i] + i])
