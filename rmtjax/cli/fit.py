"""`rmtjax fit`."""

import contextlib
import sys
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from rmtjax.cli.figures import figure_file
from rmtjax.cli.terminal import working
from rmtjax.io import read_table
from rmtjax.io.fitting import fit_fields, fit_table, table_fields
from rmtjax.io.output import to_json


def _file_option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Reading the file", **settings)


def _fit_option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The fit")


def fit(
    file: Annotated[
        str,
        typer.Argument(
            help="CSV or TSV (also .gz, .bz2, .xz, .zip), a workbook, .parquet, .npy or .npz, "
            "with one sample a row; or a list of eigenvalues. A dash is standard input."
        ),
    ],
    json: Annotated[bool, typer.Option("--json", help="Print the whole fit as JSON.")] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Save the spectrum against the fitted law.")
    ] = None,
    rank: Annotated[int | None, _fit_option("Fit this many components, real or not.")] = None,
    max_rank: Annotated[int | None, _fit_option("Fit at most this many.")] = None,
    alpha: Annotated[float, _fit_option("The chance of a component in pure noise.")] = 0.01,
    noise: Annotated[str, _fit_option("auto, white, or the known variance.")] = "auto",
    center: Annotated[bool, _fit_option("Subtract the column means.")] = True,
    dof: Annotated[float | None, _fit_option("Degrees of freedom, if not rows less 1.")] = None,
    eigenvalues: Annotated[
        bool, _fit_option("The file lists eigenvalues, in any order.", "--eigenvalues")
    ] = False,
    p: Annotated[
        int | None, _fit_option("Variables behind the eigenvalues, if more.", "--p", "-p")
    ] = None,
    columns: Annotated[
        list[str] | None,
        _file_option("Names, numbers, ranges or patterns: a,7,x1:x9,q*", "--columns", "-c"),
    ] = None,
    drop: Annotated[list[str] | None, _file_option("Columns to leave out, likewise.")] = None,
    missing: Annotated[
        list[str] | None, _file_option("A code for missing, like -99; or none.")
    ] = None,
    transpose: Annotated[bool, _file_option("Samples are columns.", "--transpose")] = False,
    differences: Annotated[
        bool, _file_option("Fit changes down the rows.", "--differences")
    ] = False,
    log_returns: Annotated[bool, _file_option("Fit changes of the log.", "--log-returns")] = False,
    flatten: Annotated[
        bool, _file_option("Make rows of an array's leading axes, not a stack.", "--flatten")
    ] = False,
    table: Annotated[
        str | None, _file_option("A sheet or array, if not the largest.", "--table", "--sheet")
    ] = None,
    header_row: Annotated[int | None, _file_option("The row of names; 0 for none.")] = None,
    delimiter: Annotated[str | None, _file_option("One character, tab or space.")] = None,
    decimal: Annotated[str | None, _file_option("A point or a comma.")] = None,
    encoding: Annotated[str | None, _file_option("Such as cp1251 or shift_jis.")] = None,
    format: Annotated[str | None, _file_option("The ending to assume, such as csv.gz.")] = None,
) -> None:
    """Find the principal components of a table that are real, and their strength."""
    with contextlib.ExitStack() as files:
        ax = plot and files.enter_context(figure_file(plot))
        with working("Reading") if file != "-" else contextlib.nullcontext():
            data = read_table(
                sys.stdin.buffer if file == "-" else file,
                columns=columns or (),
                drop=drop or (),
                missing=missing or (),
                transpose=transpose,
                differences=differences,
                log_returns=log_returns,
                flatten=flatten,
                table=table,
                header_row=header_row,
                delimiter=delimiter,
                decimal=decimal,
                encoding=encoding,
                format=format,
            )
        if ax and data.values.ndim > 2:
            raise ValueError("--plot needs one table, and this is a stack. --flatten makes it one.")
        size = " x ".join(f"{length:,}" for length in data.values.shape)
        choices = {"rank": rank, "max_rank": max_rank, "alpha": alpha, "center": center, "dof": dof}
        with working(f"Fitting {size}"):
            result, data = fit_table(data, eigenvalues, p, noise=_noise(noise), **choices)
            if json:
                text = to_json(fit_fields(result) | table_fields(data)).decode()
            else:
                read = [f"Read {size} numbers."] * (result.components is not None) + data.report()
                summary = result.summary(data.columns, data.rows)
                text = "\n".join([*(textwrap.fill(line, 100) for line in read), "", summary])
            if ax:
                result.plot(ax)
    print(text)


def _noise(text: str) -> str | float:
    try:
        return text if text in ("auto", "white") else float(text)
    except ValueError:
        raise ValueError(f"--noise is auto, white or a variance, not {text!r}.") from None
