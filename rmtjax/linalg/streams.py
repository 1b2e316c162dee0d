"""A covariance that is accumulated batch by batch, or that comes without its rows."""

import dataclasses
import functools
import numbers
from collections.abc import Hashable
from typing import Any, ClassVar

import jax
import numpy as np

from rmtjax._core.arrays import (
    Array,
    ArrayLike,
    as_floats,
    as_numbers,
    is_jax,
    is_traced,
    working_dtype,
)
from rmtjax._core.blocks import as_table
from rmtjax._core.cache import compiled
from rmtjax._core.checks import raise_if_not_finite
from rmtjax._core.either import namespace, reciprocal_or_zero
from rmtjax._core.labels import HasLabels, Labels, labels_of, matched, matched_table
from rmtjax._core.precision import stored_precision
from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT, as_square, hermitian_part, raise_if_unsound
from rmtjax.linalg.moments import summed_over_shards
from rmtjax.linalg.sums import Compensated, Sums, exactly, host_sums, merged, outer, pooled, sums_of

# Fewer degrees of freedom than this are the rounding of none.
FEW = 1e-6


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Moments(HasLabels):
    """The count, mean and covariance of all rows seen so far: a pytree that merges with `+`.

    It stands for the data wherever a covariance is enough: in `fit_spikes`, `spectrum`,
    `shrink_covariance`, `factor_analysis` and `sphericity_test`. Leading axes are a stack.

    >>> moments = Moments.empty(2).update([[0, 1], [2, 5]]) + Moments.empty(2).update([[4, 3]])
    >>> print(moments.dof, moments.mean, moments.covariance.round(12).tolist())
    2.0 [2. 3.] [[4.0, 2.0], [2.0, 4.0]]
    """

    sums: Compensated
    labels: Labels | None = dataclasses.field(default=None, metadata={"static": True})
    # The machine epsilon of a matrix that was given in less than double precision.
    given_precision: float = dataclasses.field(default=0.0, metadata={"static": True})
    AXES: ClassVar = {"mean": ("columns",), "covariance": ("columns", "columns")}

    @classmethod
    def empty(cls, p: int, dtype: Any = float) -> "Moments":
        """With no rows yet, of `p` columns. To carry complex data through `scan`, say `complex`."""
        if not isinstance(p, numbers.Integral) or p < 1:
            raise ValueError(f"p is the number of columns, 1 or more, not {p!r}.")
        mean = np.zeros(p, working_dtype(np.zeros(0, dtype)))
        return cls(exactly(Sums(np.zeros(()), np.zeros(()), mean, outer(mean))))

    @classmethod
    def from_covariance(cls, S: ArrayLike, dof: ArrayLike, mean: ArrayLike = 0.0) -> "Moments":
        """Of `dof + 1` rows whose covariance, or correlation, matrices `(..., p, p)` are `S`."""
        labels = _column_labels(S)
        names = labels.columns if labels else None
        S = as_square(S if labels is None else _in_column_order(S), "S")
        coarse = 0.0 if is_jax(S) or stored_precision(S) < 1e-10 else stored_precision(S)
        S, mean = as_floats(S=S, mean=matched(mean, names, "mean"))
        dof = as_numbers(dof, "dof")
        if not is_traced(dof) and not (np.isreal(dof) & (dof > 0) & (dof < np.inf)).all():
            raise ValueError(f"dof must be positive and finite, not {dof}. It is n - 1.")
        if mean.shape[-1:] not in ((), S.shape[-1:]):
            raise ValueError(f"mean has shape {mean.shape}, and S has {S.shape[-1]} columns.")
        if S.ndim == 2 and not is_traced(S):
            raise_if_unsound(S, "S")
        xp = jax.numpy if is_jax(S, dof, mean) else np
        dof = xp.broadcast_to(xp.asarray(dof, S.real.dtype), S.shape[:-2])
        skew = abs(S - S.conj().mT).max((-2, -1)) > ASYMMETRY_LIMIT * abs(S).max((-2, -1))
        scatter = hermitian_part(S) * xp.where(skew, xp.nan, dof)[..., None, None]
        mean = xp.broadcast_to(mean, S.shape[:-1])
        return cls(exactly(Sums(dof + 1, dof + 1, mean, scatter)), labels, coarse)

    def update(self, X: ArrayLike, weights: ArrayLike = None) -> "Moments":
        """New moments, that also hold these rows. A labelled table's columns are matched by name.

        Args:
            X: `(..., n, p)` with no missing values; also a memory map or a sparse matrix.
            weights: one for each row, as in a weighted covariance. Zero leaves a row out, so a
                short batch can be padded to a fixed shape.
        """
        labels, own = self.labels or _column_labels(X), labels_of(X)
        table = as_table(matched_table(X, self.labels, "X"))
        if table.shape[-1] != self.p:
            raise ValueError(f"X has {table.shape[-1]} columns, and the moments have {self.p}.")
        if weights is not None:
            weights = _as_weights(
                matched(weights, own.rows if own else None, "weights", "row"), table
            )
        if not table.shape[-2]:
            return self
        if is_jax(self, table, weights):
            table = table.toarray() if hasattr(table, "toarray") else table
            sums = _staged_update(self.sums, table, weights)
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                sums = merged(self.sums, host_sums(table, weights))
        scatter = sums.rounded.scatter
        if scatter.ndim == 2 and not is_traced(scatter) and not np.isfinite(scatter.trace()):
            remedy = "Moments cannot hold gaps: drop such rows, or fit the table itself."
            raise_if_not_finite(table, "X", remedy=remedy)
            raise ValueError("The squares of X overflow its dtype. Rescale it.")
        return dataclasses.replace(self, sums=sums, labels=labels)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        if other.p != self.p:
            raise ValueError(f"Moments of {self.p} and of {other.p} columns cannot be merged.")
        sums = other.sums
        if self.labels and other.labels and list(self.labels.columns) != list(other.labels.columns):
            places = dict(zip(other.labels.columns, range(self.p), strict=True))
            order = np.asarray(matched(places, self.labels.columns, "The second Moments"))
            sums = Compensated(*(_reordered(part, order) for part in sums))
        merge = _staged_merge if is_jax(self, other) else merged
        coarse = max(self.given_precision, other.given_precision)
        return Moments(merge(self.sums, sums), self.labels or other.labels, coarse)

    def __radd__(self, other: int) -> "Moments":
        """So that the built-in `sum` merges them."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def sum(self) -> "Moments":
        """A stack merged along its first axis, as after `vmap` or `process_allgather`."""
        if not self.count.ndim:
            raise ValueError("These moments are no stack, so there is nothing to merge.")
        return dataclasses.replace(self, sums=pooled(self.sums, lambda array: array.sum(0)))

    def psum(self, axis_name: Hashable) -> "Moments":
        """Merged over a named axis of `shard_map` or `vmap`. Only p x p numbers travel."""
        total = functools.partial(jax.lax.psum, axis_name=axis_name)
        return dataclasses.replace(self, sums=pooled(self.sums, total))

    @property
    def p(self) -> int:
        """The number of columns."""
        return self.mean.shape[-1]

    @property
    def count(self) -> Array:
        """The number of rows; with weights, the number of equal rows that they are worth."""
        sums = self.sums.rounded
        return sums.weight * (sums.weight / (sums.squared_weight + (sums.squared_weight == 0)))

    @property
    def dof(self) -> Array:
        """`count - 1`."""
        return self.count - 1

    @property
    def mean(self) -> Array:
        return self.sums.rounded.mean

    @property
    def covariance(self) -> Array:
        """About the mean, over `dof`. NaN until there are two rows."""
        sums, dof = self.sums.rounded, self.dof
        scale = self.count * reciprocal_or_zero(sums.weight * dof)
        return sums.scatter * namespace(scale).where(dof > FEW, scale, np.nan)[..., None, None]

    @property
    def precision(self) -> float:
        """The machine epsilon to which the covariance is known."""
        return max(self.given_precision, stored_precision(self.mean))

    def about_zero(self) -> "Moments":
        """With mean zero, and the uncentred second moment as the covariance: `center=False`."""
        (weight, _, mean, scatter), count = self.sums.rounded, self.count
        products = scatter * reciprocal_or_zero(weight)[..., None, None] + outer(mean)
        sums = Sums(count + 1, count + 1, 0 * mean, products * count[..., None, None])
        return dataclasses.replace(self, sums=exactly(sums))

    def __repr__(self) -> str:
        if not hasattr(self.mean, "shape"):  # JAX puts other things at the leaves
            return f"Moments({self.sums})"
        return f"Moments(p={self.p}, count={self.count!s})"


def raise_if_too_few(moments: Moments, center: bool) -> None:
    """If one set of moments has too few rows for a covariance."""
    count = moments.count
    if not count.ndim and not is_traced(count) and count - bool(center) <= FEW:
        raise ValueError(
            f"The moments hold {float(moments.count):g} row(s), and a covariance needs at least "
            "two. update returns new moments: write moments = moments.update(X)."
        )


def _column_labels(data: Any) -> Labels | None:
    labels = labels_of(data)
    return (
        None if labels is None or labels.columns is None else dataclasses.replace(labels, rows=None)
    )


def _in_column_order(S: Any) -> Any:
    """A labelled matrix whose rows have the columns' names is put in the columns' order."""
    labels: Any = labels_of(S)
    alike = labels.rows is not None and set(labels.rows) == set(labels.columns)
    return matched(S, labels.columns, "S") if alike else S


def _reordered(sums: Sums, order: np.ndarray) -> Sums:
    return sums._replace(
        mean=sums.mean[..., order], scatter=sums.scatter[..., order[:, None], order]
    )


def _as_weights(weights: ArrayLike, table: Array) -> Array:
    weights = as_numbers(weights, "weights")
    if weights.shape not in (table.shape[:-1], table.shape[-2:-1]):
        raise ValueError(f"weights have shape {weights.shape}, and need one for each row of X.")
    if (
        not is_traced(weights)
        and not (np.isreal(weights) & (weights >= 0) & (weights < np.inf)).all()
    ):
        raise ValueError("weights must be finite, and positive or zero.")
    return weights


def _in_dtype(sums: Compensated, dtype: np.dtype) -> Compensated:
    real = np.finfo(dtype).dtype
    kinds = Sums(real, real, dtype, dtype)
    return Compensated(*(jax.tree.map(jax.numpy.asarray, part, kinds) for part in sums))


@compiled
def _staged_merge(a: Compensated, b: Compensated) -> Compensated:
    dtype = working_dtype(a.rounded.mean, b.rounded.mean)
    return merged(_in_dtype(a, dtype), _in_dtype(b, dtype))


@compiled
def _staged_update(sums: Compensated, table: Array, weights: Array) -> Compensated:
    dtype = working_dtype(sums.rounded.mean, table)

    def update(sums: Compensated, table: Array, weights: Array) -> Compensated:
        return merged(_in_dtype(sums, dtype), sums_of(table.astype(dtype), weights))

    return summed_over_shards(update, table)(sums, table, weights)
