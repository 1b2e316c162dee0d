"""`rmtjax simulate`."""

import contextlib
import enum
from pathlib import Path
from typing import IO, Annotated

import numpy as np
import psutil
import typer

from rmtjax._core.drafts import replacing
from rmtjax.cli.figures import figure_file
from rmtjax.cli.terminal import print_table, working
from rmtjax.io.output import to_json
from rmtjax.io.simulation import Simulation

LEVELS = (0.01, 0.05, 0.5, 0.95, 0.99)
MOST_OPERATIONS = 1e15  # days on a workstation
LARGEST_SHOWN = 5

Ensemble = enum.StrEnum("Ensemble", ["wishart", "jacobi", "hermite"])  # type: ignore[misc]


def simulate(
    p: Annotated[int, typer.Option("--p", "-p", help="The number of variables.")],
    model: Annotated[Ensemble, typer.Argument(help="The random matrix.")] = Ensemble.wishart,
    dof: Annotated[
        float | None, typer.Option(help="Degrees of freedom: rows, less 1. For jacobi, of H.")
    ] = None,
    dof2: Annotated[float | None, typer.Option(help="For jacobi, those of E.")] = None,
    draws: Annotated[int, typer.Option(help="How many matrices.")] = 1000,
    spikes: Annotated[
        str, typer.Option(help="Population eigenvalues above unit noise, such as 5,2.")
    ] = "",
    top: Annotated[
        int | None, typer.Option(help="Only the largest few eigenvalues: far quicker than all.")
    ] = None,
    beta: Annotated[float, typer.Option(help="1 for real data, 2 for complex.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same draws.")] = 0,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Save the draws as .npy or .csv.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Save a histogram with its limit law.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the quantiles as JSON.")] = False,
) -> None:
    """Draw eigenvalues of random matrices, and print their quantiles."""
    sizes = {"p": p, "dof": dof, "dof2": dof2, "draws": draws, "top": top, "seed": seed}
    run = Simulation(model=model.value, spikes=_numbers(spikes), beta=beta, **sizes)  # type: ignore[arg-type]
    _check_size(run)
    if out and out.suffix.lower() not in (".npy", ".csv"):
        raise ValueError(f"--out must end in .npy or .csv, and {out.name} does not.")
    with contextlib.ExitStack() as files:  # opened first, so that a bad path wastes no run
        saved = out and files.enter_context(replacing(out))
        ax = plot and files.enter_context(figure_file(plot))
        values = np.empty((draws, run.width))
        with working("Drawing", draws) as advance:
            for piece in run.pieces():
                values[piece.start : piece.stop] = run.draw(piece)
                advance(len(piece))
        if out and saved:
            with working("Saving"):
                (np.save if out.suffix.lower() == ".npy" else _save_csv)(saved, values)
        if ax:
            from rmtjax.cli.limits import draw_histogram

            draw_histogram(values, run, ax)
            ax.set_title(_title(run), loc="left")
    _print_quantiles(values, run, json)


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise ValueError(f"--spikes takes numbers, such as 5,2, not {text!r}.") from None


def _check_size(run: Simulation) -> None:
    needed, free = 16 * run.draws * run.width, psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"{run.draws:,} draws of {run.width:,} eigenvalues need {needed / 1e9:,.0f} GB, and "
            f"{free / 1e9:.1f} GB is free. Lower --draws, or ask for the --top few."
        )
    if run.work > MOST_OPERATIONS:
        raise ValueError(
            f"This would take days: about {run.work:.0e} operations. Lower --draws, or ask for "
            "the --top few."
        )


def _save_csv(file: IO[bytes], values: np.ndarray) -> None:
    from pyarrow import csv, table

    columns = {f"eigenvalue_{index + 1}": column for index, column in enumerate(values.T)}
    csv.write_csv(table(columns), file)


def _title(run: Simulation) -> str:
    sizes = {"p": run.p, "dof": run.dof, "dof2": run.dof2, "beta": run.beta}
    given = ", ".join(f"{name} = {size:,.10g}" for name, size in sizes.items() if size)
    return f"{run.draws:,} {run.model.title()} draws, {given}"


def _print_quantiles(values: np.ndarray, run: Simulation, json: bool) -> None:
    shown = list(range(run.width if run.top or json else min(run.width, LARGEST_SHOWN)))
    shown += [run.width - 1] * (len(shown) < run.width)
    columns = values[:, shown]
    mean, sd, quantiles = columns.mean(0), columns.std(0), np.quantile(columns, LEVELS, axis=0).T
    if json:
        print(to_json({"mean": mean, "sd": sd, "levels": LEVELS, "quantiles": quantiles}).decode())
        return
    print(_title(run), end="\n\n")
    rows = zip(np.add(shown, 1), mean, sd, *quantiles.T, strict=True)
    print_table(["eigenvalue", "mean", "sd", *(f"{level:.0%}" for level in LEVELS)], rows)
