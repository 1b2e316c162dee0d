"""The columns that `--columns` and `--drop` ask for."""

import difflib
import fnmatch
from collections.abc import Sequence

from rmtjax.io.table import ReadOptions, listed


def choose(names: Sequence[str], options: ReadOptions) -> tuple[list[int], set[int]]:
    """The chosen columns' indices, and those asked for singly: they are fitted, ids or not."""
    positions = {str(index + 1): index for index in range(len(names))}
    positions |= {name: index for index, name in enumerate(names)}

    def terms(texts: Sequence[str]) -> list[str]:
        parts = ([text] if text in positions else text.split(",") for text in texts)
        return [term.strip() for part in parts for term in part]

    def indices(term: str) -> Sequence[int]:
        if term in positions:
            return [positions[term]]
        first, colon, last = term.partition(":")
        if colon and {first, last} - {""} <= positions.keys():
            ends = positions.get(first, 0), positions.get(last, len(names) - 1)
            return range(min(ends), max(ends) + 1)
        if matches := fnmatch.filter(names, term):
            return [positions[name] for name in matches]
        close = difflib.get_close_matches(term, names, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The columns are {listed(names)}."
        raise ValueError(f"No column matches {term!r}. {hint}")

    wanted = terms(options.columns) or [":"]
    dropped = {index for term in terms(options.drop) for index in indices(term)}
    chosen = dict.fromkeys(i for term in wanted for i in indices(term) if i not in dropped)
    if not chosen:
        raise ValueError("--drop leaves no column.")
    return list(chosen), {positions[term] for term in wanted if term in positions}
