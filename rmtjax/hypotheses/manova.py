"""Multivariate analysis of variance."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of, is_jax
from rmtjax._core.either import matmul, namespace, resized
from rmtjax._core.placement import staged
from rmtjax.hypotheses._design import (
    Design,
    as_codes,
    as_factors,
    factorial,
    split_by_group,
)
from rmtjax.hypotheses._roy import (
    RoyTest,
    raise_if_all,
    raise_if_too_few_rows,
    roy_fields,
)
from rmtjax.hypotheses._subspaces import deviations, rounding_of, two_wisharts
from rmtjax.hypotheses._tables import as_tables, check_paired, screened
from rmtjax.laws.largest_jacobi_root import RoyRoot


def manova(Y: ArrayLike, groups: Any, interactions: bool = True) -> RoyTest:
    """Do the groups have the same mean vector? Roy's (1953) test, with its exact p-value.

    The statistic is the largest eigenvalue of inv(E) H, for the sums of squares and products H
    between the groups and E within them.

    Args:
        Y: the responses, shape `(..., n, p)`.
        groups: a label of any kind for each row, shape `(..., n)`; or several factors, as a data
            frame or dict. Each of their terms is then tested after all the terms that do not
            contain it (type II), against the error of the whole model.
        interactions: with several factors, whether the model has their interactions.

    >>> Y = [[1, 2], [2, 1], [2, 3], [5, 4], [6, 7], [7, 5]]
    >>> test = manova(Y, ["a", "a", "a", "b", "b", "b"])
    >>> print(f"{test.statistic:.3f} {test.pvalue:.4f}")
    11.258 0.0233
    """
    (table,), precision = as_tables(Y=Y)
    factors = as_factors(groups)
    if factors:
        codes, design, terms, untestable = factorial(factors, interactions)
        check_paired("Y and groups", (table.shape[-2], len(codes)), Y, groups)
        result = _factorial(table, codes, design, precision=precision)
        result = dataclasses.replace(result, terms=terms, untestable=untestable)
    else:
        codes, bound = as_codes(groups, "groups")
        _check_stack(table, codes)
        check_paired("Y and groups", (table.shape[-2], codes.shape[-1]), Y, groups)
        if is_jax(groups) and not is_jax(table):
            table, precision = jnp.asarray(table), float(jnp.finfo(jnp.result_type(1.0)).eps)
        result = _one_way(table, codes, groups=bound, precision=precision)
    raise_if_all(result.dof1 == 0, "groups has only one label, so there is nothing to compare.")
    raise_if_all(result.p == 0, "Y does not vary: every column is constant.")
    raise_if_too_few_rows(result, "groups", "; for a numeric predictor, use regression_test")
    return result


def _check_stack(table: Array, codes: Array) -> None:
    pairs = zip(table.shape[-3::-1], codes.shape[-2::-1], strict=False)
    wrong_rows = codes.ndim > 1 and codes.shape[-1] != table.shape[-2]
    if wrong_rows or any(i != j and 1 not in (i, j) for i, j in pairs):
        raise ValueError(
            f"groups has shape {codes.shape}, which does not give a label to each row of Y, of "
            f"shape {table.shape}. Pass several factors as a data frame or a dict."
        )


@staged
def _one_way(table: Array, codes: Array, *, groups: int, precision: float) -> RoyTest:
    xp, (n, columns) = namespace(table), table.shape[-2:]
    batch = np.broadcast_shapes(table.shape[:-2], codes.shape[:-1])
    table, _, finite = screened(xp.broadcast_to(table, (*batch, n, columns)))
    between, within, counts = split_by_group(deviations(table), xp.maximum(codes, 0), groups)
    present = (counts > 0).sum(-1)
    cosines, p = two_wisharts(between, within, present - 1, rounding_of(n, precision))
    law = RoyRoot.of(columns, max(groups - 1, 1), n - groups, beta_of(table))
    finite &= (codes >= 0).all(-1)
    cosines = cosines[..., : max(groups - 1, 1)]
    return RoyTest(**roy_fields(cosines, p, present - 1, n - present, finite, law), columns=columns)


@staged
def _factorial(table: Array, codes: Array, design: Design, *, precision: float) -> RoyTest:
    xp, (n, columns), cells = namespace(table), table.shape[-2:], design.lack_of_fit.shape[1]
    design = jax.tree.map(lambda rows: rows.astype(table.dtype), design)
    table, _, finite = screened(table)
    between, within, _ = split_by_group(deviations(table), codes, cells)
    # One triangular factor of E serves every term.
    error = xp.concatenate([matmul(design.lack_of_fit, between), within], -2)
    error = error if is_jax(error) else np.asarray(np.linalg.qr(error, mode="r"))
    dof1 = np.array([len(rows) for rows in design.hypotheses])
    dof2, widest = n - cells + len(design.lack_of_fit), int(dof1.max())
    hypotheses = xp.stack([resized(rows, widest, 0) for rows in design.hypotheses])
    effects = matmul(hypotheses, between[..., None, :, :])
    error = xp.broadcast_to(error[..., None, :, :], effects.shape[:-2] + error.shape[-2:])
    cosines, p = two_wisharts(effects, error, dof1, rounding_of(n, precision))
    law = RoyRoot.of(columns, widest, dof2, beta_of(table))
    return RoyTest(**roy_fields(cosines, p, dof1, dof2, finite[..., None], law), columns=columns)
