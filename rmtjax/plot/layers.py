"""A network's layers, across depth."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from rmtjax.networks.result import LayerFits
from rmtjax.plot.canvas import GUIDE, axes

LABELS = {
    "spikes": "spikes",
    "share": "the spikes' share of the squared weights",
    "effective_rank": "effective rank",
    "edge": "singular value at the bulk's edge",
    "tail_exponent": "tail exponent",
}
# Okabe and Ito's.
COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"


def across_depth(fits: LayerFits, ax: Axes | None = None, field: str = "spikes") -> Axes:
    """One field of each `LayerFit`, in the model's order.

    A line joins the layers whose names differ only in their numbers. Those with no bulk are hollow.
    """
    if field not in LABELS:
        raise ValueError(f"field must be one of {', '.join(LABELS)}, not {field!r}.")
    ax, places = axes(ax), defaultdict(list)
    for place, fit in enumerate(fits):
        places[re.sub(r"(?<=[._/])[0-9]+\b", "*", fit.name)].append(place)
    heights = np.array([getattr(fit, field) if fit.spikes >= 0 else np.nan for fit in fits])
    repeated = sorted((n for n in places if len(places[n]) > 1), key=lambda n: -len(places[n]))
    ax.plot(heights, "o", color="#aaaaaa")
    lines = []
    for name, color in zip(repeated, COLORS, strict=False):
        lines += ax.plot(places[name], heights[places[name]], "o-", color=color, label=name)
    if hollow := [place for place, fit in enumerate(fits) if not np.isnan(fit.tail_exponent)]:
        ax.plot(hollow, heights[hollow], "o", color="white", markersize=3.5)
        lines += ax.plot([], [], "o", color=GUIDE, markerfacecolor="white", label="no bulk")
    if lines:
        labels = [str(line.get_label()).replace("$", r"\$") for line in lines]
        style: dict[str, Any] = {"ncols": 2, "frameon": False, "fontsize": "small"}
        ax.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.15), **style)
    ax.set(xlabel="weight matrix, in the model's order", ylabel=LABELS[field])
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    return ax
