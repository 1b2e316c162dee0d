"""The analysis of a spectrum that comes without its data."""

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import epsilon, may, namespace, reciprocal_or_zero
from rmtjax._core.members import select
from rmtjax.inference.completion import completed
from rmtjax.inference.noise.analysis import Analysis, effective_shape, most_rank
from rmtjax.inference.noise.bulk import has_no_bulk, observed_bulk
from rmtjax.inference.noise.checks import OTHER_LIMIT
from rmtjax.inference.noise.decompose import Eigenvalues, without_dependence
from rmtjax.inference.noise.model import Options
from rmtjax.inference.noise.report import Noise
from rmtjax.inference.noise.residual import clear_rank, effective_length
from rmtjax.inference.rank import (
    FIRST_TESTS,
    LEAST_SCORE,
    known_variance_scores,
    most_components,
    passing_both,
    sequential_scores,
    tail_sums,
)

# The most that a spread, which may be zero, can say of the degrees of freedom.
MOST_LENGTH = 1e7


def analyse_spectrum(
    values: Array, dof: Array, p: Array, trace: Array, variance: Array, options: Options
) -> Analysis:
    """By the white tests if the bulk has their spread, and otherwise against the observed bulk.

    Where `dof` is NaN it is estimated from that spread. With a `trace`, NaN values are unknown.
    """
    xp, size, beta = namespace(values), values.shape[1], options.beta
    bare, known = xp.isnan(dof), ~xp.isnan(values)
    if trace is not None:
        values = completed(values, trace, dof, p, beta)
    sound = xp.isfinite(values).all(1) & (values[:, 0] > 0)
    values = xp.where(sound[:, None], values, 1)
    unit = variance if options.known else values[:, 0]
    # With fewer eigenvalues than variables, their number is the dof, and it is p that is in doubt.
    dof = xp.where(bare, xp.where(p > size, size, MOST_LENGTH), dof)
    values = values * (dof / unit)[:, None]
    spectrum = without_dependence(
        values, dof, p, 4 * epsilon(p) * size**0.5 * values[:, 0], lenient=options.auto
    )
    eigenvalues = spectrum.values * (unit / spectrum.dof)[:, None]

    effective = xp.zeros_like(p)
    if may(bare):
        rank = _rough_rank(spectrum, options)
        length = xp.clip(effective_length(spectrum, rank, beta)[0], spectrum.count, spectrum.length)
        tall, effective = spectrum.dof >= spectrum.p, bare * length
        spectrum = spectrum._replace(
            dof=xp.where(bare & tall, length, spectrum.dof),
            p=xp.where(bare & ~tall, length, spectrum.p),
        )
    if options.known:
        values = eigenvalues * (spectrum.dof / unit)[:, None]
        scores = known_variance_scores(values, spectrum.dof, spectrum.p, beta)
    else:
        shares = spectrum.values * reciprocal_or_zero(tail_sums(spectrum.values))
        every = options.least_vectors > FIRST_TESTS
        scores = sequential_scores(shares, spectrum.dof, spectrum.p, beta, every=every)

    wide, no_bulk, dof, p = bare, xp.zeros_like(bare), spectrum.dof, spectrum.p
    narrow = no_bulk
    if trace is not None:
        scores = xp.where(known, scores, LEAST_SCORE)
    elif options.auto:
        rank = clear_rank(scores)
        spread = effective_length(spectrum, rank, beta)[1]
        crowded = rank > most_components(spectrum.count)
        wide = bare | ((spread > OTHER_LIMIT) | crowded) & ~spectrum.exact
        # The white tests also stop where a smooth decay has become flatter than noise.
        narrow = (spread < -OTHER_LIMIT) & ~spectrum.exact
    if may(wide | narrow):
        bulk = observed_bulk(spectrum, beta)
        scores = select(wide, passing_both(bulk.scores, scores, spectrum.count), scores)
        rank = clear_rank(scores)
        dof, p, lowered = effective_shape(spectrum, rank, wide & ~bare, beta)
        effective = effective + lowered
        no_bulk = (wide | narrow) & has_no_bulk(spectrum, bulk, rank)

    none = xp.zeros(len(values), np.int32)
    noise = Noise(
        whitened=none > 0,
        row_scale=None,
        column_scale=None,
        row_correlation=xp.zeros_like(p),
        column_correlation=None,
        row_partial_correlations=None,
        column_partial_correlations=None,
        row_use=None,
        column_use=None,
        missing=(~known).sum(1, dtype=np.int32),
        clipped=none,
        lost_dimensions=spectrum.lost.astype(np.int32),
        effective_length=effective,
        signal_share=xp.ones_like(p[:, None]),
        known_variance=variance,
        most_rank=xp.minimum(most_rank(spectrum, wide), known.sum(1, dtype=np.int32)),
        no_bulk=no_bulk,
        against_bulk=wide,
    )
    sound &= known.sum(1) >= options.loud_columns  # a rank beyond the known ones
    return Analysis(eigenvalues, dof, p, scores, None, None, None, noise, sound, none > 0)


def _rough_rank(spectrum: Eigenvalues, options: Options) -> Array:
    """For a spectrum of unknown length: from a bulk as wide as its lower half suggests."""
    xp, half = namespace(spectrum.p), (spectrum.count // 2).astype(np.int32)
    length = effective_length(spectrum, half, options.beta)[0]
    length = xp.clip(length, spectrum.count, spectrum.length)
    rough = spectrum._replace(dof=length, p=spectrum.count)
    return clear_rank(observed_bulk(rough, options.beta).scores)
