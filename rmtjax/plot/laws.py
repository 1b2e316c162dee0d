"""Draws against their laws, and the power of the test."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rmtjax._core.arrays import ArrayLike, as_floats
from rmtjax.laws.largest_wishart_root import LargestWishartRoot
from rmtjax.laws.tracy_widom import TracyWidom
from rmtjax.planning.spike import power
from rmtjax.plot.canvas import GUIDE, LAW, NOISE, SIGNAL, axes, fit_the_spikes

POINTS = 400
MOST_BINS = 80
NAMES = {"MarchenkoPastur": "Marchenko-Pastur", "TracyWidom": "Tracy-Widom"}


def finite(values: ArrayLike, name: str) -> np.ndarray:
    """As a flat NumPy array."""
    array = np.asarray(as_floats(**{name: values})[0]).ravel()
    if not array.size or np.iscomplexobj(array) or not np.isfinite(array).all():
        raise ValueError(f"{name} must be one or more real, finite numbers.")
    return array.astype(float)


def histogram(
    values: ArrayLike,
    law: Any = None,
    ax: Axes | None = None,
    *,
    name: str = "eigenvalue",
    label: str | None = None,
) -> Axes:
    """A histogram of `values` under the density of `law`, one of rmtjax's or SciPy's.

    `name` says what the values are, and `label` what the law is.
    An atom of the law at an end of its support is left out, as zeros are from a spectrum.
    Values far above a bounded law are marked singly, on an axis that is logarithmic there.
    """
    values, ax = finite(values, "values"), axes(ax)
    low, high = (-np.inf, np.inf) if law is None else map(float, law.support())
    far = values > high + (high - low) / 2
    far &= not far.all()
    left, right = draw_density(ax, values[~far], law, label)
    if far.any():
        marks = np.quantile(values[far], np.linspace(0, 1, min(far.sum(), POINTS)))
        place = ax.get_xaxis_transform()
        ax.plot(marks, 0 * marks + 0.03, "|", color=SIGNAL, transform=place, label="outliers")
        name += fit_the_spikes(ax, left, right, marks[-1])
    ax.set(xlabel=name, ylabel="density")
    ax.legend(frameon=False)
    return ax


def draw_density(
    ax: Axes, values: np.ndarray, law: Any, label: str | None, name: str = "sample"
) -> tuple[float, float]:
    """The bars and the curve. Returns the range that they take."""
    count = int(np.clip(len(values) ** 0.5 + 1, 3, MOST_BINS))
    heights, edges = np.histogram(values, count, density=True)
    ax.stairs(heights, edges, fill=True, color=NOISE, label=name)
    left, right, top = edges[0], edges[-1], heights.max()
    if law is not None:
        low, high = map(float, law.support())
        bounded = np.isfinite(high - low)
        mass = np.ptp(np.asarray(law.cdf(np.nextafter([low, high], [high, low])))) if bounded else 1
        if not bounded:
            low, high = max(low, left - np.ptp(edges) / 8), right + np.ptp(edges) / 8
        elif high - low > 4 * (right - left):
            low, high = max(low, 2 * left - right), min(high, 2 * right - left)
        x = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, POINTS))[1:-1] ** 2
        density, kind = np.asarray(law.pdf(x)) / mass, type(law).__name__
        ax.plot(x, density, color=LAW, label=label or NAMES.get(kind, kind))
        left, right = min(left, low), max(right, high)
        top = max(top, min(density.max(), 1.5 * top))  # a density may have a pole
    ax.set_ylim(0, 1.1 * top)
    return float(left), float(right)


def tracy_widom_quantiles(
    largest: ArrayLike, dof: int, p: int, beta: int = 1, ax: Axes | None = None
) -> Axes:
    """Draws of a covariance matrix's largest eigenvalue, standardised, against Tracy-Widom.

    On white noise of variance 1 they follow the diagonal (Johnstone 2007).
    """
    largest, ax = np.sort(finite(largest, "largest")), axes(ax)
    center, scale = LargestWishartRoot(dof, p, beta, "tracy-widom").center_and_scale()
    # Of many draws, all those in the tails and a few between.
    count = len(largest)
    tail = np.geomspace(1, (count + 1) / 2, POINTS // 2).astype(int)
    ranks = np.union1d(tail - 1, count - tail)
    expected = TracyWidom(beta).ppf((ranks + 0.5) / count)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=LAW, label="Tracy-Widom")
    observed = (dof * largest[ranks] - center) / scale
    ax.plot(expected, observed, ".", color=SIGNAL, label=f"{count:,} draws")
    ax.set(xlabel="Tracy-Widom quantile", ylabel="standardised largest eigenvalue")
    ax.legend(frameon=False)
    return ax


def power_curve(dof: int, p: int, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
    """The chance of detecting one spike over unit noise, against its size.

    Call it again with the same `ax` to compare designs.
    """
    threshold = 1 + (p / dof) ** 0.5
    wide = 1 + (threshold - 1) * np.geomspace(1, 1000, 64)
    sure = wide[min(np.searchsorted(power(wide, dof, p, alpha), 0.99) + 1, len(wide) - 1)]
    spikes, ax = np.linspace(1, sure, 64), axes(ax)
    drawn = sum(line.get_gid() == "power" for line in ax.lines)
    color, dashes = (LAW, SIGNAL, GUIDE)[drawn % 3], ("-", "--", "-.", ":")[drawn % 4]
    label = f"dof = {dof:,}, p = {p:,}, alpha = {alpha:g}"
    ax.plot(spikes, power(spikes, dof, p, alpha), dashes, color=color, label=label, gid="power")
    name = None if drawn else "phase transition"
    ax.plot(threshold, power(threshold, dof, p, alpha), "o", color=color, mfc="white", label=name)
    ax.set(xlabel="spike, over the noise variance", ylabel="power", ylim=(0, 1.02))
    ax.legend(frameon=False, loc="lower right")
    return ax
