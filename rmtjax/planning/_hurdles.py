"""What the one variable that carries an effect must reach for the largest root to be significant.

In the bidiagonal models a rank-one effect changes only the first entry, and all roots lie below
t when a continued fraction in the entries stays positive. So the other entries set a hurdle for
the first, whatever the effect, and no eigenvalue is computed. The hurdle's law is found by
simulation, with fixed seeds, and kept as equally likely quantiles.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from rmtjax._core.arrays import ArrayLike, as_numbers, is_traced
from rmtjax._core.either import polynomial
from rmtjax.laws.largest_jacobi_root import RoyRoot
from rmtjax.laws.largest_wishart_root import LargestWishartRoot
from rmtjax.simulate._checks import whole_number
from rmtjax.simulate.chi import LEAST_DEGREES, quantile_coefficients
from rmtjax.simulate.edge import jacobi_length, rows_needed, wishart_length

DRAWS = 2**15  # in antithetic pairs: the standard error of a power is at most 0.003
QUANTILES = 512
PRECISION = np.dtype(np.float16)  # of the cut: a power needs no more
LARGEST_SIZE = 10**15
MOST_ROWS = 10_000  # enough for a billion variables


def for_each_design(hurdles: Callable[..., np.ndarray], **design: ArrayLike) -> np.ndarray:
    """Shape `(..., QUANTILES)`, over the broadcast sizes and levels. A bad design raises."""
    arrays = as_design(**design)
    found = [
        hurdles(*numbers) for numbers in zip(*(a.ravel().tolist() for a in arrays), strict=True)
    ]
    return np.reshape(found, (*arrays[0].shape, QUANTILES))


def as_design(**design: ArrayLike) -> tuple[np.ndarray, ...]:
    """`alpha` is a level, and the others are sizes."""
    arrays = []
    for name, value in design.items():
        if is_traced(value):
            raise ValueError(f"{name} sets the test's law and cannot be traced: make it static.")
        array = np.asarray(as_numbers(value, name))
        for number in np.unique(array).tolist():
            if name == "alpha" and (isinstance(number, complex) or not 0 < number < 1):
                raise ValueError(f"alpha must lie between 0 and 1, not {number}.")
            if name != "alpha" and whole_number(number, name) > LARGEST_SIZE:
                raise ValueError(f"{name} must be at most {LARGEST_SIZE:.0e}, not {number:g}.")
        arrays.append(array.astype(float))
    return np.broadcast_arrays(*arrays)


@functools.lru_cache(1024)
def wishart_hurdles(dof: int, p: int, alpha: float) -> np.ndarray:
    """For the sum of squares of the first variable."""
    critical = LargestWishartRoot(dof, p).isf(alpha)
    room = np.full(DRAWS, critical)
    with np.errstate(divide="ignore"):
        for entry in _entries_upwards(dof, p, wishart_length(dof, p)):
            square = _chi_squares((dof, p - 1)[entry % 2] - entry // 2, entry)
            room = critical * np.maximum(1 - square / room, 0)
    return _quantiles(room)


@functools.lru_cache(1024)
def jacobi_hurdles(p: int, dof1: int, dof2: int, alpha: float) -> np.ndarray:
    """For the square of the one normal that has the effect as its mean."""
    if dof2 < p:
        raise ValueError(
            f"The error has {dof2:g} degrees of freedom, fewer than its {p:g} variables, "
            "so the largest root is always 1. Plan for more samples."
        )
    odds = RoyRoot.of(p, dof1, dof2, 1).isf(alpha)
    room = np.ones(DRAWS)
    for entry in _entries_upwards(dof1, p, jacobi_length(p, dof1, dof2)):
        first, second = ((dof1, dof2), (p - 1, dof1 + dof2 - p))[entry % 2]
        x = _chi_squares(first - entry // 2, entry)
        y = _chi_squares(second - entry // 2, entry, 1) * room
        room = np.maximum(y - x / odds, 0) / (x + y)
    return _quantiles(odds * room * _chi_squares(dof2, 0, 1) - _chi_squares(dof1 - 1, 0))


def _entries_upwards(dof: int, p: int, length: float) -> range:
    """The bidiagonal's entries in zigzag order, from the last that matters to the second."""
    rows = rows_needed(math.ceil(min(dof, p)), length, 1, 1, PRECISION)
    if rows > MOST_ROWS:
        raise ValueError(f"This design is too large: it needs {rows} rows, of at most {MOST_ROWS}.")
    return range(2 * rows - 1 - (rows == p), 0, -1)


def _chi_squares(degrees: float, *seed: int) -> np.ndarray:
    """Sizes share their normals, which makes power a smooth function of them."""
    rng = np.random.default_rng((len(seed), *seed))
    if degrees < LEAST_DEGREES:
        return 2 * rng.standard_gamma(degrees / 2, DRAWS)
    normals = rng.standard_normal(DRAWS // 2)
    coefficients = quantile_coefficients(np.float64(degrees), terms=5)
    return polynomial(coefficients, np.concatenate([normals, -normals])) ** 2


def _quantiles(hurdles: np.ndarray) -> np.ndarray:
    """Above zero, where roots have slopes."""
    strata = np.sort(np.maximum(hurdles, 1e-20)).reshape(QUANTILES, -1)
    return strata[:, strata.shape[1] // 2].copy()
