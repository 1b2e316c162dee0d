"""A component over the places that its samples come from."""

from typing import Any

import numpy as np
from matplotlib import ticker, tri
from matplotlib.axes import Axes

from rmtjax._core.arrays import ArrayLike
from rmtjax.plot.canvas import GUIDE, axes
from rmtjax.plot.laws import finite

LEVELS = 12
# Contours cross no gap, such as an ocean, that is this many times the usual one.
LONGEST_SIDE = 4


def score_map(
    scores: ArrayLike, longitude: ArrayLike, latitude: ArrayLike, ax: Axes | None = None
) -> Axes:
    """Contours of one component's scores, such as `fit.scores[:, 0]`, over the samples' places.

    Scores from one place are averaged. Menozzi, Piazza and Cavalli-Sforza (1978) drew such maps.
    """
    named = {"scores": scores, "longitude": longitude, "latitude": latitude}
    scores, x, y = (finite(values, name) for name, values in named.items())
    if not len(scores) == len(x) == len(y):
        raise ValueError(
            f"{len(scores)} scores, {len(x)} longitudes and {len(y)} latitudes do not match. "
            "Pass one component's scores, such as fit.scores[:, 0]."
        )
    places, place = np.unique(np.stack([x, y], 1), axis=0, return_inverse=True)
    if np.linalg.matrix_rank(places - places[0]) < 2:
        raise ValueError("A map needs three or more places that are not on one line.")
    means = np.bincount(place.ravel(), scores) / np.bincount(place.ravel())
    mesh = tri.Triangulation(*places.T)
    corners = places[mesh.triangles]
    longest = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=-1).max(1)
    mesh.set_mask(longest > LONGEST_SIDE * np.median(longest))
    reach, ax = np.abs(means).max() or 1, axes(ax)
    levels = ticker.MaxNLocator(LEVELS, symmetric=True).tick_values(-reach, reach)
    colours: dict[str, Any] = {"cmap": "PuOr_r", "vmin": levels[0], "vmax": levels[-1]}
    contours = ax.tricontourf(mesh, means, levels, **colours)
    ax.scatter(places[:, 0], places[:, 1], 16, means, edgecolors=GUIDE, linewidths=0.6, **colours)
    bar = ax.inset_axes((1.02, 0, 0.025, 1))
    ax.figure.colorbar(contours, bar, label="score", format="%.3g")
    ax.use_sticky_edges = False
    ax.set(xlabel="longitude", ylabel="latitude", aspect="equal")
    return ax
