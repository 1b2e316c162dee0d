"""What the options ask for: one part of a file, and some of its columns."""

import difflib
import fnmatch
from collections.abc import Sequence

from rmtjax.io.table import ReadOptions, listed


class Parts:
    """The way into a file of several parts, such as `sheet/2` to a sheet's second table."""

    def __init__(self, wanted: str | None) -> None:
        self.wanted, self.path = wanted or "", ""
        self.offered: list[str] = []
        self.notes: list[str] = []

    def pick(self, names: Sequence[str], kind: str) -> str:
        """The wanted part, or else the first. One named `2: Title` also goes by either half."""
        aliases = {alias: name for name in names for alias in name.split(": ", 1)}
        aliases |= {name: name for name in names}
        fitting = [alias for alias in aliases if f"{self.wanted}/".startswith(f"{alias}/")]
        name = names[0]
        if fitting:
            alias = max(fitting, key=len)
            name, self.wanted = aliases[alias], self.wanted[len(alias) + 1 :]
        elif len(names) > 1:
            self.notes.append(f"Read the {kind} {name}. The file also has {listed(names[1:])}.")
        if len(names) > 1:
            self.offered += [self.path + other for other in names]
            self.path += f"{name}/"
        return name

    def check_found(self) -> None:
        if self.wanted:
            others = f"only {listed(self.offered)}" if self.offered else "as it holds only one"
            raise ValueError(f"The file has no table {self.wanted!r}, {others}.")


def choose(
    names: Sequence[str], options: ReadOptions, levels: Sequence[Sequence[str]] = ()
) -> tuple[list[int], set[int]]:
    """The chosen columns' indices, and those asked for singly: they are fitted, ids or not.

    A pattern that matches no name is tried on the `levels`, the rows of a header of several.
    """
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
        for level in names, *levels:
            if matches := set(fnmatch.filter(level, term)):
                return [index for index, name in enumerate(level) if name in matches]
        close = difflib.get_close_matches(term, names, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The columns are {listed(names)}."
        raise ValueError(f"No column matches {term!r}. {hint}")

    wanted = terms(options.columns) or [":"]
    dropped = {index for term in terms(options.drop) for index in indices(term)}
    chosen = dict.fromkeys(i for term in wanted for i in indices(term) if i not in dropped)
    if not chosen:
        raise ValueError("Every column is left out.")
    return list(chosen), {positions[term] for term in wanted if term in positions}
