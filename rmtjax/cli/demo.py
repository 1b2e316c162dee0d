"""`rmtjax demo`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from rmtjax.cli.figures import figure_file
from rmtjax.cli.terminal import print_table, working
from rmtjax.inference.fit import fit_spikes
from rmtjax.simulate import spiked_data

ROWS, COLUMNS, SPIKES = 400, 200, (8.0, 4.0, 2.5)


def demo(
    seed: Annotated[int, typer.Option(min=0, help="Another seed draws other data.")] = 0,
    plot: Annotated[
        Path | None, typer.Option(help="Save the spectrum against the fitted law.")
    ] = None,
) -> None:
    """Fit simulated data, and print the estimates beside the truth."""
    with working("Fitting"):
        fit = fit_spikes(spiked_data(seed, ROWS, COLUMNS, SPIKES))
        low, high = fit.confidence_interval()
        if plot:
            with figure_file(plot) as ax:
                fit.plot(ax)
    print(f"Simulated {ROWS} samples of {COLUMNS} variables: {len(SPIKES)} spikes over unit noise.")
    print(f"Found {fit.rank} components, and a noise variance of {fit.noise_variance:.3f}.\n")
    shown = max(fit.rank, len(SPIKES)) + 1
    truth, rows = np.r_[SPIKES, np.ones(shown)], []
    for j in range(shown):
        found = ["noise", "", ""]
        if j < fit.rank:
            found = [
                f"{fit.spikes[j]:.2f}",
                f"{low[j]:.2f} to {high[j]:.2f}",
                f"{fit.overlaps[j]:.2f}",
            ]
        rows.append([j + 1, f"{truth[j]:.2f}", f"{fit.spectrum.eigenvalues[j]:.2f}", *found])
    headings = "component", "truth", "sample eigenvalue", "estimate", "95% interval", "overlap"
    print_table(headings, rows)
    print("\nNoise alone gives eigenvalues up to nearly 3. The estimates are free of that bias.")
    print("For your own data: rmtjax fit FILE")
