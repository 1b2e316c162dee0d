"""The labels of pandas and polars frames, xarray's arrays and AnnData: read, matched, put back."""

import importlib
import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias, TypeGuard

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, is_jax, is_traced

# What an axis of a result runs over: the table's rows or columns, or numbered things like "PC".
Axis: TypeAlias = Literal["rows", "columns"] | str
NAMES_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Labels:
    """A table's names; None for a side without. As a pytree's constants, they compare by identity.

    Attributes:
        library: the module that labelled results are made with.
        dims: what xarray calls the two axes.
    """

    rows: Any
    columns: Any
    library: str = "pandas"
    dims: tuple[str, str] = ("sample", "variable")


def _library(data: object) -> str:
    """Told by the class, so that no library is imported for input that is not from it."""
    modules = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next((name for name in ("pandas", "xarray", "anndata") if name in modules), modules[0])


def _as_frame(data: object) -> Any:
    """A narwhals frame, or None."""
    if not hasattr(data, "columns"):
        return None
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def labels_of(data: Any) -> Labels | None:
    """The labels of a table with two axes, if it has any."""
    library = _library(data)
    if library == "anndata":
        return Labels(data.obs_names, data.var_names)
    if library == "xarray" and getattr(data, "ndim", 0) == 2:
        rows, columns = (data.indexes.get(dim) for dim in data.dims)
        return Labels(rows, columns, library, data.dims)
    if is_frame(data):
        return Labels(data.index, data.columns)
    if (frame := _as_frame(data)) is not None:
        return Labels(None, frame.columns, frame.implementation.name.lower())
    return None


def column_names(data: Any) -> list[Any]:
    """A labelled table's, or none."""
    labels = labels_of(data)
    return [] if labels is None or labels.columns is None else list(labels.columns)


def is_frame(data: object) -> TypeGuard[Any]:
    """Is it a pandas frame?"""
    return _library(data) == "pandas" and hasattr(data, "columns")


def matrix_of(data: Any) -> Any:
    """AnnData's matrix, sparse or dense. Anything else comes back as it is."""
    if _library(data) != "anndata":
        return data
    if data.X is None:
        raise ValueError("This AnnData has no X. Pass one of its layers.")
    return data.X.to_memory() if hasattr(data.X, "to_memory") else data.X


def labelled(array: Array, labels: Labels | None, *axes: Axis) -> Any:
    """A vector or matrix as the labelled object of the library that the data came from.

    A polars frame has no index, so there the first axis's names are a first column. A stack, a
    tracer, and an array whose library is not installed come back as they are.

    >>> import pandas
    >>> labels = labels_of(pandas.DataFrame({"a": [1, 2], "b": [3, 5]}))
    >>> labelled(np.eye(2), labels, "columns", "PC")
       PC1  PC2
    a  1.0  0.0
    b  0.0  1.0
    """
    if labels is None or is_traced(array) or np.ndim(array) != len(axes):
        return array
    if not importlib.util.find_spec(labels.library):
        return array
    array, module = np.asarray(array), importlib.import_module(labels.library)
    sides = {"rows": labels.rows, "columns": labels.columns}
    names = [
        sides[axis] if axis in sides else [f"{axis}{j + 1}" for j in range(length)]
        for axis, length in zip(axes, array.shape, strict=True)
    ]
    if labels.library == "pandas":
        return (module.Series if array.ndim == 1 else module.DataFrame)(array, *names)
    dims = [dict(zip(sides, labels.dims, strict=True)).get(axis, "component") for axis in axes]
    dims[1:] = [f"other_{dim}" if dim == dims[0] else dim for dim in dims[1:]]
    if labels.library == "xarray":
        result = module.DataArray(array, dims=dims)
        for dim, index in zip(dims, names, strict=True):
            if hasattr(index, "levels"):  # a stacked dimension, which can then be unstacked
                result = result.assign_coords(module.Coordinates.from_pandas_multiindex(index, dim))
            elif index is not None:
                result = result.assign_coords({dim: (dim, index)})
        return result
    import narwhals.stable.v2 as nw

    headings = ["value"] if array.ndim == 1 else names[1] or range(array.shape[1])
    columns = dict(zip(map(str, headings), np.atleast_2d(array.T), strict=True))
    first = dims[0] + "_" * (dims[0] in columns)
    index = {} if names[0] is None else {first: list(names[0])}
    return nw.from_dict(index | columns, backend=module).to_native()


class HasLabels:
    """For a result with a field `labels`. `AXES` says what each array field's axes run over."""

    AXES: ClassVar[Mapping[str, tuple[Axis, ...]]]

    def labelled(self, name: str) -> Any:
        """The field `name` with the data's labels, in the library that the data came from."""
        if name not in self.AXES:
            raise ValueError(f"{name!r} has no labels. These have: {', '.join(self.AXES)}.")
        return labelled(getattr(self, name), getattr(self, "labels", None), *self.AXES[name])


def labelled_scores(scores: Array, labels: Labels | None) -> Any:
    """Scores with their rows' names. They stay an array where the rows have none."""
    if labels is None or labels.rows is None or is_jax(scores):
        return scores
    return labelled(scores, labels, "rows", "PC")


def _places(given: Any, wanted: Any, name: str, side: str) -> list[int] | None:
    """Where each wanted label stands among the given ones; None if there is nothing to move."""
    if given is None or wanted is None or given is wanted:
        return None
    given, wanted = (a.tolist() if hasattr(a, "tolist") else list(a) for a in (given, wanted))
    if given == wanted:
        return None
    places = {label: place for place, label in enumerate(given)}
    if absent := [label for label in wanted if label not in places]:
        if given == list(range(len(wanted))) and len(absent) == len(wanted):
            return None  # pandas' own numbering names nothing
        shown = ", ".join(map(repr, absent[:NAMES_SHOWN]))
        raise ValueError(f"{name} lacks the fitted {side}(s) {shown}.")
    if len(places) < len(given) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{name} cannot be matched by name, as some {side}s have the same one.")
    return [places[label] for label in wanted]


def matched_columns(data: Any, columns: Any, name: str = "X_new") -> Any:
    """A labelled table with just these columns, in this order. Unlabelled data are left alone."""
    labels = labels_of(data)
    if labels is None or (places := _places(labels.columns, columns, name, "column")) is None:
        return data
    if is_frame(data):
        return data.iloc[:, places]
    frame = _as_frame(data)
    return data[:, places] if frame is None else frame[:, places].to_native()


def matched_table(data: Any, labels: Labels | None, name: str = "X_new") -> Any:
    """New samples in the fitted columns' order. One labelled sample becomes a plain vector."""
    if labels is None:
        return data
    if _library(data) == "xarray" and labels.dims[1] in data.dims:
        data = data.transpose(..., labels.dims[1])
    if isinstance(data, Mapping) or getattr(data, "ndim", 2) == 1:
        return matched(data, labels.columns, name)
    return matched_columns(data, labels.columns, name)


def matched(value: Any, names: Sequence[Any] | None, name: str, side: str = "column") -> ArrayLike:
    """A value for each of the `names`, or a matrix with both axes so, put in their order.

    It may be a Series, a dict, a DataArray or a square frame. Anything else is left alone.
    """
    if names is None:
        return value
    if isinstance(value, Mapping):
        axes, value = [list(value)], list(value.values())
    elif (labels := labels_of(value)) is not None:
        axes = [labels.columns if labels.rows is None else labels.rows, labels.columns]
        if axes[1] is not None and list(axes[0]) == list(
            range(len(axes[1]))
        ):  # only the columns are named
            axes[0] = axes[1]
    elif _library(value) == "xarray":
        axes = [value.indexes.get(dim) for dim in value.dims]
    else:
        axes = [value.index] if _library(value) == "pandas" and hasattr(value, "index") else []
    for axis, given in enumerate(axes):
        if (places := _places(given, names, name, side)) is not None:
            value = np.take(np.asarray(value), places, axis)
    return value
