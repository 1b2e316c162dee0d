"""A fit in a table and in plain words, as text or HTML."""

import html
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from rmtjax.inference.fields import FitFields
from rmtjax.inference.wording import (
    LEAST_PVALUE,
    Names,
    describe_components,
    describe_noise,
    finding,
    leading_variables,
    plural,
    size,
    standardized_shares,
    variance_shares,
)

STACK_HEADINGS = ("member", "rank", "top spike", "noise variance", "noise", "status")
MEMBERS_SHOWN, MOST_INTERVALS = 20, 64


class Summary(str):
    """The text, with its parts as plain strings.

    Attributes:
        title: the finding, in one sentence.
        headings, rows: the table of components.
        leading: a line on each of the first components, with the variables that load on it most.
        sentences: what was assumed and done, and how to read the table.
    """

    title: str  # type: ignore[assignment]
    headings: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    sentences: list[str]
    leading: Sequence[str]

    def __new__(
        cls,
        title: str,
        headings: tuple[str, ...],
        rows: Sequence[tuple[str, ...]],
        sentences: list[str],
        leading: Sequence[str] = (),
    ) -> Self:
        widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
        table = [
            "  ".join([*map(str.rjust, cells[:-1], widths), cells[-1]]).rstrip()
            for cells in (headings, *rows)
            if rows
        ]
        parts = [_wrapped([title]), "\n".join(table), _wrapped(leading), _wrapped(sentences)]
        self = super().__new__(cls, "\n\n".join(part for part in parts if part))
        self.title, self.headings, self.rows, self.sentences = title, headings, rows, sentences
        self.leading = leading
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:  # type: ignore[override]
        return self.title, self.headings, self.rows, self.sentences, self.leading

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
        words = tagged("p", [*self.leading, *self.sentences])
        return f"{opening}{tagged('p', [self.title])}{table}{words}</div>"


def _wrapped(sentences: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(text, 100, break_on_hyphens=False) for text in sentences)


def summarise(
    fit: FitFields,
    intervals: Callable[[], tuple[np.ndarray, np.ndarray]],
    columns: Sequence[Any] | None,
    rows: Sequence[Any] | None,
) -> Summary:
    """Of a fit in NumPy arrays. `intervals` gives the low and high ends of the spikes'."""
    if np.ndim(fit.rank):
        return _of_stack(fit)
    if fit.rank < 0:
        return Summary(f"The fit failed: {_status(fit, ())}.", (), [], [])
    rank, spectrum, names = int(fit.rank), fit.spectrum, Names(fit, columns, rows)
    notes, sentences = describe_components(fit, names)
    ends = [""] * rank
    if rank <= MOST_INTERVALS:
        ends = [f"{low:.4g} to {high:.4g}" for low, high in zip(*intervals(), strict=True)]
    else:
        sentences.append("So many intervals take long to find: confidence_interval() gives them.")
    whitened, standardized = "whitened " * bool(fit.noise.whitened), standardized_shares(fit)
    share = f"share of {whitened * (fit.variance_share is None)}variance"
    table = {
        "component": [str(j + 1) for j in range(rank)],
        f"{whitened or 'sample '}eigenvalue": [f"{x:.4g}" for x in spectrum.eigenvalues[:rank]],
        f"{whitened}spike": [f"{x:.4g}" for x in fit.spikes],
        "95% interval": ends,
        share: [f"{100 * x:.3g}%" for x in variance_shares(fit)],
        "standardised": None if standardized is None else [f"{100 * x:.3g}%" for x in standardized],
        "overlap": [f"{x:.2f}" for x in fit.overlaps],
        "p-value": [f"{x:.2g}" if x > LEAST_PVALUE else f"< {LEAST_PVALUE}" for x in fit.pvalues],
        "note": notes,
    }
    shown = {heading: cells[:rank] for heading, cells in table.items() if cells is not None}
    tests = (
        f"Rank {rank}, tested at alpha = {fit.alpha:g} with p = {size(spectrum.p)} and dof = "
        f"{size(spectrum.dof)}. The noise variance is {fit.noise_variance:.4g}."
    )
    return Summary(
        finding(fit),
        tuple(shown),
        list(zip(*shown.values(), strict=True)),
        [tests, *describe_noise(fit, names), *sentences],
        leading_variables(fit, names),
    )


def _status(fit: FitFields, index: tuple[int, ...]) -> str:
    return ("ok", "capped", "not converged", "bad input", "random walk")[fit.status[index]]


def _of_stack(fit: FitFields) -> Summary:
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
