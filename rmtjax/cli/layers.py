"""`rmtjax layers`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from rmtjax.cli.figures import figure_file
from rmtjax.cli.terminal import working
from rmtjax.io.output import to_json
from rmtjax.networks.layers import fit_layers


def layers(
    file: Annotated[Path, typer.Argument(help="A safetensors file, or a folder of shards.")],
    json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Save the spikes across depth.")] = None,
    alpha: Annotated[float, typer.Option(help="The chance of a spike in a fresh model.")] = 0.01,
) -> None:
    """Find what stands out from noise in each weight matrix of a network."""
    with figure_file(plot) if plot else contextlib.nullcontext() as ax, working("Fitting"):
        fits = fit_layers(file, alpha)
        if ax:
            fits.plot(ax)
    print(to_json([fit._asdict() for fit in fits]).decode() if json else fits.summary())
