"""Would another sample give the same components?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from rmtjax._core.arrays import Array, ArrayLike, is_traced
from rmtjax._core.blocks import as_table
from rmtjax._core.either import reciprocal_or_zero
from rmtjax._core.labels import labels_of, matched
from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.result import SpikeFit

ENTRIES_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """The result of `stability`.

    Attributes:
        ranks: `(draws, 2)`, the rank in each half; -1 where its fit failed.
        agreement: for each component of `fit`, the squared cosine between its versions in the two
            halves, averaged over the draws.
        fit: that of the whole table.
    """

    ranks: np.ndarray
    agreement: np.ndarray
    fit: SpikeFit

    def __repr__(self) -> str:
        return (
            f"Stability(rank={self.fit.rank}, in halves {self.ranks.min()} to {self.ranks.max()}, "
            f"agreement={self.agreement.round(2)})"
        )


def stability(X: ArrayLike, draws: int = 20, *, seed: int = 0, **options: Any) -> Stability:
    """Fit random halves of the rows, and compare their ranks and components.

    A half with a lower rank is fitted again with the whole table's. Its components are paired with
    the table's, so that two of like size may swap places.

    Cosines are taken with each column divided by its noise, so units do not matter.

    Args:
        X: one table, as for `fit_spikes`.
        draws: how many times the rows are split in two.
        seed: of the splits.
        options: those of `fit_spikes`, but for `dof`.

    >>> X = rj.simulate.spiked_data(0, n=600, p=40, spikes=[50, 10])
    >>> result = stability(X, draws=5)
    >>> int(np.median(result.ranks)), bool(result.agreement.min() > 0.9)
    (2, True)
    """
    table = as_table(X)
    if is_traced(table) or table.ndim > 2:
        raise ValueError("stability needs the values of one table, not a stack or a tracer.")
    if options.get("dof") is not None:
        raise ValueError("stability splits rows of samples, so it takes no dof.")
    if not isinstance(draws, int | np.integer) or draws < 1 or table.shape[0] < 4:
        raise ValueError(f"stability needs draws of 1 or more, not {draws!r}, and 4 or more rows.")
    fit = fit_spikes(X, **options)
    if labels := labels_of(X):
        options["noise"] = matched(options.get("noise", "auto"), labels.columns, "noise")
        options["weights"] = matched(options.get("weights"), labels.rows, "weights", "row")
    n, rng = table.shape[0], np.random.default_rng(seed)
    # The rows keep their order, which noise may be correlated along.
    halves = np.sort([rng.permutation(n)[: n - n % 2].reshape(2, -1) for _ in range(draws)])
    halves = halves.reshape(2 * draws, -1)
    weight = reciprocal_or_zero(np.asarray(fit.noise.column_scale))
    whole = _unit(np.asarray(fit.components) * weight)
    # The spikes are not needed, so the quick method will do.
    options |= {"method": "inversion", "optimizer": None}
    ranks, found = map(list, zip(*_components(table, halves, **options), strict=True))
    # Half the rows may show a component without proving it.
    options["rank"] = min(len(whole), n // 2 - 2)
    short = [half for half, rank in enumerate(ranks) if 0 <= rank < options["rank"]]
    for half, (_, vectors) in zip(short, _components(table, halves[short], **options), strict=True):
        found[half] = vectors if len(vectors) else found[half]
    agreement = np.zeros(len(whole))
    for pair in zip(found[::2], found[1::2], strict=True):
        first, second = (_paired(_unit(vectors * weight), whole) for vectors in pair)
        agreement += abs((first * second.conj()).sum(1)) ** 2 / draws
    return Stability(np.reshape(ranks, (draws, 2)), agreement, fit)


def _components(
    table: Array, halves: np.ndarray, weights: ArrayLike = None, **options: Any
) -> Iterator[tuple[int, np.ndarray]]:
    """Each half's rank and components, from stacks where the halves can share a fit's options."""
    step = ENTRIES_AT_ONCE // (halves.shape[1] * table.shape[1])
    table = sparse.csr_array(table) if sparse.issparse(table) else np.asarray(table)
    if step and weights is None and len(halves):
        for rows in np.split(halves, range(step, len(halves), step)):
            stack = table[rows.ravel()]
            stack = stack.toarray() if sparse.issparse(stack) else stack
            fits = fit_spikes(stack.reshape(*rows.shape, -1), **options)
            for rank, components in zip(fits.rank, fits.components, strict=True):
                yield int(rank), components[: max(rank, 0)]
        return
    for rows in halves:
        own = None if weights is None else np.asarray(weights)[rows]
        fit = jax.device_get(fit_spikes(table[rows], weights=own, **options))
        yield int(fit.rank), fit.components


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors * reciprocal_or_zero(np.linalg.norm(vectors, axis=1, keepdims=True))


def _paired(vectors: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """For each of the whole table's components, its partner among the vectors, or zero."""
    places, partners = linear_sum_assignment(abs(whole @ vectors.conj().T) ** 2, maximize=True)
    paired = np.zeros(whole.shape, vectors.dtype)
    paired[places] = vectors[partners]
    return paired
