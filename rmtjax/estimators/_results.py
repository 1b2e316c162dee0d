"""What estimators return."""

import dataclasses
from typing import Any, ClassVar, TypeVar, dataclass_transform

import jax
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_jax, is_traced
from rmtjax._core.labels import HasLabels, Labels, labelled, labels_of, matched_table, matrix_of
from rmtjax.estimators._checks import as_dense, raise_for_table

Result = TypeVar("Result")


@dataclass_transform(field_specifiers=(dataclasses.field,))
def result_type(cls: type[Result]) -> type[Result]:
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


@result_type
class Fitted(HasLabels):
    """A result that transforms new rows. A labelled table's columns are matched by name."""

    mean: Array
    labels: Labels | None = dataclasses.field(
        default=None, kw_only=True, repr=False, metadata={"static": True}
    )
    SCORES: ClassVar = "PC"  # what the scores' names begin with

    def transform(self, X: ArrayLike) -> Array:
        raise NotImplementedError

    def labelled_transform(self, X: ArrayLike) -> Any:
        """`transform`, with the labels of the rows of `X`, in the library that it came from."""
        labels = labels_of(matched_table(X, self.labels, "X"))
        return labelled(self.transform(X), labels, "rows", self.SCORES)

    def _centred(self, X: ArrayLike) -> Array:
        X = matched_table(X, self.labels, "X")
        if np.ndim(matrix_of(X)) == 1:
            raise ValueError("X must have a row for each sample. For one sample, pass [X].")
        table, mean = as_floats(X=as_dense(X), mean=self.mean)
        if table.shape[-1] != mean.shape[-1]:
            raise ValueError(f"X has {table.shape[-1]} columns, and the fit had {mean.shape[-1]}.")
        if is_alone(table, table) and np.isinf(table).any():
            raise_for_table(table)
        return table - mean[..., None, :]


def is_alone(table: Array, result: Any) -> bool:
    """Is this one data set, whose results can be looked at?"""
    return table.ndim == 2 and not is_traced(result)


def finished(result: Any, labels: Labels | None, **axes: int) -> Any:
    """With the labels; and for one data set, the named fields cut to its rank on their axes."""
    changes: dict[str, Any] = {}
    if not np.ndim(result.rank) and not is_traced(result):
        rank = int(result.rank)
        for name, axis in axes.items():
            changes[name] = getattr(result, name)[(slice(None),) * axis + (slice(rank),)]
        changes["rank"] = result.rank if is_jax(result) else rank
    if isinstance(result, Fitted):
        return dataclasses.replace(result, **changes, labels=labels)
    result = result._replace(**changes)
    result.labels = labels  # beside the tuple's fields, which users unpack
    return result
