"""What `fit_layers` returns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from rmtjax.inference.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADINGS = "shape", "spikes", "share", "effective rank", "edge", "tail exponent", "layer"


class LayerFit(NamedTuple):
    """One weight matrix. It has either an `edge` or a `tail_exponent`, and the other is NaN.

    Attributes:
        name: its path in the model, joined by dots.
        shape: as stored.
        matrix_shape: as fitted.
        spikes: how many singular values stand out from the rest; -1 if an entry is not finite.
        share: theirs of the sum of squared weights.
        effective_rank: the exponential of the entropy of the singular values, scaled to sum to 1.
        edge: the singular value at which the bulk of noise ends; 0 if there is no noise.
        tail_exponent: where there is no bulk, the a for which the largest squared singular values
            have a density like x^-a.
    """

    name: str
    shape: tuple[int, ...]
    matrix_shape: tuple[int, int]
    spikes: int
    share: float
    effective_rank: float
    edge: float
    tail_exponent: float


@dataclass(frozen=True, repr=False)
class LayerFits:
    """A `LayerFit` for each weight matrix, by position or by name.

    Attributes:
        left_out: how many of the model's arrays are no floating-point matrix.
        alpha: the chance of a spike anywhere in a model of pure noise.
    """

    layers: tuple[LayerFit, ...]
    left_out: int
    alpha: float

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[LayerFit]:
        return iter(self.layers)

    def __getitem__(self, key: int | slice | str) -> Any:
        return {fit.name: fit for fit in self}[key] if isinstance(key, str) else self.layers[key]

    def to_frame(self) -> Any:
        """A pandas data frame with one row a layer, indexed by name."""
        import pandas

        return pandas.DataFrame(self.layers).set_index("name")

    def plot(self, ax: "Axes | None" = None, field: str = "spikes") -> "Axes":
        """A field across depth; see `rmtjax.plot.across_depth`."""
        from rmtjax.plot.layers import across_depth

        return across_depth(self, ax, field)

    def summary(self) -> Summary:
        """A table and plain words; also the notebook display."""
        spiked = sum(fit.spikes > 0 for fit in self)
        title = f"Weight matrices with spikes: {spiked} of {len(self)} (alpha = {self.alpha:g})"
        notes = {
            "Matrices with a tail exponent in place of an edge: {}. They have no bulk, so their "
            "number of spikes is a cut through a smooth decay.": sum(
                not math.isnan(fit.tail_exponent) for fit in self
            ),
            "Matrices that hold NaN or infinity: {}.": sum(fit.spikes < 0 for fit in self),
            "Vectors, biases and arrays of whole numbers left out: {}.": self.left_out,
        }
        sentences = [note.format(count) for note, count in notes.items() if count]
        return Summary(title, HEADINGS, [_cells(fit) for fit in self], sentences)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _cells(fit: LayerFit) -> tuple[str, ...]:
    numbers = fit.share, fit.effective_rank, fit.edge, fit.tail_exponent
    forms = ".1%", ".1f", ".3g", ".2f"
    return (
        " x ".join(map(str, fit.shape)),
        "not finite" if fit.spikes < 0 else str(fit.spikes),
        *("" if math.isnan(x) else format(x, form) for x, form in zip(numbers, forms, strict=True)),
        "".join(letter if letter.isprintable() else " " for letter in fit.name),
    )
