"""The power of the largest-root test against one spike, and the sample size that gives it."""

import functools
import math

import numpy as np
from scipy.special import ndtri

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_traced
from rmtjax._core.either import namespace
from rmtjax.laws.spiked_tracy_widom import LEAST_W, SpikedTracyWidom
from rmtjax.laws.tracy_widom import TracyWidom
from rmtjax.planning._effects import Effect, special
from rmtjax.planning._hurdles import as_design, for_each_design, wishart_hurdles

# From here Wilson and Hilferty's cube root gives the chi-square cdf within 1e-4.
LEAST_DOF_FOR_CUBE_ROOT = 128
# From here the limit law errs by less than the simulation does, which is about 0.002.
LEAST_SIZE_FOR_THE_LIMIT = 10**7
LARGEST_SAMPLE = 10**12


def power(spike: ArrayLike, dof: ArrayLike, p: ArrayLike, alpha: ArrayLike = 0.05) -> Array:
    """The chance that the largest eigenvalue is significant, given one spike over unit noise.

    That is P(l1 > t), where t is the exact upper `alpha` point of l1 for real white noise of known
    variance (Johnstone 2007). It is within 0.01 at any size, on either side of the transition at
    spike = 1 + sqrt(p / dof). Arguments broadcast. The result is differentiable in `spike`, the
    one argument that may be traced.

    >>> print(f"{power(spike=3, dof=10, p=10):.2f}")
    0.47
    """
    dof, p, alpha = as_design(dof=dof, p=p, alpha=alpha)
    is_large = np.minimum(dof, p) >= LEAST_SIZE_FOR_THE_LIMIT
    small_dof, small_p = (np.where(is_large, 1, size) for size in (dof, p))
    hurdles = for_each_design(wishart_hurdles, dof=small_dof, p=small_p, alpha=alpha)
    effect = Effect("spike", low=0, null=1, high=math.inf, miss=_miss)
    simulated = effect.power(spike, hurdles, small_dof[..., None], alpha)
    if not is_large.any():
        return simulated
    xp, limit = namespace(simulated), _limit_power(as_floats(spike=spike)[0], dof, p, alpha)
    return xp.where(is_large & ~xp.isnan(simulated), limit, simulated)[()]


def _limit_power(spike: Array, dof: Array, p: Array, alpha: Array) -> Array:
    """The tail of `SpikedTracyWidom` beyond the critical value."""
    xp, least = namespace(spike), float(np.finfo(spike.dtype).eps)
    root = xp.sqrt(xp.clip((spike - 1) * np.sqrt(dof / p), least**2, least**-2))
    w = (dof**-0.5 + p**-0.5) ** (-2 / 3) * (1 / root - root)
    return SpikedTracyWidom(xp.maximum(w, LEAST_W)).sf(TracyWidom().isf(alpha))


def _miss(hurdles: Array, spike: Array, dof: Array) -> Array:
    """P(spike chi2(dof) < hurdle)."""
    xp, functions, dof = namespace(spike), special(spike), dof[..., 0]
    ratio = hurdles / dof / xp.maximum(spike, 1e-10)
    few, variance = dof < LEAST_DOF_FOR_CUBE_ROOT, 2 / (9 * dof)
    exact = functions.gammainc(xp.where(few, dof / 2, 1), xp.where(few, ratio * dof / 2, 1))
    return xp.where(few, exact, functions.ndtr((xp.cbrt(ratio) - 1 + variance) / xp.sqrt(variance)))


def sample_size(
    spike: ArrayLike, p: ArrayLike, power: ArrayLike = 0.8, alpha: ArrayLike = 0.05
) -> Array:
    """The fewest degrees of freedom that detect `spike` with this power. Centring costs one more.

    Where no size can do it, a single request raises `ValueError`, and a member of an array is
    infinite (or NaN, if its spike or power makes no sense).

    >>> dof = sample_size(spike=3, p=10)
    >>> bool(power(3, dof - 1, 10) < 0.8 <= power(3, dof, 10))
    True
    """
    if is_traced(spike, power):
        raise ValueError("A sample size is a whole number found by search, and cannot be traced.")
    numbers = [np.asarray(number) for number in as_floats(spike=spike, power=power)]
    if np.iscomplexobj(numbers[0]):
        raise ValueError("spike and power must be real.")
    request = np.broadcast_arrays(*numbers, *as_design(p=p, alpha=alpha))
    sizes = np.vectorize(_least_dof, [float])(*request)
    if sizes.ndim:
        return sizes
    if np.isnan(sizes):
        raise ValueError(f"spike must be positive and power between 0 and 1, not {spike}, {power}.")
    if np.isinf(sizes) and spike <= 1:
        raise ValueError(
            f"No sample size can detect a spike of {spike}. A spike is a population eigenvalue, "
            "noise included, so it must exceed 1."
        )
    if np.isinf(sizes):
        raise ValueError(f"No sample size up to {LARGEST_SAMPLE:.0e} gives power {power} here.")
    return int(sizes)


def _least_dof(spike: float, target: float, p: float, alpha: float) -> float:
    from scipy.optimize import brentq

    if not (0 < spike < math.inf and 0 < target <= 1):
        return math.nan
    if spike <= 1 or target == 1:
        return math.inf

    @functools.cache
    def excess(dof: int) -> float:
        reached = power(spike, dof, p, alpha) if dof else 0
        return np.clip(ndtri(reached) - ndtri(target), -10, 10)  # nearly linear, for the search

    low = high = min(math.ceil((p**0.5 + 3) ** 2 / (spike - 1) ** 2), LARGEST_SAMPLE)
    while excess(low) >= 0:
        low, high = low // 2, low
    while excess(high) < 0:
        if high == LARGEST_SAMPLE:
            return math.inf
        low, high = high, min(2 * high, LARGEST_SAMPLE)
    dof = round(brentq(lambda dof: excess(round(dof)), low, high, xtol=0.5))
    while excess(dof) < 0:
        dof += 1
    while excess(dof - 1) >= 0:
        dof -= 1
    return dof
