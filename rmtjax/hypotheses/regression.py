"""The general linear hypothesis in multivariate regression."""

from typing import Any

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, as_numbers, beta_of
from rmtjax._core.either import constant, matmul, namespace, reciprocal_or_zero, squared
from rmtjax._core.labels import column_names
from rmtjax._core.placement import staged
from rmtjax.hypotheses._roy import (
    RoyTest,
    raise_if_all,
    raise_if_too_few_rows,
    roy_fields,
)
from rmtjax.hypotheses._subspaces import basis, deviations, rounding_of, two_wisharts
from rmtjax.hypotheses._tables import as_tables, check_paired, screened
from rmtjax.laws.largest_jacobi_root import RoyRoot
from rmtjax.linalg.hermitian import adjoint


def regression_test(
    Y: ArrayLike, X: ArrayLike, contrast: ArrayLike | None = None, center: bool = True
) -> RoyTest:
    """In the model Y = intercept + X B + error, is `contrast @ B` zero? Roy's (1953) test.

    The statistic is the largest eigenvalue of inv(E) H, where E holds the residuals' sums of
    squares and products, and H is what the hypothesis adds to them.

    Args:
        Y: the responses, shape `(..., n, p)`.
        X: the predictors, shape `(..., n, q)`.
        contrast: shape `(k, q)` or `(q,)`, or the names of columns of the data frame X whose
            coefficients are tested. By default all of B is.
        center: fit an intercept. Without one, a column of ones in X can be tested like any other.

    >>> Y = [[1, 2], [2, 1], [2, 3], [5, 4], [6, 7], [7, 5]]
    >>> print(f"{regression_test(Y, [0, 0, 0, 1, 1, 1]).pvalue:.4f}")
    0.0233
    """
    (responses, predictors), precision = as_tables(Y=Y, X=X)
    check_paired("Y and X", (responses.shape[-2], predictors.shape[-2]), Y, X)
    if contrast is not None:
        contrast = _as_contrast(contrast, column_names(X), predictors.shape[-1])
        responses, predictors, contrast = as_floats(Y=responses, X=predictors, contrast=contrast)
        precision = max(precision, float(np.finfo(responses.dtype).eps))
    result, estimable = _regression(
        responses, predictors, contrast, center=bool(center), precision=precision
    )
    raise_if_all(
        ~estimable,
        "The contrast cannot be estimated: it involves columns of X that are constant or "
        "collinear. Drop one of them; to test an intercept, pass center=False.",
    )
    raise_if_all(result.dof1 == 0, "There is nothing to test: X is constant, or the contrast is 0.")
    raise_if_all(result.p == 0, "Y does not vary, beyond what the untested predictors explain.")
    raise_if_too_few_rows(result, "predictors")
    return result


def _as_contrast(contrast: Any, names: list[Any], width: int) -> Array:
    wanted = [contrast] if isinstance(contrast, str) else contrast
    if isinstance(wanted, list | tuple) and any(isinstance(name, str) for name in wanted):
        if unknown := [name for name in wanted if name not in names]:
            raise ValueError(f"X has no column named {unknown[0]!r}.")
        return np.eye(width)[[names.index(name) for name in wanted]]
    rows = as_numbers(contrast, "contrast")
    if rows.ndim not in (1, 2) or rows.shape[-1] != width or rows.size == 0:
        raise ValueError(
            f"contrast needs a column for each of the {width} in X, and none for the intercept; "
            f"its shape is {rows.shape}."
        )
    if isinstance(rows, np.ndarray) and not np.isfinite(rows).all():
        raise ValueError("Every entry of contrast must be finite.")
    return rows.reshape(-1, width)


@staged
def _regression(
    Y: Array, X: Array, contrast: Array, *, center: bool, precision: float
) -> tuple[RoyTest, Array]:
    (n, columns), width = Y.shape[-2:], X.shape[-1]
    (Y, _, finite_y), (X, scale, finite_x) = screened(Y), screened(X)
    if center:
        Y, X = deviations(Y), deviations(X)
    rounding = rounding_of(n, precision)
    model = basis(X, rounding)
    effects = matmul(adjoint(model.vectors), Y)
    residuals = Y - matmul(model.vectors, effects)
    dof1, estimable = model.rank, namespace(Y).ones_like(finite_x)
    if contrast is not None:
        # In the coordinates of `model.vectors` the hypothesis is `rows @ effects = 0`.
        contrast = contrast / scale
        contrast = contrast * reciprocal_or_zero(constant(abs(contrast).max(-1, keepdims=True)))
        rows = matmul(contrast, model.transform)
        recovered = matmul(rows, matmul(adjoint(model.vectors), X))
        sizes = constant(squared(matmul(abs(contrast), abs(model.transform))).sum(-1)) ** 0.5
        doubt = precision**0.5 + 8 * rounding * sizes
        estimable = (abs(recovered - contrast).max(-1) <= doubt).all(-1)
        tested = basis(adjoint(rows), precision * sizes[..., None, :])
        effects, dof1 = matmul(adjoint(tested.vectors), effects), tested.rank
    cosines, p = two_wisharts(effects, residuals, dof1, rounding)
    law = RoyRoot.of(columns, effects.shape[-2], n - center - width, beta_of(Y))
    sound = finite_y & finite_x & estimable
    fields = roy_fields(cosines, p, dof1, n - center - model.rank, sound, law)
    return RoyTest(**fields, columns=columns), estimable
