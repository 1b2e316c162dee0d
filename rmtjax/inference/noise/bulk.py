"""The edge of the noise's eigenvalues, read from their middle, and what stands beyond it."""

from typing import NamedTuple

import numpy as np

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, fold, namespace, reciprocal_or_zero, root
from rmtjax._core.members import picked
from rmtjax.inference.noise.decompose import Eigenvalues
from rmtjax.laws.largest_wishart_root import edge_and_scale

# The part of the spectrum, from the bottom, that is taken to be noise.
WINDOW = 0.1, 0.7
# The bulk may be wider than white noise's by a factor of one for this many eigenvalues. With no
# cap, many components in few columns would pass as a wide bulk.
VALUES_FOR_STRETCH = 6
# Tracy-Widom scores between which an eigenvalue turns from noise to signal: 5% and 0.02% points.
SIGNAL_SCORES = 1.0, 4.0
PASSES = 3
# A bulk has an edge if the eigenvalues fall this many times as steeply before it as after.
STEEPER = 1.7
_ANGLES = np.pi * (np.arange(24) + 0.5) / 24


class Bulk(NamedTuple):
    """The first two are for each eigenvalue."""

    scores: Array  # on the Tracy-Widom scale
    shrinkage: Array  # the share of its singular value that is signal
    stretch: Array  # the bulk's width over that of white noise
    low: Array  # its ends, as singular values
    edge: Array
    plausible: Array  # false if the components show that the noise is not of this kind


def ramp(x: Array, low: Array, high: Array) -> Array:
    """0 up to `low`, 1 from `high`, and straight between."""
    xp = namespace(x)
    return xp.minimum(xp.maximum((x - low) / (high - low), 0), 1)


def optimal_shrinkage(values: Array, low: Array, edge: Array, scores: Array) -> Array:
    """That of Gavish and Donoho (2017) for a bulk between these singular values, faded in."""
    inverse = reciprocal_or_zero(values)
    share = root((1 - edge**2 * inverse) * abs(1 - low**2 * inverse))
    return share * ramp(scores, *SIGNAL_SCORES)


def component_weights(shrinkage: Array) -> Array:
    """The weight in [0, 1] with which each eigenvalue counts as a component."""
    return namespace(shrinkage).minimum(2 * shrinkage, 1)


def _marchenko_pastur(ratio: Array) -> tuple[Array, Array, Array]:
    """Singular values across the law, where `ratio` is the root of gamma; their cdf and weight."""
    xp = namespace(ratio)
    angle, sine, cosine = (
        a.astype(ratio.dtype) for a in (_ANGLES, np.sin(_ANGLES), np.cos(_ANGLES))
    )
    x = 1 + ratio * (ratio - 2 * cosine)
    turn = xp.arctan(ratio * sine / (1 - ratio * cosine))
    return x**0.5, (angle + sine / ratio + turn - turn / ratio**2) / np.pi, sine**2 / x


def observed_bulk(spectrum: Eigenvalues, beta: int, allowance: Array = 0.0) -> Bulk:
    """Regress the middle singular values on Marchenko-Pastur's quantiles (after Ke, Ma, Lin 2021).

    Dependence that the model lacks stretches the bulk, and so raises the edge. The first pass sees
    only the lower half, so that up to half of the values may be components.
    """
    values, xp = spectrum.values, namespace(spectrum.values)
    m, length = xp.maximum(xp.floor(spectrum.count), 1)[:, None], spectrum.length[:, None]
    s, blur = root(values), 0.5 + 0.05 * m

    def refine(number: Array, state: tuple[Array, Bulk]) -> tuple[Array, Bulk]:
        k = state[0]
        left, unit = m - k, (length - k) ** -0.5
        ratio = left**0.5 * unit
        quantile, cdf, w = _marchenko_pastur(ratio)
        place, top = cdf * left, xp.where(number == 0, m / 2, left)  # counted from the bottom
        w = w * ramp(place - WINDOW[0] * m, -blur, blur)
        w = w * ramp(xp.minimum(WINDOW[1] * m + blur, top) - place, 0, 2 * blur)
        w = w / w.sum(1, keepdims=True)
        index = m - 0.5 - xp.maximum(xp.minimum(place, top - 0.5), 0.5)
        below = xp.minimum(xp.floor(index), values.shape[1] - 2)
        larger, smaller = (picked(s, below.astype(int) + step) for step in (0, 1))
        seen = larger + (smaller - larger) * (index - below)

        level, middle = dot(w, seen)[:, None], dot(w, quantile)[:, None]
        white, centred = level / middle, quantile - middle
        white = white + (white == 0)
        slope = dot(w * centred, seen) / dot(w * centred, centred)
        stretch = xp.maximum(xp.minimum(slope[:, None] / white, m / VALUES_FOR_STRETCH), 1)
        slope = stretch * white
        centre, scale = edge_and_scale(length - k, xp.maximum(left, 1), beta)
        centre = centre**0.5
        edge = (level + slope * (centre * unit - middle)) * (1 + allowance / 2)
        scores = (s - edge) / (slope * unit * scale / (2 * centre))
        low = xp.maximum(edge - 2 * slope * ratio, 0)
        shrinkage = optimal_shrinkage(values, low, edge, scores)
        out = xp.where(number == 0, ramp(s - edge, 0, slope * ratio), component_weights(shrinkage))
        k = xp.minimum(out.sum(1, keepdims=True), m // 2)
        return k, Bulk(scores, shrinkage, stretch[:, 0], low[:, 0], edge[:, 0], state[1].plausible)

    none, zero = xp.zeros_like(values), xp.zeros_like(m[:, 0])
    return fold(refine, PASSES, (0 * m, Bulk(none, none, zero, zero, zero, zero == 0)))[1]


def has_no_bulk(spectrum: Eigenvalues, bulk: Bulk, rank: Array) -> Array:
    """True if the eigenvalues fall about as fast after the last component as before it.

    Those of a power law fall by the same factor each time that their index doubles. So may a few
    weak spikes on a bulk of the usual width.
    """
    xp, last = namespace(rank), spectrum.values.shape[1] - 1
    places = xp.stack([(rank - 1) // 2, rank, 2 * rank + 1], 1).clip(0, last)
    logs = xp.log(picked(spectrum.values, places) + 1e-30)
    steady = logs[:, 0] - logs[:, 1] < STEEPER * (logs[:, 1] - logs[:, 2])
    telling = rank >= xp.where(bulk.stretch > 1.15, 4, 10)
    return steady & telling & (2 * rank + 1 < spectrum.count)
