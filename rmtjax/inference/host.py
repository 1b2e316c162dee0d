"""The fit in NumPy: a stack goes piece by piece, on several threads."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.blocks import blocks
from rmtjax._core.devices import cores
from rmtjax._core.members import flattened, with_batch
from rmtjax._core.pieces import MOST_ENTRIES_FOR_THREADS, MOST_THREADS, STACK_ENTRIES, pieces
from rmtjax._core.stopping import helpers
from rmtjax.inference.assemble import fit_spectra, fit_tables
from rmtjax.inference.noise.tables import host_table
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.result import SpikeFit
from rmtjax.linalg import Spectrum


def fit_on_host(data: Array | Spectrum, given: Given, *, plan: Plan) -> SpikeFit:
    if isinstance(data, Spectrum):
        batch = data.eigenvalues.shape[:-1]
        return with_batch(fit_spectra(flattened(data, batch), given, plan), batch)
    if data.ndim == 2:
        return _fit_piece(data, given, plan)
    return _fit_stack(data, given, plan)


@np.errstate(all="ignore")  # the caller's does not reach other threads
def _fit_piece(piece: Array, given: Given, plan: Plan) -> SpikeFit:
    if given.covariance is None:
        table = host_table(piece)
    else:  # that matrix mixes all columns, so they must all be at hand
        table = np.concatenate([*blocks(piece, -2)], -2).reshape(-1, *piece.shape[-2:])
    return with_batch(fit_tables(table, given, plan), piece.shape[:-2])


def _fit_stack(data: Array, given: Given, plan: Plan) -> SpikeFit:
    """Whitening a few small tables takes as long as many, so those of all pieces go together."""
    first_index, *others = pieces(data.shape)
    piece = data[first_index]
    entries = math.prod(data.shape[-2:])
    small = entries <= MOST_ENTRIES_FOR_THREADS
    postponing = small and plan.noise.auto and bool(others)
    quick = plan._replace(noise=plan.noise._replace(white_only=postponing))
    part = _fit_piece(piece, given, quick)
    whole = _room_for(part, data.shape[:-2], piece.ndim - 2, plan.size)
    _store(whole, first_index, part)
    postponed = whole.noise.whitened.copy()
    if 5 * postponed.sum() > np.size(part.rank):
        quick = plan

    def fill(indices: list[Any], plan: Plan) -> None:
        with helpers(min(cores(), MOST_THREADS) if small else 1) as pool:
            list(pool.map(lambda i: _store(whole, i, _fit_piece(data[i], given, plan)), indices))

    fill(others, quick)
    if postponing:
        places = np.argwhere(whole.noise.whitened if quick.noise.white_only else postponed)
        step = STACK_ENTRIES // entries
        fill([tuple(places[start : start + step].T) for start in range(0, len(places), step)], plan)
    return whole


def _store(whole: SpikeFit, index: tuple[Any, ...], part: SpikeFit) -> None:
    axes = np.ndim(part.rank)
    for array, values in zip(*map(jax.tree.leaves, (whole, part)), strict=True):
        # Only the leading components were worked out: the others' pages are never touched.
        array[(*index, ..., *map(slice, np.shape(values)[axes:]))] = values


def _room_for(part: SpikeFit, batch: tuple[int, ...], part_axes: int, size: int) -> SpikeFit:
    whole = jax.tree.map(lambda a: np.zeros(batch + np.shape(a)[part_axes:], a.dtype), part)
    vectors = {
        name: np.zeros((*batch, size, array.shape[-1]), array.dtype)
        for name in ("components", "scores_by_component")
        if (array := getattr(part, name)) is not None
    }
    return dataclasses.replace(whole, **vectors)
