"""Is the noise white? Together these checks turn away about 2% of white data sets.

They look at the residual of the clear components. A direction that is taken out counts as if
refilled with white noise, so that no check depends on their number. Each gives a normal score.
"""

from typing import Any

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, may, namespace, reciprocal_or_zero, squared
from rmtjax._core.members import picked
from rmtjax.inference.noise.bulk import observed_bulk
from rmtjax.inference.noise.components import Solution
from rmtjax.inference.noise.decompose import Eigenvalues
from rmtjax.inference.noise.model import Options, weight
from rmtjax.inference.noise.residual import clear_rank, effective_length, normal_score, residual_of
from rmtjax.inference.noise.serial import SUSPICION, serial_scores
from rmtjax.inference.rank import most_components
from rmtjax.inference.screening.screen import Screen
from rmtjax.inference.tables import COLUMNS, ROWS, Table, products, sweep, totals

# In standard errors. Unequal columns are both the commonest fault and the likeliest to mislead.
COLUMN_LIMIT, OTHER_LIMIT = 2.4, 3.3
# Up to an eighth of the columns, and this many, may be louder than white noise and be spikes.
MOST_LOUD = 5


def check_white(
    white: Solution, centred: Table, screen: Screen, options: Options
) -> tuple[Array, Array]:
    """Whether the noise passes as white, and whether its components may yet be serial noise."""
    xp, spectrum, beta = namespace(screen.missing), white.spectrum, options.beta
    if not may(white.bulk.plausible):
        return white.bulk.plausible, white.bulk.plausible
    residual = residual_of(white, centred, screen, options.center)
    table, rank, left, right, height, width, level, *_ = residual
    k, columns, rows = rank.astype(level.dtype), screen.columns.kept, screen.rows.kept

    def add_up(block: Array, *_: None) -> tuple[Any, Any]:
        block = squared(block)
        return totals(block, ROWS), (totals(block, COLUMNS), products(block, block, COLUMNS))

    by_row, (by_column, fourth) = sweep(table, add_up, None, None)
    row_leverage, column_leverage = (dot(vectors, vectors.conj()).real for vectors in (left, right))
    # Gaps make variances less certain and tails heavier, by this factor.
    sparse = dot(columns, reciprocal_or_zero(screen.columns.observed))
    sparse = sparse / xp.maximum(columns.sum(1), 1)
    down = weight(white.model.rows, screen.rows) ** 2
    length = xp.minimum(height, down.sum(1) ** 2 * reciprocal_or_zero(dot(down, down)))

    plausible, spiked = _loud_columns(white, column_leverage, k, screen, options)
    variances = by_column * reciprocal_or_zero(level * height)[:, None] + column_leverage
    counted = columns * ~spiked
    unequal = _bartlett_score(variances, 1 - column_leverage, counted, length * beta / sparse)
    serial, ordered = serial_scores(residual, screen, options)
    scores = [unequal + OTHER_LIMIT - COLUMN_LIMIT, serial * (length / height) ** 0.5]
    if not options.weighted:
        scores.append(effective_length(spectrum, rank, beta)[1])
    if options.samples and not options.weighted:
        means = (options.center + screen.centred_runs) / xp.maximum(rows.sum(1), 1)
        taken = xp.minimum(row_leverage + means[:, None], 1)
        variances = by_row * reciprocal_or_zero(level * width)[:, None] + taken
        room = dot(rows, (1 - taken) ** 2) * dot(columns, (1 - column_leverage) ** 2)
        kurtosis = fourth.sum(1) * reciprocal_or_zero(level**2 * room)
        error = 1.7 * (height * width) ** -0.5 + 8 / (height * width)  # the second for its skew
        scores += [
            _bartlett_score(variances, 1 - taken, rows, width * beta / sparse),
            (kurtosis / (1 + 2 / beta) / sparse - 1) / error,
            _wild_row_score(row_leverage.max(1) / (1 - means), k, spectrum.dof, beta),
        ]
    passes = plausible & (spectrum.exact | (xp.stack(scores).max(0) < OTHER_LIMIT))
    return passes, (ordered > SUSPICION) & ~spectrum.exact


def may_be_spikes(
    found: Array, spectrum: Eigenvalues, short: Array, kept: Array, options: Options
) -> Array:
    """A first check, from the shorter side's vectors alone, of the components that were `found`.

    Noise that is not white gives hundreds, whose longer vectors would be as large as the table.
    """
    k = found.sum(1).astype(kept.dtype)
    loud = _count_loud(dot(squared(short), found[:, None]), k, kept, spectrum)
    few = max(MOST_LOUD, options.loud_columns)
    if not may((loud <= few) & (k > 4 * few)):
        return loud <= few
    beyond_bulk = clear_rank(observed_bulk(spectrum, options.beta).scores)
    return (loud <= few) & (spectrum.exact | (k <= 2 * beyond_bulk + 4 * few))


def _count_loud(leverage: Array, k: Array, kept: Array, spectrum: Eigenvalues) -> Array:
    """The positions that are mostly a component of their own, among `k` components."""
    xp, usual = namespace(k), k * reciprocal_or_zero(kept.sum(1))
    # Where components fill most dimensions, chance alone leaves some positions little room. That
    # is allowed for if they stand well clear of the rest.
    variance = 2 / 9 * usual * reciprocal_or_zero(kept.sum(1) - k)
    by_chance = xp.clip(1 - variance - 2.3 * variance**0.5, 0.3, 0.5 ** (1 / 3)) ** 3
    places = (k.astype(int)[:, None] + np.array([-1, 0])).clip(0, spectrum.values.shape[1] - 1)
    last, following = picked(spectrum.values, places).T
    room = (1 - usual) * xp.where(last > 2 * following, by_chance, 0.5)
    return (1 - leverage < room[:, None]).sum(1)


def _loud_columns(
    white: Solution, leverage: Array, k: Array, screen: Screen, options: Options
) -> tuple[Array, Array]:
    """Whether the components can be spikes, and the columns that have a spike of their own.

    A few louder columns are the textbook spike, and a block of them is unequal noise.
    """
    xp, spectrum = namespace(k), white.spectrum
    allowed = (spectrum.p // 8).clip(2, MOST_LOUD) * (spectrum.p >= 10)
    allowed = xp.maximum(allowed, options.loud_columns)
    plausible = white.bulk.plausible & (
        _count_loud(leverage, k, screen.columns.kept, spectrum) <= allowed
    )
    plausible &= k <= xp.maximum(most_components(spectrum.count), options.loud_columns)
    # Columns that the Gram matrix's rounding drowns would pass for data with no noise.
    own = squared(screen.deviation / white.model.columns.scale) * screen.rows.kept.sum(1)[:, None]
    plausible &= ((own > 100 * spectrum.rounding[:, None]) | (screen.columns.kept == 0)).all(1)
    # A weak spike along one column leaves part of itself in that column's residual.
    loud = leverage > (0.1 + 3 * k / spectrum.p)[:, None]
    return plausible, loud & (loud.sum(1) <= xp.minimum(k, allowed))[:, None]


def _wild_row_score(leverage: Array, k: Array, dof: Array, beta: int) -> Array:
    """A wild row passes as a component, and shows only as the largest `leverage` of a row."""
    xp = namespace(k)
    chi_square = -xp.log1p(-xp.minimum(leverage, 0.9999)) * (dof - k / 2 - 1)
    # The normal score that the largest of so many rows passes once in a thousand tables.
    rare = xp.log(1000 * dof)
    usual = (2 * rare - xp.log(4 * xp.pi * rare)) ** 0.5
    return normal_score(chi_square / xp.maximum(k, 1), beta * k) + OTHER_LIMIT - usual


def _bartlett_score(variances: Array, room: Array, counted: Array, dof: Array) -> Array:
    """Bartlett's test that these variances, each of `dof` squares, are equal."""
    xp, count = namespace(dof), counted.sum(1)
    relative = variances * (count * reciprocal_or_zero(dot(variances, counted)))[:, None]
    logs = xp.log(xp.maximum(relative, 1 / (100 + dof[:, None])))
    statistic = dof * dot(relative - 1 - logs, counted)
    expected = dot(room**2, counted) * (1 - 1 / xp.maximum(count, 1)) * (1 + 1 / 3 / dof)
    return normal_score(statistic * reciprocal_or_zero(expected), count - 1)
