"""Rows that stand in for data of which only the covariance is known."""

from rmtjax._core.arrays import Array
from rmtjax._core.either import constant, namespace, reciprocal_or_zero, root, squared
from rmtjax.linalg import Moments, matrix_function
from rmtjax.linalg.spectra import ROUNDING_LIMIT


def root_table(moments: Moments) -> Array:
    """p rows with the same sums of products; NaN if no `dof` rows could have that covariance.

    The root is that of the correlation matrix, so that no column's unit drowns another's.
    """
    matrices, dof, p = moments.covariance, moments.dof, moments.p
    xp, variances = namespace(matrices), matrices.diagonal(axis1=1, axis2=2).real
    deviations = root(variances)[:, None]
    each = reciprocal_or_zero(deviations)
    rounding, limit = 8 * moments.precision * p**0.5, ROUNDING_LIMIT * p

    def clean_root(values: Array) -> Array:
        return namespace(values).where(values < -limit, xp.nan, root(values * (values > rounding)))

    roots = matrix_function(matrices * each * each.mT, clean_root)
    # Of a matrix of rank r, the root's trace is at most sqrt(r p).
    size = constant(roots.diagonal(axis1=1, axis2=2).real.sum(1))
    possible = (variances >= 0).all(1) & (squared(size) <= 1.01 * p * xp.ceil(dof))
    return roots.mT * deviations * xp.where(possible, root(dof), xp.nan)[:, None, None]
