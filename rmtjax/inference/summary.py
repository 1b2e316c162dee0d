"""A fit in a table and in plain words, as text or HTML."""

import html
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rmtjax.inference.wording import (
    LEAST_PVALUE,
    Names,
    describe_components,
    describe_noise,
    plural,
    size,
)

if TYPE_CHECKING:
    from rmtjax.inference.result import SpikeFit

HEADINGS = (
    "component",
    "sample eigenvalue",
    "spike",
    "95% interval",
    "share of variance",
    "overlap",
    "p-value",
    "note",
)
STACK_HEADINGS = ("member", "rank", "top spike", "noise variance", "noise", "status")
MEMBERS_SHOWN, MOST_INTERVALS = 20, 64


class Summary(str):
    """The text, with its parts as plain strings: `title`, `headings`, `rows` and `sentences`."""

    title: str  # type: ignore[assignment]
    headings: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    sentences: list[str]

    def __new__(
        cls,
        title: str,
        headings: tuple[str, ...],
        rows: Sequence[tuple[str, ...]],
        sentences: list[str],
    ) -> Self:
        widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
        table = [
            "  ".join([*map(str.rjust, cells[:-1], widths), cells[-1]]).rstrip()
            for cells in (headings, *rows)
        ]
        words = [textwrap.fill(sentence, 100, break_on_hyphens=False) for sentence in sentences]
        parts = [title, "\n".join(table) if rows else "", "\n".join(words)]
        self = super().__new__(cls, "\n\n".join(part for part in parts if part))
        self.title, self.headings, self.rows, self.sentences = title, headings, rows, sentences
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:  # type: ignore[override]
        return self.title, self.headings, self.rows, self.sentences

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', cells)}</tr>" for cells in self.rows)
        head = f"<thead><tr>{tagged('th', self.headings)}</tr></thead>"
        table = f"<table>{head}<tbody>{body}</tbody></table>" if self.rows else ""
        # Those classes keep a notebook from reading dollar signs in names as mathematics.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}{tagged('p', [self.title])}{table}{tagged('p', self.sentences)}</div>"


def summarise(
    fit: "SpikeFit", columns: Sequence[Any] | None, rows: Sequence[Any] | None
) -> Summary:
    if np.ndim(fit.rank):
        return _of_stack(fit)
    if fit.rank < 0:
        return Summary(f"The fit failed: {_status(fit, ())}.", HEADINGS, [], [])
    rank, spectrum = int(fit.rank), fit.spectrum
    names = Names(fit, columns, rows)
    notes, sentences = describe_components(fit, names)
    headings, shares = list(HEADINGS), fit.variance_share
    if shares is None:
        shares = fit.spikes / (fit.spikes[:rank].sum() + (spectrum.p - rank) * fit.noise_variance)
    if fit.noise.whitened:
        headings[1:3] = "whitened eigenvalue", "whitened spike"
        if fit.variance_share is None:
            headings[4] = "share of whitened variance"
    intervals = [""] * rank
    if rank <= MOST_INTERVALS:
        intervals = [f"{a:.4g} to {b:.4g}" for a, b in zip(*fit.confidence_interval(), strict=True)]
    else:
        sentences.append("So many intervals take long to find: confidence_interval() gives them.")
    cells = [
        (
            str(j + 1),
            f"{spectrum.eigenvalues[j]:.4g}",
            f"{fit.spikes[j]:.4g}",
            intervals[j],
            f"{100 * shares[j]:.3g}%",
            f"{fit.overlaps[j]:.2f}",
            f"{fit.pvalues[j]:.2g}" if fit.pvalues[j] > LEAST_PVALUE else f"< {LEAST_PVALUE}",
            notes[j],
        )
        for j in range(rank)
    ]
    real = int((fit.pvalues[:rank] < fit.alpha).sum())
    found = plural(rank, "component") + (f", {real} significant" if real < rank else "")
    title = (
        f"Rank {rank}: {found if rank else 'no component stands out from the noise'} at alpha = "
        f"{fit.alpha:g}. Noise variance {fit.noise_variance:.4g}, with p = {size(spectrum.p)} and "
        f"dof = {size(spectrum.dof)}."
    )
    return Summary(title, tuple(headings), cells, describe_noise(fit, names) + sentences)


def _status(fit: "SpikeFit", index: tuple[int, ...]) -> str:
    return ("ok", "capped", "not converged", "bad input", "random walk")[fit.status[index]]


def _of_stack(fit: "SpikeFit") -> Summary:
    members, cells = fit.rank.size, []
    for place in range(min(members, MEMBERS_SHOWN)):
        index = tuple(map(int, np.unravel_index(place, fit.rank.shape)))
        rank = fit.rank[index]
        cells.append(
            (
                ", ".join(map(str, index)),
                str(rank),
                f"{fit.spikes[index][0]:.4g}" if rank > 0 else "",
                f"{fit.noise_variance[index]:.4g}",
                "whitened" if fit.noise.whitened[index] else "white",
                _status(fit, index),
            )
        )
    ranks, counts = np.unique(fit.rank, return_counts=True)
    tally = ", ".join(
        f"{count} failed" if rank < 0 else f"{count} of rank {rank}"
        for rank, count in zip(ranks, counts, strict=True)
    )
    sentences = [f"In all: {tally or 'none'}."]
    if whitened := int(fit.noise.whitened.sum()):
        sentences.append(f"The noise was not white in {whitened} of them, and was whitened.")
    if members > MEMBERS_SHOWN:
        sentences.append(f"The table shows the first {MEMBERS_SHOWN}.")
    title = f"{plural(members, 'data set')}, tested at alpha = {fit.alpha:g}."
    return Summary(title, STACK_HEADINGS, cells, sentences)
