"""Telling a covariance matrix from a square table of samples."""

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_jax, is_traced
from rmtjax._core.either import constant, namespace
from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT
from rmtjax.linalg.sums import outer

AS_MOMENTS = "Pass Moments.from_covariance(S, dof), where dof is the number of samples less 1."


def is_covariance(tables: Array) -> Array:
    """For each table: is it symmetric with no correlation beyond 1, as samples never are?

    A NaN contradicts nothing, so one triangle counts too. A constant table does not.
    """
    if (
        not isinstance(tables, np.ndarray | jax.Array)
        or not 2 <= tables.shape[-1] == tables.shape[-2]
    ):
        return np.zeros(tables.shape[:-2], bool)[()]
    xp, tables = namespace(tables), constant(tables)

    def fits(upper: Array, lower: Array, bound: Array) -> Array:
        slack = ASYMMETRY_LIMIT * bound
        return ~((abs(upper - lower.conj()) > slack) | (abs(upper) > bound + slack)).any((-2, -1))

    with np.errstate(invalid="ignore", over="ignore"):
        variances = tables.diagonal(axis1=-2, axis2=-1).real * 1.0
        deviations = abs(variances) ** 0.5
        bound = deviations[..., :2, None] * deviations[..., None, :]
        likely = ~(variances < 0).any(-1) & fits(
            tables[..., :2, :] * 1.0, tables.mT[..., :2, :], bound
        )
        if xp is np and not likely.any():  # a glance spares most tables the rest
            return likely
        tables, bound = tables * 1.0, outer(deviations)
        # Samples that vary little about a large mean are nearly symmetric too, but no more than
        # they are nearly constant.
        skew, spread = (
            xp.nan_to_num(difference).max((-2, -1))
            for difference in (abs(tables - tables.conj().mT), bound - abs(tables))
        )
        likely &= fits(tables, tables.mT, bound) & (spread > 10 * skew)
        return likely & (abs(tables) < 0.999 * bound).any((-2, -1))


def raise_if_covariance(tables: Array, name: str, remedy: str = AS_MOMENTS) -> None:
    """Refuse to take covariance matrices for rows of samples, if their values can be seen."""
    if not is_traced(seen := constant(tables)) and tables.shape[-1] == tables.shape[-2]:
        found = is_covariance(np.asarray(seen) if is_jax(seen) else seen)
        if found.size and found.all():
            raise ValueError(
                f"{name} is symmetric, as a covariance or correlation matrix is and rows of "
                f"samples are not. {remedy}"
            )
