"""POST /v1/fit."""

import base64
import io
import math
from typing import Any, Literal

from pydantic import BaseModel, Field

from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.result import SpikeFit
from rmtjax.io import Table, read_table
from rmtjax.io.fitting import fit_fields, fit_table, table_fields
from rmtjax.io.table import BYTES_PER_CELL
from rmtjax.plot.canvas import picture
from rmtjax.service.exchange import Exchange
from rmtjax.service.replies import CSV, JSON, NPY
from rmtjax.service.scheduler import lane_for

# Choosing the noise model solves the eigenproblem several times.
OPERATIONS_A_PRODUCT, OPERATIONS_A_MEMBER, OPERATIONS_A_PICTURE = 20, 1e6, 1e9


class CsvOptions(BaseModel):
    columns: str | None = Field(None, description="CSV: names, numbers, ranges or patterns.")
    drop: str | None = Field(None, description="CSV: columns to leave out, likewise.")
    missing: str | None = Field(None, description="CSV: a code for missing values, or none.")
    transpose: bool = Field(False, description="CSV: samples are columns.")
    differences: bool = Field(False, description="CSV: fit changes down the rows.")
    log_returns: bool = Field(False, description="CSV: fit changes of the log.")
    header_row: int | None = Field(None, ge=0, le=10**6, description="CSV: 0 for no header.")
    delimiter: str | None = Field(None, description="CSV: one character, tab or space.")
    decimal: Literal[".", ","] | None = Field(None, description="CSV: the decimal mark.")


class FitOptions(CsvOptions, extra="forbid", allow_inf_nan=False):
    rank: int | None = Field(None, ge=0, description="By default, as many as are significant.")
    max_rank: int | None = Field(None, ge=0)
    alpha: float = Field(0.01, description="The chance of a component in pure noise.")
    noise: Literal["auto", "white"] | float | list[float] | list[list[float]] = Field(
        "auto", description="Or the known variance, variances or covariance."
    )
    center: bool = True
    method: Literal["likelihood", "inversion"] = "likelihood"
    dof: float | None = Field(None, description="Degrees of freedom, if not rows less 1.")
    weights: list[float] | None = Field(None, description="One for each row.")
    report: bool = Field(False, description="Add the `summary` and, in base64, a PNG `plot`.")


async def fit(exchange: Exchange) -> dict[str, Any]:
    """The real principal components of a table or a stack, one sample a row. Null is missing."""
    content, options = await exchange.read("data", FitOptions, (JSON, NPY, CSV))
    reading = options.model_dump(include=set(CsvOptions.model_fields), exclude_defaults=True)
    if exchange.media == CSV:
        table = await exchange.unless_left(_read(exchange, content, reading))
    elif reading:
        raise ValueError(f"{', '.join(reading)}: only for a text/csv body.")
    elif content.ndim < 2:
        raise ValueError(f"data must have rows and columns, but has shape {content.shape}.")
    else:
        table = Table(content, range(content.shape[-1]), range(content.shape[-2]))
    *batch, n, p = table.values.shape
    exchange.settings.limit("p", p, "p")
    exchange.settings.limit("batch", count := math.prod(batch), "The size of the stack")
    if options.max_rank is not None:  # it sets the length of a stack's arrays
        options.max_rank = min(options.max_rank, n, p)
    work = count * (OPERATIONS_A_PRODUCT * n * p * min(n, p) + OPERATIONS_A_MEMBER)
    lane = exchange.admit("fit", work + options.report * OPERATIONS_A_PICTURE, table.values.size)
    job = exchange.scheduler.run(lane, _fit, table, options, exchange.media == CSV)
    return await exchange.unless_left(job)


async def _read(exchange: Exchange, content: memoryview, options: dict[str, Any]) -> Table:
    for name in options.keys() & {"columns", "drop", "missing"}:
        options[name] = [options[name]]
    memory = exchange.settings.max_numbers * BYTES_PER_CELL
    lane = lane_for("csv", 100 * len(content))
    with exchange.scheduler.place(lane):
        return await exchange.scheduler.run(
            lane, lambda: read_table(io.BytesIO(content), memory=memory, **options)
        )


def _fit(table: Table, options: FitOptions, is_file: bool) -> dict[str, Any]:
    choices = options.model_dump(exclude={*CsvOptions.model_fields, "report"})
    if is_file:
        result, table = fit_table(table, **choices)
    else:
        result = fit_spikes(table.values, **choices)
    fields = fit_fields(result) | (table_fields(table) if is_file else {})
    return fields | _report(result, table) if options.report else fields


def _report(result: SpikeFit, table: Table) -> dict[str, Any]:
    summary, file = result.summary(table.columns, table.rows), io.BytesIO()
    with picture(file, "png") as ax:
        result.plot(ax)
    parts = {name: getattr(summary, name) for name in ("title", "headings", "rows")}
    return {
        "summary": parts | {"sentences": table.report() + summary.sentences},
        "plot": base64.b64encode(file.getvalue()).decode(),
    }
