"""The integral over a spike's unknown direction: log E exp(-sum of x[i] |u[i]|^2).

u is uniform on a sphere. Beside one coordinate with x = 0, there are `half[i] / own` with the
value x[i] >= 0, where `own` is beta / 2. With H = own + sum(half), the mean is

    Gamma(H) / (2 pi i) * integral of exp(z) z^-own prod (z + x[i])^-half[i] dz.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, fold, namespace
from rmtjax.laws._special import stirling_series

SADDLE_STEPS = 4
# For real and complex data: a least-squares fit to the exact integral across the phase transition.
TRANSITION_TERMS = {0.5: (0.333, 0.578), 1.0: (0.586, 0.558)}
NODES, NODE_SPACING = 48, 0.11


def saddle_point(x: Array, half: Array, own: float) -> Array:
    """The z > 0 with own / z + sum(half / (z + x)) = 1.

    Each step replaces the sum by the single pole that matches it and its slope.
    """
    xp = namespace(x)
    total = half.sum(-1)

    def improve(_: Array, z: Array) -> Array:
        y = z[..., None] / (z[..., None] + x)
        weighted = half * y
        height = weighted.sum(-1)
        ratio = height / dot(weighted, y)
        pole = z * (ratio - 1)
        middle = (own + height * ratio - pole) / 2
        root = abs(middle) + xp.sqrt(xp.maximum(middle**2 + own * pole, 0))
        return xp.where(middle > 0, root, own * pole / root)

    return fold(improve, SADDLE_STEPS, own + xp.maximum(total - dot(half, x) / total, 0))


def _peak(z: Array, x: Array, half: Array, own: float) -> tuple[Array, Array]:
    """H, and the log of the integrand at z less its value when x = 0."""
    xp = namespace(x)
    total = own + half.sum(-1)
    logs = xp.log((z[..., None] + x) / total[..., None])
    return total, z - total - own * xp.log(z / total) - dot(half, logs)


def saddle_expansion(x: Array, half: Array, own: float) -> tuple[Array, Array, Array]:
    """The log integral, and its first two derivatives in the log of a factor on all of x.

    It is a saddle-point expansion in the third and fourth cumulants, exact for a strong spike. Up
    to a constant it is within 0.04 of `log_sphere_integral`, at a small part of the cost.
    """
    xp = namespace(x)
    z = saddle_point(x, half, own)
    total, peak = _peak(z, x, half, own)
    y = z[..., None] / (z[..., None] + x)
    power = half * y
    peak_slope = -dot(power, x) / z
    power = power * y
    second = own + power.sum(-1)
    peak_bend = -dot(power, x) / second
    # With S(k) = sum of half / (z + x)^k, these are S(k + 2) / S(2)^(k + 1).
    ratios = []
    for k in range(1, 5):
        power = power * y
        ratios.append((own + power.sum(-1)) / second * (z / second) ** k)
    a, b, c, d = ratios
    da, db, dc = 3 * b + a - 4 * a * a, 4 * c + 2 * b - 6 * a * b, 5 * d + 3 * c - 8 * a * c
    dda, ddb = 3 * db + da - 8 * a * da, 4 * dc + 2 * db - 6 * (a * db + b * da)

    curvature, growth = second / z**2, 2 * (a - 1)

    def times_curvature(q: Array, dq: Array, ddq: Array) -> list[Array]:
        changes = q, growth * q + dq, (growth**2 + 2 * da) * q + 2 * growth * dq + ddq
        return [curvature * change for change in changes]

    # u vanishes for a Gaussian or a gamma integrand; for those, the term in v is Stirling's.
    v = times_curvature(a * a, 2 * a * da, 2 * (da * da + a * dda))
    u = [whole - part for whole, part in zip(times_curvature(b, db, ddb), v, strict=True)]
    uv = u[0] * v[0], u[1] * v[0] + u[0] * v[1], u[2] * v[0] + 2 * u[1] * v[1] + u[0] * v[2]
    stirling = math.lgamma(own) - (own - 0.5) * math.log(own) + own - math.log(2 * math.pi) / 2
    linear, mixed = TRANSITION_TERMS[own]
    leading = peak - xp.log(curvature * total) / 2, peak_slope + 1 - a, peak_bend - da
    value, slope, bend = (
        leading[order] + linear * u[order] + mixed * uv[order] - own * stirling * v[order]
        for order in range(3)
    )
    return value, slope, bend


def log_sphere_integral(x: Array, half: Array, own: float) -> Array:
    """By the trapezoid rule on a hyperbola through the saddle point, to about 1e-9.

    The hyperbola leaves at 112.5 degrees, midway in the sector where every factor decays.
    """
    z = jax.lax.stop_gradient(saddle_point(x, half, own))  # any path gives the same integral
    total, peak = _peak(z, x, half, own)
    x = jnp.concatenate([jnp.zeros_like(x[..., :1]), x], -1)
    half = jnp.concatenate([jnp.full_like(x[..., :1], own), half], -1)
    inverse = 1 / (z[..., None] + x)
    width = jax.lax.stop_gradient(dot(half, inverse**2) ** -0.5)[..., None]

    t, lean = NODE_SPACING * (np.arange(NODES) + 0.5), np.tan(np.pi / 8)
    left, up, left_rate, up_rate = (
        width * part.astype(x.dtype)
        for part in (lean * (1 - np.cosh(t)), np.sinh(t), -lean * np.sinh(t), np.cosh(t))
    )
    re, im = (part[..., None] * inverse[..., None, :] for part in (left, up))
    size = left - dot(half[..., None, :], jnp.log1p(re * (2 + re) + im * im)) / 2
    angle = up - dot(half[..., None, :], jnp.arctan2(im, 1 + re))
    area = dot(jnp.exp(size), up_rate * jnp.cos(angle) + left_rate * jnp.sin(angle))
    gaussian = NODE_SPACING * (2 / math.pi / total) ** 0.5
    return peak + stirling_remainder(total) + jnp.log(gaussian * area)


def stirling_remainder(x: Array) -> Array:
    """log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, without the cancellation."""
    direct = gammaln(x) - (x - 0.5) * jnp.log(x) + x - math.log(2 * math.pi) / 2
    return jnp.where(x < 15, direct, stirling_series(x))
