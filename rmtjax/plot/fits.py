"""Pictures of one `SpikeFit`."""

from typing import Any, TypeAlias

import jax
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from scipy.special import erf

from rmtjax._core.arrays import is_traced
from rmtjax.inference.rank import tail_sums
from rmtjax.inference.result import SpikeFit
from rmtjax.inference.summary import MOST_INTERVALS
from rmtjax.laws.marchenko_pastur import MarchenkoPastur
from rmtjax.laws.root_over_trace import RootOverTrace
from rmtjax.plot.canvas import GUIDE, LAW, NOISE, SIGNAL, axes, fit_the_spikes
from rmtjax.plot.laws import draw_density

Intervals: TypeAlias = tuple[np.ndarray, np.ndarray] | None

MOST_NUMBERED = 12
NOISE_BARS = 10
FEWEST_FOR_A_HISTOGRAM = 30
OPAQUE: dict[str, Any] = {"edgecolor": "none", "framealpha": 1}
PLAIN_NUMBERS = "{x:,g}"


def spectrum_fit(fit: SpikeFit, ax: Axes | None = None, *, intervals: Intervals = None) -> Axes:
    """The noise's eigenvalues against Marchenko-Pastur, and the spikes with their 95% intervals.

    The spikes stand one above the other, each beside its sample eigenvalue. Where they lie far
    from the bulk, the axis is logarithmic past its edge. `intervals` spares finding
    `fit.confidence_interval()` again, which is slow at a high rank.
    """
    fit, values, rank = single(fit)
    law, ax = _noise_law(fit, rank), axes(ax)
    left, edge = draw_density(ax, values[rank:], law, None, "noise eigenvalues")
    low = high = fit.spikes[:rank]
    if intervals or rank <= MOST_INTERVALS:
        low, high = (end[:rank] for end in intervals or fit.confidence_interval())
    if rank:
        place: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "markersize": 6 if rank < 20 else 3,
        }
        heights = 0.06 + min(0.08, 0.62 / rank) * np.arange(rank)[::-1]
        ax.hlines(heights, low, high, SIGNAL, transform=place["transform"])
        label = "spike" + ", 95% interval" * bool((low < high).any())
        ax.plot(fit.spikes[:rank], heights, "o", color=SIGNAL, label=label, **place)
        ax.plot(values[:rank], heights, "x", color=GUIDE, label="its sample eigenvalue", **place)
        for j in range(rank if rank <= MOST_NUMBERED else 0):
            at = max(high[j], values[j]), heights[j]
            ax.annotate(
                str(j + 1),
                at,
                (6, 0),
                place["transform"],
                "offset points",
                va="center",
                color=GUIDE,
            )
    left = low.min(initial=left)
    left = max(0, left - (edge - left) / 20)
    scale = fit_the_spikes(ax, left, edge, max(high.max(initial=edge), values[0]))
    ax.set_xlabel(_eigenvalue(fit) + scale)
    ax.set_ylabel("density")
    ax.set_title(_title(fit), loc="left")
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])
    ax.legend(loc="upper center", ncols=2, **OPAQUE)
    return ax


def scree(fit: SpikeFit, ax: Axes | None = None, *, intervals: Intervals = None) -> Axes:
    """The leading sample eigenvalues against the noise's edge, and the spikes' 95% intervals."""
    fit, values, rank = single(fit)
    values, ax = values[: max(FEWEST_FOR_A_HISTOGRAM, 2 * rank)], axes(ax)
    number, edge = np.arange(len(values)) + 1, float(_noise_law(fit, rank).support()[1])
    ax.plot(number, values, color=NOISE, zorder=1)
    size = 6 if rank < 20 else 3
    ax.plot(number[rank:], values[rank:], "o", color=LAW, markersize=size, label="the rest")
    if rank:
        ax.plot(number[:rank], values[:rank], "o", color=SIGNAL, markersize=size, label="component")
    if 0 < rank <= MOST_INTERVALS:
        low, high = (end[:rank] for end in intervals or fit.confidence_interval())
        ax.vlines(number[:rank] + 0.25, low, high, GUIDE, linewidth=1)
        spikes = number[:rank] + 0.25, fit.spikes[:rank]
        ax.plot(*spikes, "_", color=GUIDE, label="its spike, 95% interval")
    ax.axhline(edge, color=GUIDE, linestyle="--", linewidth=1, label="edge of the noise")
    if values[0] > 10 * edge > 0:
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(min(values[-1], edge) / 1.5, edge / 100))
        ax.yaxis.set_major_formatter(PLAIN_NUMBERS)
    else:
        ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(15, integer=True, steps=[1, 2, 5]))
    ax.set(xlabel="component", ylabel=_eigenvalue(fit), xlim=(0.3, len(values) + 0.7))
    ax.set_title(_title(fit), loc="left")
    ax.legend(loc="upper right", **OPAQUE)
    return ax


def overview(fit: SpikeFit, ax: Axes | None = None) -> Axes:
    """`spectrum_fit`, or `scree` where the noise has too few eigenvalues for a histogram."""
    return (spectrum_fit if suits_a_histogram(fit) else scree)(fit, ax)


def suits_a_histogram(fit: SpikeFit) -> bool:
    _, values, rank = single(fit)
    return len(values) - rank >= FEWEST_FOR_A_HISTOGRAM


def variance_explained(fit: SpikeFit, ax: Axes | None = None) -> Axes:
    """Each leading sample eigenvalue's share of their sum, and the share needed for significance.

    The line is the critical value for white noise of unknown variance, once the real components
    before are taken out. A fit that has whitened its noise may have asked for more.
    """
    fit, values, rank = single(fit)
    dof, p, ax = fit.spectrum.dof, fit.spectrum.p, axes(ax)
    shares = 100 * values / values.sum()
    index = np.arange(min(len(values), rank + max(NOISE_BARS, rank // 2)))
    ax.bar(index[:rank] + 1, shares[:rank], color=SIGNAL, label="real" if rank else None)
    ax.bar(index[rank:] + 1, shares[index[rank:]], color=NOISE, label="noise")
    taken = np.minimum(index, rank)
    law = RootOverTrace(np.maximum(dof - taken, 2), np.maximum(p - taken, 2), fit.spectrum.beta)
    needed = law.isf(fit.alpha) * tail_sums(shares)[taken]
    label = f"significant at alpha = {fit.alpha:g}"
    ax.stairs(needed, np.arange(len(index) + 1) + 0.5, baseline=None, color=GUIDE, label=label)
    if shares[0] > 20 * needed[-1]:
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(min(shares[index[-1]] / 2, needed[-1] / 5), needed[-1] / 1000))
        ax.yaxis.set_major_formatter(PLAIN_NUMBERS)
    else:
        ax.set_ylim(0, max(1.05 * shares[0], 1.3 * needed[-1]))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(15, integer=True, steps=[1, 2, 5]))
    label = f"share of {'whitened ' * bool(fit.noise.whitened)}variance, %"
    ax.set(xlabel="component", ylabel=label, xlim=(0.3, len(index) + 0.7))
    ax.legend(frameon=False, loc="upper right")
    return ax


def likelihood_profile(fit: SpikeFit, component: int = 0, ax: Axes | None = None) -> Axes:
    """The log-likelihood of one spike, counted from 0, with the other parameters at their best."""
    fit, values, rank = single(fit)
    if not 0 <= component < rank:
        raise ValueError(f"The fit has rank {rank}, so it has no component {component}.")
    # The profile stands z^2 / 2 below its peak at the ends of the interval for z.
    z, ax = np.linspace(0.2, 3.2, 16), axes(ax)
    ends = [np.array(fit.confidence_interval(erf(root / 2**0.5)))[:, component] for root in z]
    (low, high), spike = np.transpose(ends), fit.spikes[component]
    reached = low > fit.noise_variance * (1 + 1e-6)  # no spike lies below it
    x = np.r_[low[reached][::-1], spike, high]
    ax.plot(x, -(np.r_[z[reached][::-1], 0, z] ** 2) / 2, color=LAW, label="profile")
    interval = np.array(fit.confidence_interval())[:, component]
    ax.plot(interval, [-(1.959964**2) / 2] * 2, "|-", color=SIGNAL, label="95% interval")
    ax.plot(spike, 0, "o", color=SIGNAL, label="estimate")
    ax.axvline(values[component], color=GUIDE, linestyle=":", label="sample eigenvalue")
    ax.set(xlabel=f"spike {component + 1}", ylabel="log-likelihood, less its maximum")
    ax.set_ylim(top=1.3)
    ax.legend(loc="upper center", ncols=2, **OPAQUE)
    return ax


def _noise_law(fit: SpikeFit, rank: int) -> MarchenkoPastur:
    """Each spike takes one dimension from each side of the noise."""
    dof, p = max(fit.spectrum.dof - rank, 1), max(fit.spectrum.p - rank, 1)
    return MarchenkoPastur(p / dof, fit.noise_variance * dof / fit.spectrum.dof)


def _eigenvalue(fit: SpikeFit) -> str:
    return "eigenvalue" + " of the whitened data" * bool(fit.noise.whitened)


def _title(fit: SpikeFit) -> str:
    return f"Rank {fit.rank}, noise variance {fit.noise_variance:.4g}"


def single(fit: SpikeFit) -> tuple[SpikeFit, np.ndarray, int]:
    """The fit on the host, its non-zero eigenvalues and its rank."""
    if is_traced(fit) or np.ndim(fit.rank):
        raise ValueError("A plot needs the fit of one data set, not a stack or a traced fit.")
    if fit.rank < 0:
        raise ValueError("This fit failed, so there is nothing to plot. See its status.")
    fit = jax.tree.map(np.asarray, fit)
    values = fit.spectrum.eigenvalues
    return fit, values[values > 0].astype(float), int(fit.rank)
