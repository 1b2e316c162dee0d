"""The answer: how many components are real, and how strong they are."""

import enum
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
from scipy.special import ndtri

from rmtjax._core.arrays import Array, ArrayLike, is_jax, is_traced, working_dtype
from rmtjax._core.blocks import BLOCK_ENTRIES, as_table, blocks
from rmtjax._core.cache import compiled
from rmtjax._core.checks import raise_if_not_finite
from rmtjax._core.drafts import replacing
from rmtjax._core.either import first, matmul, namespace, resized
from rmtjax._core.labels import (
    HasLabels,
    labelled,
    labelled_scores,
    labels_of,
    matched_table,
)
from rmtjax._core.labels import Labels as Labels  # pickles of 0.1.0 look for it here
from rmtjax._core.members import flattened, with_batch
from rmtjax._core.placement import on_host_or_staged
from rmtjax.inference import eigenvectors
from rmtjax.inference.fields import FitFields
from rmtjax.inference.intervals import Estimate, profile_intervals
from rmtjax.inference.loadings import Rotated, rotated, unrotated, with_labels
from rmtjax.inference.projection import least_squares
from rmtjax.inference.spiked_model import Evidence
from rmtjax.inference.storage import read_fields, write_fit
from rmtjax.inference.summary import Summary, summarise
from rmtjax.linalg import matrix_function


class Status(enum.IntEnum):
    """How a fit ended. After the last two the rank is -1 and the estimates are NaN."""

    OK = 0
    CAPPED = 1  # more components were significant than `max_rank`
    NOT_CONVERGED = 2
    BAD_INPUT = 3
    RANDOM_WALK = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class SpikeFit(FitFields, HasLabels):
    """The result of `fit_spikes`, a pytree. For a stack every field has its batch axes in front.

    Past a member's rank, the spike is the noise variance, the overlap 0, the p-value 1, and the
    component and scores zero. A fit to a `Spectrum` has no components, mean or scores, and
    one to `Moments` has no scores.

    Attributes:
        spectrum: the eigenvalues that were fitted, after any whitening.
        rank: how many components are real.
        spikes: their population eigenvalues, noise included, descending.
        noise_variance: the other population eigenvalues.
        pvalues: entry j tests whether there are more than j components.
        overlaps: each component's expected squared cosine with the true one.
        components: unit vectors in the original columns, one a row, largest entry positive.
        mean: of each column; zero if `center` was false.
        noise: what was assumed of the noise; see `Noise`.
        status: a `Status`.
        alpha: the level of the tests.
        variance_share: what each component adds to the explained variance of the table as given.
        standardized_variance_share: the same, with every column scaled to unit variance.
        column_variance: of each column, as given.
        rank_given: whether `rank` was passed, and not found by the tests.
    """

    AXES: ClassVar = {
        **dict.fromkeys(["spikes", "pvalues", "overlaps"], ("PC",)),
        **dict.fromkeys(["variance_share", "standardized_variance_share"], ("PC",)),
        **dict.fromkeys(["components", "loading_errors"], ("PC", "columns")),
        **dict.fromkeys(["mean", "column_variance"], ("columns",)),
        "scores": ("rows", "PC"),
    }

    @property
    def scores(self) -> Array:
        """The samples' coordinates, `(n, rank)`: `mean + scores @ components` is the fitted part.

        If the data's rows had names, as in a pandas frame, this has them too.
        """
        self._need_data("scores")
        return labelled_scores(self.scores_by_component.mT, self.labels)

    @property
    def loading_errors(self) -> Array:
        """The standard error of each entry of `components`."""
        self._need_data("loadings")
        return self._for_each_member(_loading_errors)

    def confidence_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The low and high ends of each spike's profile-likelihood interval."""
        if is_traced(level) or np.ndim(level) or not 0 < level < 1:
            raise ValueError(f"level must be a fixed number between 0 and 1, not {level!r}.")
        return self._for_each_member(_intervals, z=float(ndtri((1 + level) / 2)))

    def transform(self, X_new: ArrayLike) -> Array:
        """Scores of new samples, on the scale of `scores`.

        A component leans towards its own samples' noise, so new samples score nearer zero. That is
        corrected here: for the training samples use `scores`. NaN means missing, and such a row
        gets its expected scores. A data frame's columns are matched by name, and its index is kept.
        """
        self._need_data("components")
        X_new = matched_table(X_new, self.labels)
        labels = labels_of(X_new)
        if labels is None and np.ndim(X_new) == 1:
            return self.transform(as_table([X_new], "X_new"))[..., 0, :]
        table, p = as_table(X_new, "X_new"), self.components.shape[-1]
        if table.shape[-1] != p or table.shape[:-2] not in ((), np.shape(self.rank)):
            raise ValueError(
                f"X_new has shape {table.shape}, and the fit needs rows of {p} columns"
                + (f", or a stack {np.shape(self.rank)} of such." if np.ndim(self.rank) else ".")
            )
        if table.ndim == 2 and not is_traced(table):
            raise_if_not_finite(table, "X_new", allow_nan=True)
        if (
            is_jax(table)
            or (isinstance(table, np.ndarray) and table.size <= BLOCK_ENTRIES)
            or not table.shape[-2]
        ):
            return labelled_scores(self._transform_block(table), labels)
        parts = [self._transform_block(block) for block in blocks(table, -2)]
        return labelled_scores(namespace(parts[0]).concatenate(parts, -2), labels)

    def summary(
        self, columns: Sequence[Any] | None = None, rows: Sequence[Any] | None = None
    ) -> Summary:
        """A table of the components, and what was found and done in plain words.

        `columns` and `rows` name them; by default a data frame's labels do, or else their numbers.
        """
        if is_traced(self):
            raise ValueError("A summary needs values. Return the fit from the traced function.")
        if self.labels:
            columns = self.labels.columns if columns is None else columns
            rows = self.labels.rows if rows is None else rows
        fit = jax.tree.map(np.asarray, self)
        return summarise(fit, fit.confidence_interval, columns, rows)

    def plot(self, ax: Any = None) -> Any:
        """Draw the spectrum against the fitted law, or if it is short, a scree plot."""
        from rmtjax.plot import overview

        return overview(self, ax=ax)

    def loadings(self, rotation: str | None = None, standardized: bool = True) -> Array:
        """Variables by components, with the data's labels if they had any.

        Args:
            rotation: `"varimax"` or `"oblimin"`, as in `rotate`.
            standardized: give each variable's correlation with each component. Otherwise the
                loadings are in the variable's own units.
        """
        if rotation is not None:
            return self.rotate(rotation, standardized).loadings
        self._need_data("loadings")
        return labelled(unrotated(self, standardized), self.labels, "columns", "PC")

    def rotate(self, rotation: str = "varimax", standardized: bool = True) -> Rotated:
        """Components turned so that each variable loads on few: loadings, scores and correlations.

        `"varimax"` keeps the components uncorrelated, and `"oblimin"` lets them correlate.
        """
        self._need_data("loadings")
        return with_labels(self, rotated(self, rotation, standardized), rotation)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its labels, to an .npz file that `load` reads."""
        with replacing(Path(path)) as file:
            write_fit(self, file)

    def __repr__(self) -> str:
        names = "rank", "spikes", "noise_variance", "status"
        return f"SpikeFit({', '.join(f'{name}={getattr(self, name)!s}' for name in names)})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _need_data(self, what: str) -> None:
        if self.components is None:
            raise ValueError(f"A fit to a spectrum has no {what}. Fit the data themselves.")
        if what == "scores" and self.scores_by_component is None:
            raise ValueError("A fit to a covariance has no scores. Pass samples to transform.")

    def _transform_block(self, block: Array) -> Array:
        xp, batch = namespace(block), np.shape(self.rank)
        block = xp.broadcast_to(block, batch + block.shape[-2:])
        return self._for_each_member(_transform, xp.asarray(block, working_dtype(block, self.mean)))

    def _for_each_member(self, function: Callable[..., Any], *arrays: Array, **options: Any) -> Any:
        fit = replace(self, labels=None, scores_by_component=None)
        return on_host_or_staged(_flat, _staged_flat, fit, *arrays, function=function, **options)


def load(path: str | os.PathLike[str]) -> SpikeFit:
    """The fit that `SpikeFit.save` wrote, in NumPy arrays. No code in the file is run."""
    with Path(path).open("rb") as file:
        fields = read_fields(file)
    if not np.ndim(fields["rank"]):
        fields |= {"rank": int(fields["rank"]), "status": Status(int(fields["status"]))}
    return SpikeFit(**fields)


def _flat(*arguments: Any, function: Callable[..., Any], **options: Any) -> Any:
    """Call `function` with the batch axes made one."""
    batch = np.shape(arguments[0].rank)
    arguments = jax.tree.map(lambda a: namespace(a).asarray(a), arguments)
    return with_batch(function(*flattened(arguments, batch), **options), batch)


_staged_flat = compiled(_flat)


def _excess(fit: SpikeFit) -> Array:
    """Each spike over the noise, less 1, as the spectrum shows it."""
    return (fit.spikes / fit.noise_variance[:, None] - 1) * fit.noise.signal_share


def _intervals(fit: SpikeFit, *, z: float) -> tuple[Array, Array]:
    spectrum, variance, share = fit.spectrum, fit.noise_variance, fit.noise.signal_share
    evidence = Evidence(
        spectrum.eigenvalues, spectrum.dof, spectrum.p, fit.rank, fit.noise.known_variance
    )
    size = min(fit.spikes.shape[1], spectrum.eigenvalues.shape[1] - 1)
    spikes = variance[:, None] * (1 + _excess(fit)[:, :size])
    ends = profile_intervals(Estimate(evidence, spikes, variance, z + 0 * variance), spectrum.beta)
    low, high = (resized(end - variance[:, None], fit.spikes.shape[1]) / share for end in ends)
    return variance[:, None] + low, variance[:, None] + high


def _loading_errors(fit: SpikeFit) -> Array:
    dof, p = fit.spectrum.dof, fit.spectrum.p
    return eigenvectors.loading_errors(
        fit.components, fit.noise.column_scale, _excess(fit), fit.rank, dof, p
    )


def _transform(fit: SpikeFit, table: Array) -> Array:
    xp, noise, size = namespace(table), fit.noise, fit.spikes.shape[1]
    rows, components = table - fit.mean[:, None], fit.components
    if noise.covariance is not None:
        whitener = inverse_root(noise.covariance).conj()
        rows, components = matmul(rows, whitener), matmul(components, whitener)
    # A fit that release 0.1.0 pickled has no `most_rank`, and places rows with gaps as it did then.
    scores = least_squares(
        rows, components, noise, None if noise.most_rank is None else _excess(fit)
    )
    sample = resized(fit.spectrum.eigenvalues, size) / fit.noise_variance[:, None]
    shrinkage = eigenvectors.shrinkage(sample, _excess(fit), fit.spectrum.gamma)
    return scores / xp.where(first(fit.rank, size), shrinkage, 1)[:, None]


inverse_root = functools.partial(matrix_function, f=jax.lax.rsqrt)
