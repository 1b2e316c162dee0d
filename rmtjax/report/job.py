"""From a table that was read to its analysis: the one path of the command and the page."""

from typing import Any

from rmtjax.inference.stability import stability as split_halves
from rmtjax.io.fitting import fit_table, refuse_stack
from rmtjax.io.table import Table
from rmtjax.report.analysis import Analysis


def analyse(
    table: Table,
    title: str,
    rotation: str | None = None,
    groups: str | None = None,
    stability: bool = False,
    **options: Any,
) -> Analysis:
    """`options` are those of `fit_table`."""
    refuse_stack(table)
    fit, table = fit_table(table, **options)
    halves = None
    if stability:
        choices = {k: v for k, v in options.items() if k not in ("eigenvalues", "p", "trace")}
        if fit.scores_by_component is None or choices.get("dof") is not None:
            raise ValueError(
                "Stability is judged on halves of the samples, so it needs their rows."
            )
        halves = split_halves(table.values, **choices)
    return Analysis(fit, table, title, rotation, groups, halves)
