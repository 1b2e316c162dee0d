"""What estimators return."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_jax, is_traced
from rmtjax._core.labels import Labels, is_frame, matched_columns
from rmtjax.estimators._checks import as_dense, raise_for_table

Result = TypeVar("Result")


@dataclass_transform(field_specifiers=(dataclasses.field,))
def result_type(cls: type[Result]) -> type[Result]:
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


@result_type
class Fitted:
    """A result that transforms new rows. A data frame's columns are matched by name."""

    mean: Array
    labels: Labels | None = dataclasses.field(
        default=None, kw_only=True, repr=False, metadata={"static": True}
    )

    def _centred(self, X: ArrayLike) -> Array:
        if np.ndim(X) == 1:
            raise ValueError("X must have a row for each sample. For one sample, pass [X].")
        X = matched_columns(X, self.labels.columns) if self.labels and is_frame(X) else X
        table, mean = as_floats(X=as_dense(X), mean=self.mean)
        if table.shape[-1] != mean.shape[-1]:
            raise ValueError(f"X has {table.shape[-1]} columns, and the fit had {mean.shape[-1]}.")
        if is_alone(table, table) and np.isinf(table).any():
            raise_for_table(table)
        return table - mean[..., None, :]


def is_alone(table: Array, result: Any) -> bool:
    """Is this one data set, whose results can be looked at?"""
    return table.ndim == 2 and not is_traced(result)


def finished(X: ArrayLike, table: Array, result: Any, **axes: int) -> Any:
    """For one data set, raise if it failed, and cut the named fields to its rank on their axes."""
    if isinstance(result, Fitted) and is_frame(X):
        result = dataclasses.replace(result, labels=Labels(None, X.columns))
    if not is_alone(table, result):
        return result
    rank = int(result.rank)
    if rank < 0:
        raise_for_table(table)
    cut = {
        name: getattr(result, name)[(slice(None),) * axis + (slice(rank),)]
        for name, axis in axes.items()
    }
    cut["rank"] = result.rank if is_jax(result) else rank
    return (
        result._replace(**cut)
        if hasattr(result, "_replace")
        else dataclasses.replace(result, **cut)
    )
