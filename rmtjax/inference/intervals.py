"""Profile-likelihood intervals: the values of one spike that the others cannot make up for."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import epsilon, first, namespace, resized
from rmtjax._core.members import by_rank, iterate, take
from rmtjax.inference.ordered import LEAST_GAP, Problem, descend, objective
from rmtjax.inference.spiked_model import Evidence, geometry, loss

MOST_TRIALS = 30
# NumPy works on about this many array entries at a time, so that they stay in the cache.
ENTRIES_AT_ONCE = 2**16


class Estimate(NamedTuple):
    evidence: Evidence
    spikes: Array
    variance: Array
    z: Array  # the root of the deviance at an interval's ends


class End(NamedTuple):
    """One end of one spike's interval, to be found."""

    problem: Problem
    logs: Array  # of the fitted spikes and noise variance, over the level
    peak: Array  # the loss there
    spike: Array
    side: Array
    z: Array


class Search(NamedTuple):
    """Distances are in log, outwards from the estimate."""

    distance: Array
    inside: Array
    outside: Array
    trials_left: Array
    parameters: Array
    slope: Array  # of the loss


def profile_intervals(estimate: Estimate, beta: int) -> tuple[Array, Array]:
    """Each spike's two ends. None lies below the noise variance."""
    evidence, spikes, variance, _ = estimate
    xp, floor = namespace(spikes), variance[:, None, None]
    ends = (_implicit if is_jax(spikes) else _by_rank)(estimate, beta)
    ends = xp.maximum(xp.exp(ends) * evidence.level[:, None, None], floor)
    ends = xp.where(first(evidence.rank, spikes.shape[-1])[:, None], ends, floor)
    return ends[:, 0], ends[:, 1]


def _by_rank(estimate: Estimate, beta: int) -> Array:
    """The logs of the ends over the level, of shape (members, 2, spikes)."""
    xp, size = namespace(estimate.spikes), estimate.spikes.shape[-1]

    def solve(_: Array, estimate: Estimate, width: int) -> Array:
        count = 2 * width * len(estimate.z)
        step = max(1, ENTRIES_AT_ONCE // (width * (width + 40)))
        step = count if is_jax(estimate) else step
        parts = (xp.arange(start, min(start + step, count)) for start in range(0, count, step))
        found = [_find(_ends(estimate, index, width, beta), beta)[0] for index in parts]
        return resized(xp.concatenate(found).reshape(-1, 2, width), size)

    nothing = xp.stack([0 * estimate.spikes] * 2, 1)
    return by_rank(solve, nothing, estimate, estimate.evidence.rank, size)


def _ends(estimate: Estimate, index: Array, width: int, beta: int) -> End:
    """The problems at `index`, which counts through members, sides and spikes."""
    xp = namespace(estimate.spikes)
    evidence, spikes, variance, z = take(estimate, index // (2 * width))
    spike, side = index % width, (index // width % 2 * 2 - 1).astype(spikes.dtype)
    shape = geometry(evidence, width, beta)
    excess = xp.maximum(xp.log(spikes[:, :width] / variance[:, None]), LEAST_GAP)
    log_noise = xp.log(variance / evidence.level)
    logs = log_noise[:, None] + resized(excess, width + 1)
    problem = Problem(shape, spike)
    return End(problem, logs, loss(shape, log_noise, excess, beta)[0], spike, side, z)


def _own(end: End) -> Array:
    return namespace(end.logs).take_along_axis(end.logs, end.spike[:, None], -1)[:, 0]


def _find(end: End, beta: int) -> tuple[Array, Search]:
    """Newton's method on the root of the deviance, which is nearly straight, inside a bracket."""
    xp = namespace(end.logs)

    def furthest(end: End) -> Array:
        return xp.where(end.side < 0, _own(end) - end.logs[:, -1], 50)

    def trial(search: Search, end: End) -> Search:
        distance = search.distance
        held = _own(end) + end.side * distance
        before = first(end.spike, end.logs.shape[-1])
        logs = xp.where(before, *(f(end.logs, held[:, None]) for f in (xp.maximum, xp.minimum)))
        logs = xp.where(xp.arange(logs.shape[-1]) == end.spike[:, None], held[:, None], logs)
        best, _ = descend(end.problem, logs, beta, tolerance=0.01)  # the value settles early
        root, slope = xp.sqrt(2 * xp.maximum(best.value - end.peak, 0)), best.gradient[:, 0]
        within = root < end.z
        inside = xp.where(within, distance, search.inside)
        outside = xp.where(within, search.outside, distance)
        guess = distance + (end.z - root) * root / xp.maximum(end.side * slope, 1e-9)
        close = abs(root - end.z) < max(3e-3, 60 * epsilon(root) ** 0.5)
        sound = (inside <= guess) & (guess <= outside) & (root > 0.1 * end.z)
        fallback = xp.where(close, distance, xp.minimum((inside + outside) / 2, 2 * distance))
        guess = xp.minimum(
            xp.where(sound, xp.minimum(guess, 3 * distance), fallback), furthest(end)
        )
        done = close | (inside >= furthest(end)) | (outside - inside < 1e-4 * distance)
        left = xp.where(done, 0, search.trials_left - 1)
        return Search(guess, inside, outside, left, best.parameters, slope)

    zero = 0 * end.z
    start = xp.minimum(1.1 * end.z * end.problem.shape.samples**-0.5, furthest(end))
    trials = xp.where(end.spike < end.problem.shape.active.sum(-1), MOST_TRIALS, zero)
    search = Search(start, zero, zero + xp.inf, trials, end.logs, zero)
    search = iterate(trial, lambda search: search.trials_left > 0, search, end)
    return _own(end) + end.side * search.distance, search


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _implicit(estimate: Estimate, beta: int) -> Array:
    return _by_rank(estimate, beta)


@_implicit.defjvp
def _implicit_jvp(beta: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The deviance at an end stays the same as the data move; the other spikes are at a minimum."""
    xp, (count, size) = namespace(primals[0].spikes), primals[0].spikes.shape
    index = np.arange(2 * count * size)
    end = _ends(jax.lax.stop_gradient(primals[0]), xp.asarray(index), size, beta)
    found, search = _find(end, beta)

    def overshoot(estimate: Estimate) -> tuple[Array, Array]:
        end = _ends(estimate, xp.asarray(index), size, beta)
        value = objective(search.parameters, end.problem, beta)[0]
        return value - end.peak - end.z**2 / 2, end.logs[:, -1]

    drift, noise_drift = jax.jvp(overshoot, primals, tangents)[1]
    free = (found > end.logs[:, -1] + 10 * LEAST_GAP) & (search.slope != 0)
    change = xp.where(free, -drift / xp.where(free, search.slope, 1), noise_drift)
    return found.reshape(count, 2, size), change.reshape(count, 2, size)
