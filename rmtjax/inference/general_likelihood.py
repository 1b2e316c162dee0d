"""An approximate likelihood of a spectrum, for any population eigenvalues.

The exact one needs an integral over rotations that nobody can evaluate. This one compares counts.
With l the sample eigenvalues, t the population's, n the degrees of freedom and z off the real axis,

    w = 1 + sum(l / (z - l)) / n,     u = z / w,

the Marchenko-Pastur equation says that sum log(1 - t / u) is estimated by

    sum log(1 - l / z) - n (w - 1 - log w) + (1 / beta - 1 / 2) log u'(z).

The error is nearly Gaussian, with covariance (2 / beta) log((u1 - u2) / (z1 - z2)) between two
points (Bai and Silverstein 2004). The imaginary part is pi times a smoothed count of the t above
|u|. One z is put above each sample eigenvalue, and its residual is the log of the factor by which
the population must be scaled for its count to agree. Unlike a difference of counts, that keeps
growing as a population eigenvalue moves away, and so leads an optimiser home from afar.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, is_traced, matmul
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax._core.either import epsilon
from rmtjax.inference.likelihoods import checked_arrays
from rmtjax.linalg import Spectrum, matrix_function

MOST_POINTS = 128
# In units of an eigenvalue's own scatter: how far z is from the axis, for the limit laws to hold.
HEIGHT = 5.0
# In the same units: the least error that a residual is allowed, since the covariance is estimated.
LEAST_ERROR = 0.4
# A square table's last few eigenvalues are too near zero for any limit law.
LEAST_REMAINING = 3
# Standard errors, past which the log density falls linearly. A Gaussian's tails would overstate
# the evidence, and their steep gradients stall Adam.
GAUSSIAN_UP_TO = 25.0
MOST_STEPS = 100


class Counts(NamedTuple):
    """What the sample says of the population, at each point u."""

    log_radius: Array
    angle: Array
    count: Array
    precision: Array  # of the residuals


@boundary
def general_log_likelihood(spectrum: Spectrum, population: ArrayLike) -> Array:
    """The log likelihood of any `population` eigenvalues, up to a term that the data alone decide.

    `population` has shape `(..., p)`, in any order and with ties allowed. The value is finite and
    smooth wherever they are positive, so a model of them can be fitted by gradient descent, and its
    curvature gives standard errors. It is a Gaussian approximation, accurate near the maximum:
    compare it between populations, and not with the other likelihoods.

    >>> falling = 1 / np.arange(1, 101)
    >>> data = rj.spectrum(np.random.default_rng(0).normal(size=(400, 100)) * falling**0.5)
    >>> exponents = np.array([0.9, 1.0, 1.1])
    >>> print(exponents[general_log_likelihood(data, falling ** exponents[:, None]).argmax()])
    1.0
    """
    values, dof, p, population = checked_arrays(spectrum, population=population)
    if not population.ndim or (not is_traced(p) and (np.asarray(p) != population.shape[-1]).any()):
        raise ValueError(
            "population must list the eigenvalues of all p variables along its last axis, but has "
            f"shape {population.shape}, and p is {p}."
        )
    return _general(values, dof, p, population, beta=spectrum.beta)


@compiled
def _general(values: Array, dof: Array, p: Array, population: Array, *, beta: int) -> Array:
    counts = jnp.vectorize(
        functools.partial(_sample_counts, p=population.shape[-1], beta=beta),
        signature="(m),()->(k),(k),(k),(k,k)",
    )(values, dof)
    value = jnp.vectorize(_log_density, signature="(p),(k),(k),(k),(k,k)->()")(population, *counts)
    sound = ((population > 0) & (population < np.inf)).all(-1) & (p == population.shape[-1])
    return jnp.where(sound, value, np.nan)


def _log_density(population: Array, *fields: Array) -> Array:
    counts = Counts(*fields)
    residuals = _log_factors(jnp.log(population), counts)
    square = matmul(residuals, matmul(counts.precision, residuals))
    return -square / (1 + jnp.sqrt(1 + square / GAUSSIAN_UP_TO**2))


def _sharpened(function: Callable[[Array], Array], z: Array, step: Array) -> Array:
    """Extrapolated along `step` to the axis. Otherwise the smoothing has Cauchy's tails, and the
    bulk would swamp the count at a lone eigenvalue."""
    value, change = jax.jvp(function, (z,), (step,))
    return value - change


def _sample_counts(values: Array, dof: Array, *, p: int, beta: int) -> tuple[Array, ...]:
    places, shares = _places(len(values))
    top, values = values[0], values / values[0]
    # Of an eigenvalue at rounding level, as a constant column gives, only its smallness is known.
    exists = values > 4 * epsilon(values)
    least = jnp.min(jnp.where(exists, values, 1))
    below = jnp.maximum(values[places], least)
    # A wide table's eigenvalues scatter less, but for their part above the lowest.
    remaining = jnp.maximum(jnp.maximum(dof, p) - places, 1)
    scatter = jnp.maximum(remaining**-0.5, (1 - least / below) / jnp.sqrt(dof))
    z = below * jnp.exp(1j * jnp.arctan(HEIGHT * scatter))

    def ratios(z: Array) -> Array:
        return values / (z[:, None] - values)

    def excess(z: Array) -> Array:  # w - 1
        return ratios(z).sum(-1) / dof

    def stretch(z: Array) -> Array:  # u'(z) - 1
        return (jnp.sum(ratios(z) ** 2, -1) / dof - excess(z) ** 2) / (1 + excess(z)) ** 2

    def log_determinant(z: Array) -> Array:
        bias = (1 / beta - 1 / 2) * jnp.log1p(stretch(z))
        sample = jnp.log1p(-values / z[:, None]).sum(-1)
        return sample - dof * (excess(z) - jnp.log1p(excess(z))) + bias

    def kernel(first: Array, second: Array) -> Array:
        a, b = excess(first)[:, None], excess(second)
        products = matmul(ratios(first), ratios(second).T) / dof
        return 2 / beta * jnp.log1p((products - a * b) / ((1 + a) * (1 + b)))

    u = z / (1 + excess(z))
    step = 1j * jnp.angle(u) * u / (1 + stretch(z))
    both, steps = (jnp.concatenate([part.conj(), part]) for part in (z, step))
    moments = _sharpened(lambda z: _sharpened(lambda y: kernel(z, y), both, steps), z, step).real
    covariance = jnp.subtract(*jnp.split(moments, 2, axis=1)) / 2
    slope = -dof * _sharpened(excess, z, step).imag
    floor = LEAST_ERROR * scatter * (2 / beta / shares) ** 0.5
    used = exists[places] & ((remaining > LEAST_REMAINING) | (places == 0))
    weights = used / floor
    scale = jnp.where(used, weights / slope, 0)
    relative = covariance * scale * scale[:, None]
    inverse = matrix_function((relative + relative.T) / 2, _floored_reciprocal)
    count = _sharpened(log_determinant, z, step).imag
    return jnp.log(abs(u)) + jnp.log(top), jnp.angle(u), count, inverse * weights * weights[:, None]


def _floored_reciprocal(variance: Array) -> Array:
    return jax.lax.rsqrt(1 + variance**2)


def _places(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Which eigenvalues get a point, all at either end, and how many each stands for."""
    places = np.arange(size)
    if size > MOST_POINTS:
        spread = np.sin(np.linspace(0, np.pi / 2, MOST_POINTS)) ** 2
        places = np.arange(MOST_POINTS) + np.round(spread * (size - MOST_POINTS)).astype(int)
    return places, np.gradient(np.r_[-1, places, size])[1:-1]


def _log_factors(log_population: Array, counts: Counts) -> Array:
    """The s at each point with which exp(s) times the population has the sample's count."""
    angle, whole = counts.angle[:, None], np.pi * len(log_population)
    eps = epsilon(angle)
    reach = -np.log(eps).item()  # further out, a count is 0 or 1 to rounding
    target = jnp.clip(counts.count, eps, whole * (1 - eps))

    def miss(s: Array) -> Array:
        y = jnp.clip(log_population + (s - counts.log_radius)[:, None], -reach, reach)
        x, gap = jnp.exp(y), 2 * jnp.sin(angle / 2) ** 2
        turn = jnp.arctan2(x * jnp.sin(angle), gap * x - jnp.expm1(y))
        change = x * (gap + jnp.expm1(y)) / (jnp.expm1(y) ** 2 + 2 * gap * x)
        return jnp.sum(turn + angle * change, -1) - target

    def search(miss: Callable[[Array], Array], start: Array) -> Array:
        def improve(state: tuple[Array, ...]) -> tuple[Array, ...]:
            s, low, high, done, steps = state
            value, slope = jax.jvp(miss, (s,), (jnp.ones_like(s),))
            low, high = jnp.where(value < 0, s, low), jnp.where(value < 0, high, s)
            newton = s - value / slope
            close = ~(abs(newton - s) > eps**0.5 * counts.angle)
            new = jnp.where(close | (low < newton) & (newton < high), newton, (low + high) / 2)
            return jnp.where(done, s, new), low, high, done | close | (new == s), steps + 1

        low = counts.log_radius - log_population.max() - reach
        high = counts.log_radius - log_population.min() + reach
        state = jnp.clip(start, low, high), low, high, jnp.zeros(start.shape, bool), 0
        return jax.lax.while_loop(lambda s: ~s[3].all() & (s[4] < MOST_STEPS), improve, state)[0]

    return jax.lax.custom_root(
        miss, jnp.zeros_like(target), search, lambda linear, y: y / linear(jnp.ones_like(y))
    )
