"""What shrinkage needs to know of a sample.

A small table costs what its number of NumPy calls costs, and calls on scalars are nearly free. So a
lone member drops its axis, and what is `(members, 1)` for a stack is then a scalar.
"""

from typing import NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import matmul, namespace


class Sample(NamedTuple):
    """Eigenvalues, and groups of rows if those are not Gaussian."""

    values: Array  # (members, m), descending, with mean 1 over the p variables
    count: Array  # (members, 1), of those above zero
    dof: Array  # (members, 1), the effective number
    p: Array  # (members, 1)
    slope: Array  # (members, 1), of the best linear shrinkage
    sizes: Array = None  # (members, groups), in degrees of freedom
    leverage: Array = None  # (members, groups, m), of one degree of freedom on each eigenvector

    def theta(self, kernel: Array, trace: Array) -> Array:
        """The sum of u* Sigma u / (l - z), given columns l / (l - z) and their sums."""
        if self.leverage is None:
            return trace / (1 - trace / self.dof)
        t = matmul(self.leverage, kernel)
        return times(self.sizes, t / (1 - t))


def gaussian_sample(values: Array, dof: Array, p: int, beta: int) -> tuple[Sample, Array]:
    """Also gives the mean eigenvalue.

    Linear dependence takes dimensions from the columns; but if there are more of those than rows,
    and the rank is not far below what a bootstrap leaves, then from the rows.
    """
    xp = namespace(values)
    count = total((values > 0).astype(values.dtype))
    count = count + (count == 0)
    wide = (p > dof + 0.5) & (3 * count > dof)
    dof, p = dof - (dof - count) * (dof > count) * wide, count + (p - count) * wide
    unit = total(values) / p
    values = values / unit
    squares = total(values**2) / p
    second = (squares - p / dof) * dof**2 / (xp.maximum(dof - 1, 1) * (dof + 2 / beta))
    return Sample(values, count, dof, p, linear_slope(second, squares)), unit


def linear_slope(second: Array, squares: Array) -> Array:
    """From the mean squares of the population's eigenvalues and of the sample's."""
    ratio = (second - 1) / (abs(squares - 1) + 1e-12)
    return ratio * (ratio > 0) * (ratio < 1) + (ratio >= 1)


def lone(stack: Array) -> Array:
    """Without the axis of members, if NumPy has only one."""
    return stack[0] if isinstance(stack, np.ndarray) and len(stack) == 1 else stack


def each(numbers: Array) -> Array:
    """One for each member, in the shape that `total` gives."""
    return numbers[0] if isinstance(numbers, np.ndarray) and len(numbers) == 1 else numbers[:, None]


def total(array: Array) -> Array:
    return array.sum(-1, keepdims=array.ndim > 1)


def least(array: Array, among: Array) -> Array:
    return namespace(array).where(among, array, np.inf).min(-1, keepdims=array.ndim > 1)


def entry(array: Array, index: Array) -> Array:
    if array.ndim == 1:
        return array[int(index)]
    return namespace(array).take_along_axis(array, index.astype(int), -1)


def times(vectors: Array, matrices: Array) -> Array:
    if vectors.ndim == 1:
        return vectors @ matrices
    return matmul(vectors[:, None], matrices)[:, 0]
