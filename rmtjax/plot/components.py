"""What a fit's components are made of, and where its samples lie along them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rmtjax._core.labels import matched
from rmtjax.inference.loadings import prefix, rotated
from rmtjax.inference.result import SpikeFit
from rmtjax.plot.canvas import GUIDE, LAW, axes
from rmtjax.plot.fits import single

MOST_VARIABLES, MOST_COMPONENTS, MOST_GROUPS, LONGEST_NAME = 40, 16, 12, 28
SALIENT = 0.3  # the size from which a loading is usually read
# Okabe and Ito's colours, and shapes that tell groups apart without them.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
MARKERS = "os^Dv"


def loadings(fit: SpikeFit, rotation: str | None = None, ax: Axes | None = None) -> Axes:
    """A heat map of the standardised loadings, with variables grouped by their main component.

    It shows up to 16 components, and of more than 40 variables each component's leading ones.
    """
    fit = _with_components(fit)
    names = fit.labels.columns if fit.labels else None
    names = range(fit.components.shape[-1]) if names is None else names
    return draw_loadings(rotated(fit, rotation).loadings, names, rotation, ax)


def draw_loadings(
    values: np.ndarray, names: Sequence[Any], rotation: str | None, ax: Axes | None
) -> Axes:
    values = values[:, :MOST_COMPONENTS]
    values = abs(values) if np.iscomplexobj(values) else values
    shown = leading_variables(values, MOST_VARIABLES)
    ax, count = axes(ax, rows=len(shown)), values.shape[1]
    image = ax.imshow(values[shown], cmap="PuOr_r", vmin=-1, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values[shown]):
        if abs(value) >= SALIENT:
            style: dict[str, Any] = {"color": "white" if abs(value) > 0.6 else "black", "size": 8}
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", in_layout=False, **style)
    ax.set_xticks(range(count), range(1, count + 1))  # type: ignore[arg-type]
    ax.set_yticks(range(len(shown)), [_short(names[i]) for i in shown], parse_math=False, size=8)
    ax.figure.colorbar(image, ax.inset_axes((1.02, 0, 0.025, 1)), label="standardised loading")
    ax.set_xlabel("component" + f", after {rotation}" * bool(rotation))
    ax.set_ylabel("variable" if len(shown) == len(values) else "leading variables")
    return ax


def leading_variables(loadings: np.ndarray, count: int) -> np.ndarray:
    """So many rows, the largest of each component in turn, grouped by their main component."""
    size = abs(loadings)
    standing = np.argsort(np.argsort(-size, 0), 0).min(1)
    rows = np.argsort(standing, kind="stable")[:count]
    return rows[np.lexsort((-size[rows].max(1), size[rows].argmax(1)))]


def scores(
    fit: SpikeFit,
    groups: Sequence[Any] | None = None,
    components: tuple[int, int] = (0, 1),
    rotation: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The samples on two components, counted from 0, or on the only one against their order.

    `groups` has a label for each sample; a Series is matched by its index. Past 12 groups, the
    smallest are drawn as one.
    """
    fit = _with_components(fit)
    if fit.scores_by_component is None:
        raise ValueError("A fit to a covariance has no scores to plot.")
    values = rotated(fit, rotation, standardized=False).scores
    groups = matched(groups, fit.labels.rows if fit.labels else None, "groups", "row")
    return draw_scores(values, groups, components, rotation, ax)


def draw_scores(
    values: np.ndarray,
    groups: Any,
    components: tuple[int, int],
    rotation: str | None,
    ax: Axes | None,
) -> Axes:
    values, (n, rank) = values.real, values.shape
    titles = [f"{prefix(rotation)}{j + 1}" for j in range(rank)]
    if rank == 1 and components == (0, 1):
        values, titles = np.c_[np.arange(n) + 1, values], ["sample", *titles]
    elif not all(0 <= j < rank for j in components):
        raise ValueError(
            f"The fit has rank {rank}, so it lacks one of the components {components}."
        )
    (x, y), ax = values.T[list(components)], axes(ax)
    style: dict[str, Any] = {"s": np.clip(20_000 / n, 3, 28), "alpha": 0.75, "linewidths": 0}
    style["rasterized"] = n > 5000
    if groups is None:
        ax.scatter(x, y, color=LAW, **style)
    else:
        names, codes = _grouped(groups, n)
        marks = [
            ax.scatter(
                x[codes == k], y[codes == k], color=COLOURS[k % 7], marker=MARKERS[k % 5], **style
            )
            for k in range(len(names))
        ]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        legend = ax.legend(marks, [" "] * len(names), markerscale=6 / style["s"] ** 0.5, **place)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=_short(name), parse_math=False)
    ax.axhline(0, color=GUIDE, linewidth=0.5, zorder=0)
    ax.set(xlabel=titles[components[0]], ylabel=titles[components[1]])
    return ax


def _with_components(fit: SpikeFit) -> SpikeFit:
    fit, _, rank = single(fit)
    if fit.components is None or not rank:
        raise ValueError("This plot needs a fit of a table, with at least one component.")
    return fit


def _grouped(groups: Any, n: int) -> tuple[list[str], np.ndarray]:
    """The groups' names in order, and each sample's number among them."""
    texts = np.array([str(label) or "(blank)" for label in np.asarray(groups, object).ravel()])
    if len(texts) != n:
        raise ValueError(f"groups has {len(texts)} labels, and the fit has {n} samples.")
    names, codes, counts = np.unique(texts, return_inverse=True, return_counts=True)
    if len(names) <= MOST_GROUPS:
        return names.tolist(), codes
    largest = np.sort(np.argsort(-counts, kind="stable")[: MOST_GROUPS - 1])
    renumbered = np.full(len(names), len(largest))
    renumbered[largest] = np.arange(len(largest))
    return [*names[largest].tolist(), "(others)"], renumbered[codes]


def _short(name: object) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 3] + "..."
