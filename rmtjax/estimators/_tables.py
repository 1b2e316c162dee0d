"""Tables as the estimators get them: with no gaps, centred, and with their degrees of freedom."""

from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_traced, working_dtype
from rmtjax._core.either import centered, constant, may, namespace, squared
from rmtjax.estimators._missing import filled, full_coverage
from rmtjax.estimators._principal import Coverage
from rmtjax.estimators._stacks import Estimator, Outcome, each_member


class Data(NamedTuple):
    tables: Array
    rows: Array  # less the mean; an empty row is zero
    mean: Array
    coverage: Coverage
    center: bool


def each_table(estimator: Estimator, tables: Array, *shared: Any, **static: Any) -> Any:
    """`each_member`, for an estimator of `Data`. `static` has `center`, and may have `white`."""
    # Under `grad` outside `jit` the values show whether the filling need be compiled.
    whole = is_traced(tables) and not is_traced(seen := constant(tables))
    static |= {"whole": whole and not np.isnan(seen).any(), "dtype": working_dtype(tables)}
    return each_member(_of_data, tables, *shared, inner=estimator, **static)


def _of_data(
    tables: Array,
    *shared: Any,
    inner: Estimator,
    dtype: np.dtype,
    whole: bool,
    center: bool,
    white: bool = False,
    **static: Any,
) -> Outcome:
    """Members whose squares `dtype` cannot hold, or with an empty column, are not sound."""
    xp, usable = namespace(tables), _in_range(tables, dtype)

    def mended() -> tuple[Array, Coverage, Array]:
        seen = ~xp.isnan(tables)
        known = xp.where(seen, tables, 0)
        sound = _in_range(known, dtype) & seen.any(1).all(1) & (seen.any(2).sum(1) > center)
        # The others are given harmless numbers, so that no loop waits on them.
        known = xp.where(sound[:, None, None], known, xp.eye(*known.shape[1:], dtype=known.dtype))
        if whole:
            return known, full_coverage(known, center), sound
        return *filled(known, seen | ~sound[:, None, None], center, white), sound

    def untouched() -> tuple[Array, Coverage, Array]:
        return tables, full_coverage(tables, center), usable

    if xp is np:
        complete, coverage, finite = untouched() if usable.all() else mended()
    elif whole:
        complete, coverage, finite = mended()
    else:
        complete, coverage, finite = jax.lax.cond(usable.all(), untouched, mended)
    data = Data(complete, *centered(complete, center), coverage, center)
    result, sound, choices = inner(data, *shared, **static)
    return Outcome(result, sound & finite, choices)


def _in_range(tables: Array, dtype: np.dtype) -> Array:
    limits, (members, n, p) = np.finfo(dtype), tables.shape
    flat = constant(tables).reshape(members, n * p)
    total = np.vecdot(flat, flat).real if isinstance(flat, np.ndarray) else squared(flat).sum(1)
    fits = (total <= limits.max) & (total >= 1e3 * n * p * float(limits.tiny))
    return fits | ~flat.any(1) if may(~fits) else fits
