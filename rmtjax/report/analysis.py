"""What a report is made from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from rmtjax.inference.loadings import Rotated, prefix, rotated
from rmtjax.inference.result import SpikeFit
from rmtjax.inference.stability import Stability
from rmtjax.inference.summary import Summary, summarise
from rmtjax.io.table import MOST_GROUPS, Table, listed


@dataclass(frozen=True)
class Analysis:
    """One data set's fit in NumPy arrays, and the table that names its rows and columns.

    Attributes:
        groups: which of the table's labels colours the samples; by default the first that can.
    """

    fit: SpikeFit
    table: Table
    title: str
    rotation: str | None = None
    groups: str | None = None
    stability: Stability | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.fit.rank):
            raise ValueError("A report needs the fit of one table, not of a stack.")
        if self.groups is not None and self.groups not in self.table.labels:
            others = listed(list(self.table.labels)) or "none"
            raise ValueError(
                f"The groups must be a column that is not fitted, and {self.groups!r} is not. "
                f"There are: {others}."
            )

    @functools.cached_property
    def components(self) -> Rotated | None:
        """None if there are none, or the fit is of eigenvalues alone."""
        fit = self.fit
        if fit.components is None or fit.rank < 1:
            return None
        return rotated(fit, self.rotation)

    @functools.cached_property
    def summary(self) -> Summary:
        fit = jax.tree.map(np.asarray, self.fit)
        return summarise(fit, lambda: self.intervals, self.table.columns, self.table.rows)

    @functools.cached_property
    def intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """Found once for the table, the plots and the sheets: at a high rank that takes seconds."""
        return self.fit.confidence_interval()

    @property
    def rotated_shares(self) -> np.ndarray:
        """Each component's mean squared loading. They add up only after varimax."""
        loadings = self.components.loadings if self.components else np.zeros((0, 0))
        return (abs(loadings) ** 2).sum(0) / np.count_nonzero(self.fit.column_variance)

    @property
    def names(self) -> list[str]:
        return [f"{prefix(self.rotation)}{j + 1}" for j in range(int(self.fit.rank))]

    @property
    def grouping(self) -> tuple[str, Sequence[str]] | None:
        name = self.groups or next(iter(group_columns(self.table)), None)
        return None if name is None else (name, self.table.labels[name])


def group_columns(table: Table) -> list[str]:
    """The labels that part the rows into a few groups."""
    most = min(MOST_GROUPS, len(table.rows) // 2)
    return [name for name, texts in table.labels.items() if 1 < len(set(texts)) <= most]
