"""Spikes in order, as free parameters: one anchor, and the square roots of the gaps in log.

The anchor is the log of the noise variance, or of the spike whose profile is being taken. Ties,
and spikes at the noise level, are then interior points.
"""

from typing import Any, NamedTuple

from rmtjax._arrays import Array
from rmtjax.inference._members import dot, matmul, namespace
from rmtjax.inference.optimise import Point, minimise
from rmtjax.inference.spiked_model import Geometry, diagonal_matrix, loss, prepend

LEAST_GAP = 1e-6


class Problem(NamedTuple):
    shape: Geometry
    below: Array  # (size,): the gaps that lie between the anchor and the noise


def unpack(parameters: Array, active: Array, below: Array) -> tuple[Array, Array]:
    """The log of the noise variance, and of each spike's ratio to it."""
    xp = namespace(parameters)
    gaps = active * (parameters[..., 1:] ** 2 + LEAST_GAP)
    excess = xp.cumsum(gaps[..., ::-1], -1)[..., ::-1]
    return parameters[..., 0] - (gaps * below).sum(-1), excess


def objective(parameters: Array, problem: Problem, beta: int) -> tuple[Array, Array, Array]:
    (shape, below), xp = problem, namespace(parameters)
    log_noise, excess = unpack(parameters, shape.active, below)
    value, gradient, hessian = loss(shape, log_noise, xp.where(shape.active, excess, 1), beta)
    # Row q is how (log v, log ell) move with the anchor, if q = 0, and otherwise with gap q.
    place = xp.arange(parameters.shape[-1])
    raised = ((place > 0) & (place <= place[1:, None])).astype(value.dtype)
    moves = (raised - below[..., None]) * shape.active[..., None]
    moves = xp.concatenate([xp.ones_like(parameters[..., None, :]), moves], -2)
    by_gap = dot(moves, gradient[..., None, :])
    stretch = prepend(xp.ones_like(value), 2 * parameters[..., 1:])
    moves = moves * stretch[..., None]
    hessian = matmul(matmul(moves, hessian), moves.mT) + diagonal_matrix(2 * by_gap * (place > 0))
    return value, by_gap * stretch, hessian


def descend(
    problem: Problem,
    anchor: Array,
    logs: Array,
    beta: int,
    *,
    hold_anchor: bool = False,
    optimizer: Any = None,
) -> tuple[Point, Array]:
    """Minimise the loss from descending `logs`: of the spikes, then of the noise variance."""
    (shape, below), xp = problem, namespace(logs)
    samples, noise_samples = shape.samples[..., None], shape.noise_samples[..., None]
    gaps = logs[..., :-1] - logs[..., 1:]
    # A root of zero is always a stationary point, so start a little way from it.
    gaps = shape.active * xp.maximum(gaps, 0.25 * samples**-0.5)
    moved = xp.where(below, noise_samples, samples)
    scale = shape.active * (4 * gaps * moved + samples**0.5) ** -0.5
    scale = prepend((not hold_anchor) * shape.noise_samples**-0.5, scale)
    start = prepend(anchor, xp.sqrt(gaps))
    return minimise(lambda x, fixed: objective(x, fixed, beta), start, scale, problem, optimizer)
