"""`rmtjax fit`."""

import contextlib
import sys
import textwrap
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rmtjax.cli.figures import figure_file
from rmtjax.cli.terminal import working
from rmtjax.inference.result import SpikeFit
from rmtjax.io import Table, read_table
from rmtjax.io.fitting import fit_fields, fit_table, refuse_stack, table_fields
from rmtjax.io.output import to_json
from rmtjax.io.unlike import UNLIKE


def _file_option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Reading the file", **settings)


def _fit_option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The fit")


def _report_option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The report")


def fit(
    file: Annotated[
        str,
        typer.Argument(
            help="CSV or TSV (also .gz, .bz2, .xz, .zip), a workbook, .parquet, .npy or .npz, "
            "with one sample a row; or a list of eigenvalues. A dash is standard input."
        ),
    ],
    json: Annotated[bool, typer.Option("--json", help="Print the whole fit as JSON.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Save a plot of the eigenvalues.")] = None,
    out: Annotated[
        Path | None, _report_option("A folder for the report, scores, loadings, plots and fit.")
    ] = None,
    rotation: Annotated[
        Literal["varimax", "oblimin"] | None, _report_option("Rotate the loadings and scores.")
    ] = None,
    groups: Annotated[str | None, _report_option("The column to mark the scores by.")] = None,
    stability: Annotated[
        bool, _report_option("Also fit random halves of the rows.", "--stability")
    ] = False,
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
    trace: Annotated[
        float | None, _fit_option("The sum of all eigenvalues, if the file lists only the top.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        _file_option("Names, numbers, ranges or patterns: a,7,x1:x9,q*", "--columns", "-c"),
    ] = None,
    drop: Annotated[list[str] | None, _file_option("Columns to leave out, likewise.")] = None,
    missing: Annotated[
        list[str] | None, _file_option("Codes for missing, like -99; or none.")
    ] = None,
    keep_unlike: Annotated[
        bool, _file_option("Fit rows and columns that are unlike the rest.", "--keep-unlike")
    ] = False,
    transpose: Annotated[bool, _file_option("Samples are columns.", "--transpose")] = False,
    differences: Annotated[
        bool, _file_option("Fit changes down the rows.", "--differences")
    ] = False,
    log_returns: Annotated[bool, _file_option("Fit changes of the log.", "--log-returns")] = False,
    flatten: Annotated[
        bool, _file_option("Make rows of an array's leading axes, not a stack.", "--flatten")
    ] = False,
    table: Annotated[
        str | None, _file_option("Another sheet, array or table of the file.", "--table", "--sheet")
    ] = None,
    header_row: Annotated[int | None, _file_option("The row of names; 0 for none.")] = None,
    delimiter: Annotated[str | None, _file_option("One character, tab or space.")] = None,
    decimal: Annotated[str | None, _file_option("A point or a comma.")] = None,
    encoding: Annotated[str | None, _file_option("Such as cp1251 or shift_jis.")] = None,
    format: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Find the principal components of a table that are real, and their strength."""
    if not out and (rotation or groups or stability):
        raise ValueError("--rotation, --groups and --stability shape a report: add --out FOLDER.")
    if out:
        from rmtjax.report import folder, job  # these load Matplotlib

        folder.check_folder(out, Path(file))
    with contextlib.ExitStack() as files:
        ax = plot and files.enter_context(figure_file(plot))
        with working("Reading") if file != "-" else contextlib.nullcontext():
            data = read_table(
                sys.stdin.buffer if file == "-" else file,
                columns=columns or (),
                drop=drop or (),
                missing=missing or (),
                keep_unlike=keep_unlike,
                transpose=transpose,
                differences=differences,
                log_returns=log_returns,
                flatten=flatten,
                table=table,
                header_row=header_row,
                delimiter=delimiter,
                decimal=decimal,
                encoding=encoding,
            )
        if ax:
            refuse_stack(data)
        size = " x ".join(f"{length:,}" for length in data.values.shape)
        choices: dict[str, Any] = {"rank": rank, "max_rank": max_rank, "alpha": alpha, "dof": dof}
        choices |= {"noise": _noise(noise), "center": center}
        choices |= {"eigenvalues": eigenvalues, "p": p, "trace": trace}
        with working(f"Fitting {size}"):
            if out:
                title = "the data" if file == "-" else Path(file).name
                analysis = job.analyse(data, title, rotation, groups, stability, **choices)
                result, data = analysis.fit, analysis.table
            else:
                result, data = fit_table(data, **choices)
            if json:
                text = to_json(fit_fields(result) | table_fields(data)).decode()
            else:
                summary = analysis.summary if out else result.summary(data.columns, data.rows)
                text = _described(result, summary, data, size)
            if ax:
                result.plot(ax)
    if out:
        with working("Writing the report"):
            report = folder.write_folder(out, folder.report_files(analysis))
        text += "" if json else f"\n\nWrote {report}, with the scores, loadings, plots and fit."
    print(text)


def _described(result: SpikeFit, summary: str, data: Table, size: str) -> str:
    read = [f"Read {size} numbers."] * (result.components is not None) + data.report()
    read += ["--table picks another part of the file."] * any("also has" in line for line in read)
    read += ["--keep-unlike keeps what is unlike the rest."] * any(UNLIKE in line for line in read)
    return "\n".join([*(textwrap.fill(line, 100) for line in read), "", summary])


def _noise(text: str) -> str | float:
    try:
        return text if text in ("auto", "white") else float(text)
    except ValueError:
        raise ValueError(f"--noise is auto, white or a variance, not {text!r}.") from None
