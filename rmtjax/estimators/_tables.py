"""Tables with their gaps filled, for the estimators that have no model of the noise."""

from typing import Any, NamedTuple

import numpy as np

from rmtjax._core.arrays import Array, beta_of, is_traced, working_dtype
from rmtjax._core.either import (
    choose,
    constant,
    fold,
    matmul,
    may,
    namespace,
    reciprocal_or_zero,
    root,
    squared,
)
from rmtjax.estimators._model import Model, modelled, shrunk_signal, signal_shares
from rmtjax.estimators._stacks import Estimator, Outcome, each_member
from rmtjax.inference import options
from rmtjax.inference.options import Given

ALPHA = 0.01


class Data(NamedTuple):
    tables: Array  # an empty row holds the means
    present: Array  # the rows that have a value
    center: bool


def each_table(
    estimator: Estimator, tables: Array, *shared: Any, weights: Array = None, **static: Any
) -> Any:
    """`each_member`, for an estimator of `Data`. `static` has `center`.

    Any `weights` guide the filling, and are the estimator's last argument.
    """
    # Under `grad` outside `jit` the values show whether the filling need be compiled.
    whole = is_traced(tables) and not is_traced(seen := constant(tables))
    static |= {"whole": whole and not np.isnan(seen).any(), "dtype": working_dtype(tables)}
    shared = shared if weights is None else (*shared, weights)
    return each_member(
        _of_data, tables, *shared, inner=estimator, weighted=weights is not None, **static
    )


def _of_data(
    tables: Array,
    *shared: Any,
    inner: Estimator,
    dtype: np.dtype,
    whole: bool,
    center: bool,
    weighted: bool,
    **static: Any,
) -> Outcome:
    """Members whose squares `dtype` cannot hold, or with an empty column, are not sound."""
    xp, usable = namespace(tables), _in_range(tables, dtype)

    def mended() -> tuple[Array, Array, Array]:
        seen = ~xp.isnan(tables)
        known = xp.where(seen, tables, 0)
        seen &= shared[-1][:, None] > 0 if weighted else True
        sound = _in_range(known, dtype) & seen.any(1).all(1) & (seen.any(2).sum(1) > center)
        # The others are given harmless numbers, so that no loop waits on them.
        known = xp.where(sound[:, None, None], known, xp.eye(*known.shape[1:], dtype=known.dtype))
        seen |= ~sound[:, None, None]
        return (
            known if whole else filled(known, seen, center, shared[-1] if weighted else None),
            seen.any(2),
            sound,
        )

    def untouched() -> tuple[Array, Array, Array]:
        return tables, xp.ones(tables.shape[:2], bool), usable

    complete, present, finite = mended() if whole else choose(usable.all(), untouched, mended)
    result, sound, choices = inner(Data(complete, present, center), *shared, **static)
    return Outcome(result, sound & finite, choices)


def filled(known: Array, seen: Array, center: bool, weights: Array = None) -> Array:
    """A gap gets what the fit of the standardised columns predicts, and an empty row the means.

    A gap lacks its noise, so that of the other entries is scaled up to keep each column's variance.
    The predictions have no derivative.
    """
    xp, (_, n, p), present = namespace(known), known.shape, seen.any(2, keepdims=True)
    mean = column_means(known, seen, center)
    gaps = (present & ~seen).any(1, keepdims=True)
    if not may(gaps):
        return xp.where(present, known, mean)
    deviation = root(column_means(squared(known - mean), seen, True))
    standard = (known - mean) * reciprocal_or_zero(deviation)
    given = Given(None, None, None, weights)
    choices = {"rank": None, "max_rank": None, "alpha": ALPHA, "noise": "white", "center": center}
    plan = options.plan(
        (min(n, p),) * 2, given, beta_of(known), **choices, method="inversion", optimizer=None
    )
    model = modelled(
        xp.where(seen, constant(standard), xp.nan),
        constant(given),
        plan._replace(shares=False),
        np.inf,
    )
    signal = xp.where(model.sound[:, None, None], _prediction(model, constant(standard), seen), 0)
    rest = seen * (standard - signal)
    count, entries = (part.sum(1, keepdims=True, dtype=deviation.dtype) for part in (present, seen))
    # What the seen entries add to the prediction's sum of squares, all of the column must add.
    cross, squares = ((rest * part.conj()).real.sum(1, keepdims=True) for part in (signal, rest))
    wanted = (2 * cross + squares) * (count - center) / xp.maximum(entries - center, 1)
    gain = (root(cross**2 + squares * xp.maximum(wanted, 0)) - cross) * reciprocal_or_zero(squares)
    tables = xp.where(gaps, mean + deviation * (signal + gain * rest), known)
    return xp.where(present, tables, column_means(tables, present, center))


def _prediction(model: Model, standard: Array, seen: Array) -> Array:
    """The fit's signal, with the loadings regressed again on the entries that were seen.

    The fit pulls those of a column with few entries towards zero, and its covariances with them.
    """
    xp, fit, counted = namespace(seen), model.fit, seen.astype(standard.real.dtype)
    shares, least = signal_shares(fit)[:, None], 3 * fit.rank[:, None, None].astype(counted.dtype)

    def regress(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        signal, mean, components = state
        rows = (xp.where(seen, standard, signal) - mean) * seen.any(2, keepdims=True)
        scores = matmul(rows, components.conj().mT)
        residual, squares = seen * (rows - matmul(scores, components)), squared(scores)
        size = xp.maximum(matmul(squares.mT, counted), least * squares.mean(1)[..., None])
        components = components + matmul(scores.conj().mT, residual) * reciprocal_or_zero(size)
        signal = matmul(scores * shares, components)
        mean = column_means(standard - signal, seen, model.options.center)
        return signal + mean, mean, components

    return fold(regress, 2, (shrunk_signal(model), fit.mean[:, None], fit.components))[0]


def column_means(tables: Array, weights: Array, center: bool) -> Array:
    """With a weight for each row or each entry; zero unless `center`. A constant's is exact."""
    origin = namespace(tables).take_along_axis(tables, weights.argmax(1)[:, None], 1)
    count = weights.sum(1, keepdims=True, dtype=tables.real.dtype)
    return (origin + (weights * (tables - origin)).sum(1, keepdims=True) / count) * center


def _in_range(tables: Array, dtype: np.dtype) -> Array:
    limits, (members, n, p) = np.finfo(dtype), tables.shape
    flat = constant(tables).reshape(members, n * p)
    total = np.vecdot(flat, flat).real if isinstance(flat, np.ndarray) else squared(flat).sum(1)
    fits = (total <= limits.max) & (total >= 1e3 * n * p * float(limits.tiny))
    return fits | ~flat.any(1) if may(~fits) else fits
