"""Spikes in order, as free parameters: one anchor, and the square roots of gaps in log.

Ties, and spikes at the noise level, are then interior points. In a fit the anchor is the log of
the noise variance. In a profile it is that of the spike held, and the last gap spans all the way
from it to the noise: the noise is far better known than a spike, and must not move with each gap.
"""

from typing import Any, NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, matmul, namespace
from rmtjax.inference.optimise import Point, minimise
from rmtjax.inference.spiked_model import Geometry, diagonal_matrix, loss, prepend

LEAST_GAP = 1e-6


class Problem(NamedTuple):
    shape: Geometry
    held: Array  # the spike whose profile is taken, or -1


def _moves(active: Array, held: Array, dtype: Any) -> Array:
    """Row q is how the logs of the noise variance, and of each spike, move with gap q."""
    xp, size = namespace(active), active.shape[-1]
    gap, spike, held = xp.arange(size)[:, None], xp.arange(-1, size), held[..., None, None]
    last = gap == active.sum(-1)[..., None, None] - 1
    raised, lowered = (spike >= 0) & (spike <= gap), xp.where(last, spike < 0, spike > gap)
    moves = xp.where((held < 0) | (gap < held), raised.astype(dtype), -lowered.astype(dtype))
    return moves * active[..., None]


def unpack(parameters: Array, active: Array, held: Array) -> tuple[Array, Array]:
    """The log of the noise variance, and of each spike's ratio to it."""
    xp, moves = namespace(parameters), _moves(active, held, parameters.dtype)
    logs = matmul(parameters[..., None, 1:] ** 2 + LEAST_GAP, moves)[..., 0, :]
    excess = xp.maximum(logs[..., 1:] - logs[..., :1], LEAST_GAP / 2)
    return parameters[..., 0] + logs[..., 0], active * excess


def objective(parameters: Array, problem: Problem, beta: int) -> tuple[Array, Array, Array]:
    (shape, held), xp = problem, namespace(parameters)
    log_noise, excess = unpack(parameters, shape.active, held)
    value, gradient, hessian = loss(shape, log_noise, xp.where(shape.active, excess, 1), beta)
    moves = _moves(shape.active, held, value.dtype)
    moves = xp.concatenate([xp.ones_like(parameters[..., None, :]), moves], -2)
    by_gap = dot(moves, gradient[..., None, :])
    stretch = prepend(xp.ones_like(value), 2 * parameters[..., 1:])
    moves, bent = moves * stretch[..., None], 2 * by_gap * (xp.arange(by_gap.shape[-1]) > 0)
    return value, by_gap * stretch, matmul(matmul(moves, hessian), moves.mT) + diagonal_matrix(bent)


def descend(
    problem: Problem, logs: Array, beta: int, optimizer: Any = None, tolerance: float = 1e-4
) -> tuple[Point, Array]:
    """Minimise the loss from descending `logs`: of the spikes, then of the noise variance."""
    (shape, held), xp = problem, namespace(logs)
    samples, noise_samples = shape.samples[:, None], shape.noise_samples[:, None]
    anchor = xp.take_along_axis(logs, held[:, None] % logs.shape[1], 1)
    to_noise = _moves(shape.active, held, logs.dtype)[..., 0] != 0
    gaps = xp.where(to_noise, anchor - logs[:, -1:], logs[:, :-1] - logs[:, 1:])
    # A root of zero is always a stationary point, so start a little way from it.
    gaps = shape.active * xp.maximum(gaps, 0.25 * samples**-0.5)
    curvature = 4 * gaps * xp.where(to_noise, noise_samples, samples) + samples**0.5
    scale = prepend((held < 0) * shape.noise_samples**-0.5, shape.active * curvature**-0.5)
    start = prepend(anchor[:, 0], xp.sqrt(gaps))
    return minimise(
        lambda x, fixed: objective(x, fixed, beta), start, scale, problem, optimizer, tolerance
    )
