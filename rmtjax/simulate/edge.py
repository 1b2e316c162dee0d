"""How many rows of a band model decide its largest eigenvalues.

Near the edge the models tend to the stochastic Airy operator (Ramirez, Rider and Virag 2011), on
a grid of `length` rows to the unit. Eigenvector k oscillates as far as the k-th zero of Airy's
function. Cutting x units further on moves its eigenvalue by about exp(-4/3 x^1.5), unless noise
has made a well out there, which has a probability of about exp(-2/3 beta x^1.5).
"""

import math

import numpy as np


def rows_needed(
    size: int, length: float, top: int, beta: float, dtype: np.dtype, width: int = 1
) -> int:
    """Rows that give the `top` eigenvalues to rounding error. A band is `width` coupled chains."""
    airy_zero = (1.5 * math.pi * (top / width + 0.75)) ** (2 / 3)
    margin = (-1.5 * math.log(np.finfo(dtype).eps) / min(beta * width, 2)) ** (2 / 3)
    rows = length * width ** (2 / 3) * (airy_zero + margin - 2) + top + 4 * width
    step = 2 ** (int(math.log2(rows)) - 2)  # four sizes an octave, so that programs are reused
    return min(size, math.ceil(rows / step) * step)


def wishart_length(dof: float, p: float) -> float:
    """The square root of a quarter of the bulk's width over the Tracy-Widom scale."""
    return (dof**-0.5 + p**-0.5) ** (-2 / 3)


def jacobi_length(p: float, dof1: float, dof2: float) -> float:
    total = dof1 + dof2
    g, f = (2 * math.asin(min(1, size / total) ** 0.5) for size in (p, dof1))
    ratio = math.sin(f) * math.sin(g) / max(abs(math.sin(f + g)), 1e-30)
    return (total / 4 * ratio**2) ** (1 / 3)
