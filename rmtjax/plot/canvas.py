"""What the plots share: colours, axes to draw on, and a scale that fits a bulk and its spikes."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import IO

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# From Okabe and Ito's palette, which stays distinct with every kind of colour blindness.
NOISE, LAW, SIGNAL, GUIDE = "#9ccbeb", "#0072b2", "#d55e00", "#444444"
SIZE = 7.5, 4.5
# An axis that runs to more than this many times the bulk's edge turns logarithmic there.
LINEAR_REACH = 3

_drawing = threading.Lock()  # Matplotlib is not safe in threads


def figure_size(rows: int) -> tuple[float, float]:
    """Tall enough for so many rows of text."""
    return SIZE[0], max(SIZE[1], 1 + 0.17 * rows)


def axes(ax: Axes | None, rows: int = 0) -> Axes:
    """`ax`, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=figure_size(rows), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


@contextlib.contextmanager
def picture(file: IO[bytes], kind: str, rows: int = 0) -> Iterator[Axes]:
    """Axes that need no screen, written to `file` on leaving."""
    with _drawing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the font lacks a name's script
        figure = Figure(figure_size(rows), layout="constrained")
        yield figure.subplots()
        figure.savefig(file, format=kind, dpi=120)


def fit_the_spikes(ax: Axes, left: float, edge: float, right: float) -> str:
    """Set the x axis to that range, leaving the bulk a good part of it. Returns a label's end."""
    if right - left <= LINEAR_REACH * (edge - left) or edge <= 0:
        ax.set_xlim(left, right + (right - left) * 0.03)
        return ""
    rate = 1.2 / np.log(right / edge)

    def forward(x: np.ndarray | float) -> np.ndarray:
        linear = (np.minimum(x, edge) - left) / (edge - left)
        return linear + rate * np.log(np.maximum(x, edge) / edge)

    def inverse(y: np.ndarray) -> np.ndarray:
        linear = left + np.minimum(y, 1) * (edge - left)
        return linear * np.exp((np.clip(y, 1, 10) - 1) / rate)

    ax.axvline(edge, color=GUIDE, linestyle=":", linewidth=0.8)
    ax.set_xscale("function", functions=(forward, inverse))
    ax.set_xlim(left, float(inverse(np.array(2.27))))
    near = np.asarray(ticker.MaxNLocator(4, steps=[1, 2, 5]).tick_values(left, edge))
    decades = 10.0 ** np.arange(np.floor(np.log10(edge)), np.log10(right) + 1)
    far = np.outer(decades, [1, 2, 5] if right < 100 * edge else [1]).ravel()
    ticks: list[float] = []
    for tick in [*near[(near >= left) & (near <= edge)], *far[far > edge]]:
        if tick <= ax.get_xlim()[1] and (not ticks or forward(tick) - forward(ticks[-1]) > 0.12):
            ticks.append(tick)
    ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    return " (logarithmic past the dotted line)"
