"""What a fit found and did, in plain words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rmtjax._core.either import reciprocal_or_zero
from rmtjax.inference.fields import FitFields
from rmtjax.inference.loadings import unrotated
from rmtjax.inference.noise.autoregression import order
from rmtjax.inference.noise.report import Use

NAMES_SHOWN, FEW_ROWS, COMPONENTS_DESCRIBED, LEADING = 25, 10, 10, 4
UNLIKE_SHARES = 0.1
# A spike whose p-value is within this factor of alpha owes much of its size to luck.
BARELY = 100
LEAST_PVALUE = 1e-30
REASONS = {
    Use.EMPTY: "empty",
    Use.CONSTANT: "constant",
    Use.COPY: "copies of others",
    Use.LINKED: "near copies of their neighbours",
}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def size(count: float) -> str:
    """A number of rows or columns, which may be an estimate."""
    return f"{count:.0f}" if count >= 100 else f"{count:.3g}"


class Names:
    """The user's labels for rows and columns, or their numbers from zero."""

    def __init__(self, fit: FitFields, columns: Sequence[Any] | None, rows: Sequence[Any] | None):
        self.labels = {"column": columns, "row": rows}
        for (side, labels), use in zip(
            self.labels.items(), (fit.noise.column_use, fit.noise.row_use), strict=True
        ):
            if labels is not None and use is not None and len(labels) != len(use):
                raise ValueError(f"There are {plural(len(use), side)}, but {len(labels)} names.")

    def of(self, side: str, places: Sequence[int] | np.ndarray) -> str:
        labels = self.labels[side]
        shown = [str(i if labels is None else labels[i]) for i in places[:NAMES_SHOWN]]
        # Control characters would reach the terminal.
        shown = [name if name.isprintable() else repr(name) for name in shown]
        more = len(places) - len(shown)
        return ", ".join(shown) + (f" and {more:,} more" if more else "")


def finding(fit: FitFields) -> str:
    """The result in one sentence."""
    rank, shares = int(fit.rank), variance_shares(fit)
    if not rank:
        return "No component " + ("was kept." if fit.rank_given else "stands out from the noise.")
    count, one = plural(rank, "component"), rank == 1
    kind = "whitened variance" if fit.variance_share is None and fit.noise.whitened else "variance"
    explain = f"explain{'s' * one} {percent(shares[:rank].sum())} of the {kind}"
    if (others := standardized_shares(fit)) is not None:
        explain += f" ({percent(others[:rank].sum())} with standardised columns)"
    real = int((fit.pvalues[:rank] < fit.alpha).sum())
    if fit.rank_given or real < rank:
        stand = f"stand{'s' * (real < 2)} out from the noise"
        who = "none" if not real else "it" if one else "all" if real == rank else real
        return (
            f"The {count} that {'was' if one else 'were'} asked for {explain}, and {who} {stand}."
        )
    least = "At least " * int(fit.status == 1)
    return f"{least}{count} stand{'s' * one} out from the noise, and {explain}."


def percent(share: float) -> str:
    return f"{100 * share:.{2 if share < 0.99 else 4}g}%"


def variance_shares(fit: FitFields) -> np.ndarray:
    """The table's, or where only its spectrum is known, the spikes'."""
    if fit.variance_share is not None:
        return fit.variance_share
    noise = (fit.spectrum.p - fit.rank) * fit.noise_variance
    return fit.spikes / (fit.spikes[: fit.rank].sum() + noise)


def standardized_shares(fit: FitFields) -> np.ndarray | None:
    """Only where they tell another story, as they do for columns in unlike units."""
    shares = fit.standardized_variance_share
    differ = shares is not None and abs(shares - fit.variance_share).sum() > UNLIKE_SHARES
    return shares if differ else None


def leading_variables(fit: FitFields, names: Names) -> list[str]:
    """A line for each of the first components, with its largest standardised loadings."""
    if fit.column_variance is None:
        return []
    loadings = unrotated(fit, standardized=True).T[: min(fit.rank, COMPONENTS_DESCRIBED)]
    lines = []
    for j, values in enumerate(abs(loadings) if np.iscomplexobj(loadings) else loadings):
        large = np.argsort(-abs(values))[: np.sum(abs(values) >= abs(values).max() / 2)]
        shown = (f"{names.of('column', [i])} ({values[i]:.2f})" for i in large[:LEADING])
        more = f" and {len(large) - LEADING:,} more" * (len(large) > LEADING)
        is_numbered = names.of("column", large[:1]).isdigit()
        what = f"column{'s' * (len(large) > 1)} " * is_numbered
        lines.append(f"Component {j + 1} loads on {what}{', '.join(shown)}{more}.")
    return lines


def describe_noise(fit: FitFields, names: Names) -> list[str]:
    noise, sentences = fit.noise, []
    if noise.whitened:
        steps = "; ".join(whitening_steps(fit)) or "little changed"
        sentences.append(
            f"The noise was not white, and was whitened: {steps}. Eigenvalues and spikes describe "
            "the whitened data."
        )
    elif noise.against_bulk:
        sentences.append(
            "The bulk of the eigenvalues is not that of white noise with a known dof, so each was "
            "tested against the bulk as observed. The data themselves would give a surer rank."
        )
    elif np.isfinite(noise.known_variance):
        sentences.append("The noise's variance was given, not estimated.")
    else:
        sentences.append("The noise was taken as white: independent, with one variance.")
    if noise.column_use is not None and noise.row_use is None:
        sentences.append(
            "Only the covariance was given, so the rows could not be checked for outliers, unequal "
            "scales, copies or serial correlation. They were taken as independent and alike."
        )
    if noise.missing and noise.column_use is None:
        sentences.append(
            "Only the largest eigenvalues and the trace were given, so the noise could not be "
            f"checked. The other {int(noise.missing):,} were filled in as those of white noise."
        )
    elif noise.missing:
        share = noise.missing / noise.row_use.size / noise.column_use.size
        sentences.append(
            f"{plural(int(noise.missing), 'value')} ({100 * share:.2g}%) missing; "
            "the fit uses the rest."
        )
    for side, uses in ("column", noise.column_use), ("row", noise.row_use):
        for use, reason in REASONS.items():
            if len(places := np.flatnonzero(uses == use)):
                count, listed = plural(len(places), side), names.of(side, places)
                if (side, use) == ("row", Use.LINKED):
                    reason = "near copies"
                    listed += f", of {names.of(side, noise.row_source[places])}"
                sentences.append(f"{count} set aside as {reason}: {listed}.")
    if noise.lost_dimensions:
        sentences.append(
            f"{plural(int(noise.lost_dimensions), 'dimension')} lost to linear dependence among "
            "the columns or rows (as when shares sum to one, or means were subtracted)."
        )
    if noise.effective_length:
        name = "dof" if noise.effective_length == fit.spectrum.dof else "p"
        sentences.append(
            f"The effective {name}, {size(noise.effective_length)}, was estimated from the spread "
            "of the noise's eigenvalues."
        )
    return sentences


def whitening_steps(fit: FitFields) -> list[str]:
    noise, found = fit.noise, []
    for side, scale in ("columns", noise.column_scale), ("rows", noise.row_scale):
        if scale is None:
            continue
        low, high = scale[scale > 0].min(), scale.max()
        if high > 1.01 * low:
            found.append(
                f"{side} were rescaled (the noisiest is {high / low:.3g} times the quietest)"
            )
    across = noise.column_correlation.sum() / max(np.count_nonzero(noise.column_correlation), 1)
    for side, value, partials in (
        ("rows", noise.row_correlation, noise.row_partial_correlations),
        ("columns", across, noise.column_partial_correlations),
    ):
        if partials is not None and partials.any():
            found.append(
                f"an autoregression of order {order(partials)} along the {side} was removed"
            )
        elif abs(value) >= 0.005:
            found.append(f"a correlation of {value:.2f} between neighbouring {side} was removed")
    if noise.clipped:
        found.append(f"{plural(int(noise.clipped), 'outlying value')} pulled in")
    return found


def describe_components(fit: FitFields, names: Names) -> tuple[list[str], list[str]]:
    """A note for each component, and sentences that explain the notes and the table."""
    rank, notes, sentences = int(fit.rank), [], []
    pvalues = fit.pvalues[:rank]
    barely = (fit.alpha / BARELY < pvalues) & (pvalues < fit.alpha)
    for j in range(rank):
        marks = ["barely significant"] * int(barely[j])
        marks += ["not significant"] * int(pvalues[j] >= fit.alpha)
        if fit.components is not None:
            marks += _marks_of_few(fit, j, names)
        notes.append("; ".join(marks))
    if barely.any():
        sentences.append(
            "A barely significant spike is probably overestimated, and its interval too high: "
            "it was picked for being large."
        )
    if fit.noise.no_bulk:
        sentences.append(
            "The spectrum has no bulk: its eigenvalues fall steadily, as in a power law, with no "
            "edge between signal and noise. The rank is a cut along that fall."
        )
    if fit.noise.most_rank is not None and 0 < fit.noise.most_rank <= rank:
        sentences.append("This rank is the most that can be told from noise: there may be more.")
    if fit.status == 1:
        sentences.append("More components are significant than max_rank allows.")
    if fit.status == 2:
        sentences.append("The optimiser did not converge: do not rely on the spikes.")
    if rank and fit.noise_variance < 1e-12 * fit.spikes[0]:
        sentences.append(f"The data have exact rank {rank}: their only noise is rounding error.")
    elif rank:
        is_small = fit.spikes[rank - 1] < 0.1 * fit.spectrum.eigenvalues.sum()
        sentences.append(
            "A small component can be significant, above all with many rows. "
            * int(is_small)
            + "Judge size by the share of variance, and reliability by the overlap: the expected "
            "squared cosine with the true component."
        )
    if ((pvalues[1:] == pvalues[:-1]) & (pvalues[1:] > LEAST_PVALUE)).any():
        sentences.append("Components with equal p-values were tested together.")
    return notes, sentences


def _marks_of_few(fit: FitFields, j: int, names: Names) -> list[str]:
    """Notes for a component that one column makes, or a few rows."""
    marks, raw = [], abs(fit.components[j]) ** 2
    white = raw * reciprocal_or_zero(fit.noise.column_scale) ** 2
    # Noise blurs a component, so compare with the part of it that is real.
    real = min(0.9, max(0.8 * fit.overlaps[j], 0.3) if len(raw) >= 10 else 1)
    column = white.argmax()
    if all(w[column] > max(real * w.sum(), 5 * np.sort(w)[-2]) for w in (white, raw)):
        marks.append(f"column {names.of('column', [column])} alone")
    if fit.scores_by_component is not None:
        squares = abs(fit.scores_by_component[j] * reciprocal_or_zero(fit.noise.row_scale)) ** 2
        rows = np.argsort(-squares)[: min(FEW_ROWS, len(squares) // 20)]
        # Of normal scores, it takes an eighth to hold half of the squares.
        if (enough := squares[rows].cumsum() > squares.sum() / 2).any():
            rows = np.sort(rows[squares[rows] >= squares[rows[enough.argmax()]] / 2])
            marks.append(f"mostly row{'s' * (len(rows) > 1)} {names.of('row', rows)}")
    return marks
