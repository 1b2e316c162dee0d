"""The limit law that the histogram of a simulation is drawn against."""

import math
from typing import TYPE_CHECKING

import numpy as np

import rmtjax as rj
from rmtjax.io.simulation import Simulation
from rmtjax.plot import histogram

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_histogram(values: np.ndarray, run: Simulation, ax: "Axes") -> None:
    """All the eigenvalues against the bulk's law, or the largest against its own."""
    if run.width == run.size > 1:
        histogram(values, _bulk(run), ax=ax)
        return
    largest, p, dof, beta = values[:, 0], run.p, run.dof or math.nan, run.beta
    spike, second = sorted([1, 1, *run.spikes])[:-3:-1]
    whole = beta in (1, 2) and dof % 1 == 0 and (run.dof2 or 0) % 1 == 0
    law: object = None
    name, label = "largest eigenvalue", "Tracy-Widom"
    if spike > 1 + math.sqrt(p / dof):
        if second < spike:  # beta scales the variance as it would both sizes
            law, label = rj.SampleSpike(spike, beta * dof, beta * p), "Gaussian"
    elif run.model == "hermite" and beta in (1, 2, 4):
        scale = p ** (-2 / 3) / (2 ** (1 / 6) if beta == 4 else 1)
        law, largest = rj.TracyWidom(int(beta)), (largest - 2) / scale
        name = f"(largest eigenvalue - 2) / {scale:.3g}"
    elif run.model == "wishart" and whole:
        law = rj.LargestWishartRoot(int(dof), p, int(beta), method="tracy-widom")
        largest, name = dof * largest, "largest eigenvalue times dof"
    elif run.dof2 and run.dof2 > p and whole:
        law = rj.LargestJacobiRoot(p, int(dof), int(run.dof2), int(beta), method="tracy-widom")
    histogram(largest, law, ax=ax, name=name, label=label)


def _bulk(run: Simulation) -> object:
    if run.dof is None:
        return rj.Semicircle()
    if run.dof2 is None:
        return rj.MarchenkoPastur(run.p / run.dof)
    return rj.Wachter(run.p / run.dof, run.p / run.dof2)
