"""The fit in NumPy: a stack goes piece by piece, on several threads."""

import dataclasses

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.blocks import blocks
from rmtjax._core.either import resized
from rmtjax._core.members import flattened, with_batch
from rmtjax._core.pieces import (
    Index,
    by_pieces,
)
from rmtjax.inference.assemble import fit_tables, fit_without_rows
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.result import SpikeFit
from rmtjax.inference.tables import host_table
from rmtjax.linalg import Moments, Spectrum


def fit_on_host(data: Array | Moments | Spectrum, given: Given, *, plan: Plan) -> SpikeFit:
    if isinstance(data, Spectrum | Moments):
        batch = np.shape(data.dof)
        return with_batch(fit_without_rows(flattened(data, batch), given, plan), batch)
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
    def solve(index: Index) -> SpikeFit:
        return _fit_piece(data[index], given, plan)

    def widened(part: SpikeFit) -> SpikeFit:
        """Only the leading components are worked out: the others' pages are never touched."""
        names = "components", "scores_by_component"
        arrays = {name: getattr(part, name) for name in names}
        return dataclasses.replace(
            part, **{name: resized(a, plan.size, -2) for name, a in arrays.items()}
        )

    return by_pieces(solve, data.shape, threaded=True, example=widened)
