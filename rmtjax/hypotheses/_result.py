"""What the tests return."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self, dataclass_transform

import jax
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import namespace


class Text(str):
    """Shown as it is, in a notebook or at the prompt."""

    def __repr__(self) -> str:
        return str(self)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Record:
    """Its subclasses are frozen dataclasses and pytrees."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, kw_only=True)(cls)
        jax.tree_util.register_dataclass(cls)


class Outcome(_Record):
    """A test's result. Its arrays all begin with the stack's axes."""

    statistic: Array
    log_pvalue: Array

    @property
    def pvalue(self) -> Array:
        return namespace(self.log_pvalue).exp(self.log_pvalue)

    def __getitem__(self, index: Any) -> Self:
        """Some members of a stack."""
        return jax.tree.map(lambda array: array[index], self)

    def summary(self) -> Text:
        """A table and a few sentences; for a stack, how many members are significant."""
        host = jax.tree.map(np.asarray, self)
        if not host._is_stack():
            return Text("\n".join(host._lines()))
        pvalues = host.pvalue
        return Text(
            f"{pvalues.size} tests, of shape {pvalues.shape}: {np.sum(pvalues < 0.05)} significant "
            f"at 0.05, {np.sum(pvalues < 0.01)} at 0.01, and {np.isnan(pvalues).sum()} with bad "
            "input. For one member's table, use result[i].summary()."
        )

    def _is_stack(self) -> bool:
        return np.ndim(self.statistic) > 0

    def _lines(self) -> list[str]:
        raise NotImplementedError


def static(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


def table(rows: Sequence[Sequence[Any]]) -> list[str]:
    """Aligned lines: the first column to the left, the others to the right."""
    cells = [[cell if isinstance(cell, str) else f"{cell:.6g}" for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells
    ]


def pvalue_text(log_pvalue: Array) -> str:
    """Three digits, also where the p-value itself underflows."""
    if not -np.inf < log_pvalue < -700:
        return f"{np.exp(log_pvalue):.3g}"
    exponent, fraction = divmod(log_pvalue / np.log(10), 1)
    return f"{10**fraction:.3g}e{exponent:.0f}"
