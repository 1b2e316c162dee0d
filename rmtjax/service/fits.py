"""POST /v1/fit."""

import base64
import math
from typing import Any, Literal

from pydantic import Field

from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.result import SpikeFit
from rmtjax.io import Table
from rmtjax.io.fitting import fit_fields, fit_table, table_fields
from rmtjax.report.pictures import png
from rmtjax.service.exchange import Exchange
from rmtjax.service.files import FILES, FileOptions, read_file
from rmtjax.service.replies import JSON, NPY
from rmtjax.service.scheduler import Lane

# Choosing the noise model solves the eigenproblem several times.
OPERATIONS_A_PRODUCT, OPERATIONS_A_MEMBER, OPERATIONS_A_PICTURE = 20, 1e6, 1e9
OF_A_LIST = {"eigenvalues", "p", "trace"}


class ModelOptions(FileOptions):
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
    eigenvalues: bool = Field(False, description="A file: it lists eigenvalues, in any order.")
    p: int | None = Field(None, ge=1, le=2**53, description="A file: the variables behind them.")
    trace: float | None = Field(None, description="A file: the sum of all, if it lists the top.")

    def choices(self, but: set[str]) -> dict[str, Any]:
        """The arguments of a fit."""
        return self.model_dump(exclude={*FileOptions.model_fields, *but})


class FitOptions(ModelOptions):
    report: bool = Field(False, description="Add the `summary` and, in base64, a PNG `plot`.")


async def fit(exchange: Exchange) -> dict[str, Any]:
    """The real principal components of a table or a stack, one sample a row. Null is missing."""
    content, options = await exchange.read("data", FitOptions, (JSON, NPY, *FILES))
    reading = {*FileOptions.model_fields, *OF_A_LIST}
    if is_file := exchange.media in FILES:
        table = await read_file(exchange, content, options)
    elif given := options.model_dump(include=reading, exclude_defaults=True):
        raise ValueError(f"{', '.join(given)}: only for a {' or '.join(FILES)} body.")
    elif content.ndim < 2:
        raise ValueError(f"data must have rows and columns, but has shape {content.shape}.")
    else:
        table = Table(content, range(content.shape[-1]), range(content.shape[-2]))
    lane = admit_fit(exchange, table, options, pictures=options.report)
    return await exchange.unless_left(exchange.scheduler.run(lane, _fit, table, options, is_file))


def admit_fit(
    exchange: Exchange, table: Table, options: ModelOptions, pictures: int, fits: int = 1
) -> Lane:
    *batch, n, p = table.values.shape
    exchange.settings.limit("p", p, "p")
    exchange.settings.limit("batch", count := math.prod(batch), "The size of the stack")
    if options.max_rank is not None:  # it sets the length of a stack's arrays
        options.max_rank = min(options.max_rank, n, p)
    work = fits * count * (OPERATIONS_A_PRODUCT * n * p * min(n, p) + OPERATIONS_A_MEMBER)
    return exchange.admit("fit", work + pictures * OPERATIONS_A_PICTURE, table.values.size)


def _fit(table: Table, options: FitOptions, is_file: bool) -> dict[str, Any]:
    if is_file:
        result, table = fit_table(table, **options.choices({"report"}))
    else:
        result = fit_spikes(table.values, **options.choices({"report", *OF_A_LIST}))
    fields = fit_fields(result) | (table_fields(table) if is_file else {})
    return fields | _report(result, table) if options.report else fields


def _report(result: SpikeFit, table: Table) -> dict[str, Any]:
    summary = result.summary(table.columns, table.rows)
    parts = {name: getattr(summary, name) for name in ("title", "headings", "rows", "leading")}
    return {
        "summary": parts | {"sentences": table.report() + summary.sentences},
        "plot": base64.b64encode(png(result.plot)).decode(),
    }
