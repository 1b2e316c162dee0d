"""The labels of data frames."""

from dataclasses import dataclass
from typing import Any, TypeGuard

from rmtjax._core.arrays import Array, is_jax


@dataclass(frozen=True, eq=False)
class Labels:
    """A data frame's index and columns. They are compared by identity, as a pytree's constants."""

    rows: Any
    columns: Any


def column_names(frame: Any) -> list[Any]:
    """A data frame's, or none."""
    return list(getattr(frame, "column_names", getattr(frame, "columns", ())))


def is_frame(data: object) -> TypeGuard[Any]:
    return type(data).__module__.startswith("pandas") and hasattr(data, "columns")


def framed_scores(scores: Array, index: Any) -> Array:
    if index is None or is_jax(scores) or scores.ndim > 2:
        return scores
    import pandas  # the user has it: the index is theirs

    return pandas.DataFrame(scores, index, [f"PC{j + 1}" for j in range(scores.shape[1])])


def matched_columns(frame: Any, columns: Any) -> Any:
    if frame.columns.equals(columns):
        return frame
    if len(absent := columns.difference(frame.columns)):
        raise ValueError(f"X_new lacks the fitted column(s) {', '.join(map(repr, absent[:10]))}.")
    return frame[columns]
