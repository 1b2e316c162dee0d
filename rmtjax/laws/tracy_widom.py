"""The Tracy-Widom laws, from the tables that tools/tracy_widom_tables.py writes."""

import functools
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from rmtjax._core.arrays import Array
from rmtjax._core.either import constant, namespace
from rmtjax.laws._law import Law, sigmoid
from rmtjax.laws._parameters import one_of

LOGIT, LOG_DENSITY = 0, 1


class TracyWidom(Law):
    """The limit law of the centred and scaled largest eigenvalue.

    With q the solution of q'' = s q + 2 q^3 that follows Ai(s) as s grows,

        F2(s) = exp(-int_s^inf (x - s) q(x)^2 dx),   F1(s)^2 = F2(s) exp(-int_s^inf q(x) dx).

    `beta` is 1 for real, 2 for complex and 4 for quaternion entries (the scaling whose mean is
    -2.3069). Tracy and Widom (1994, 1996).

    >>> print(f"{TracyWidom().isf(0.05):.4f} {TracyWidom().logsf(200):.2f}")
    0.9793 -1891.55
    """

    _static = ("beta",)

    def __init__(self, beta: int = 1) -> None:
        self.beta = one_of(beta, "beta", (1, 2, 4))

    def _support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def _typical(self) -> Array:
        return self._moments()[0]

    def _moments(self) -> tuple[Array, Array]:
        mean, variance = _tables()[f"moments{self.beta}"].tolist()
        return mean, variance

    def _logit(self, x: Array) -> Array:
        return _whole_line(x, self.beta, LOGIT)

    def _log_density(self, x: Array) -> Array:
        return _whole_line(x, self.beta, LOG_DENSITY)

    # These three underflow before the table ends, so they need no tail series.

    def _pdf(self, x: Array) -> Array:
        return jnp.exp(_tabulated(x, self.beta, LOG_DENSITY))

    def _cdf(self, x: Array) -> Array:
        return sigmoid(_tabulated(x, self.beta, LOGIT))

    def _sf(self, x: Array) -> Array:
        return sigmoid(-_tabulated(x, self.beta, LOGIT))


@functools.cache
def _tables() -> dict[str, np.ndarray]:
    with (resources.files(__package__) / "tracy_widom.npz").open("rb") as file:
        return dict(np.load(file))


def _tabulated(s: Array, beta: int, function: int) -> Array:
    """The polynomial piece that holds s; constant beyond the table."""
    pieces = _tables()[f"pieces{beta}"][function].astype(s.dtype)
    low, high = _tables()["range"].tolist()
    width = (high - low) / len(pieces)
    xp = namespace(s)
    s = xp.where(s < low, low, xp.where(s > high, high, s))  # clip halves the slope at its ends
    piece = xp.minimum(xp.floor((s - low) / width), len(pieces) - 1)
    offset = s - (low + (constant(piece) + 0.5) * width)
    # One lookup for each power: XLA fuses these, but would write whole rows out to memory.
    index = piece.astype(np.int32)
    coefficients = (xp.take(column, index, mode="clip") for column in pieces.T[::-1])
    return functools.reduce(lambda total, c: total * offset + c, coefficients)


def upper_tail(s: Array, beta: int) -> Array:
    """`TracyWidom(beta).sf(s)` of an array, unchecked. NumPy's needs no compiled program."""
    logit = _tabulated(s, beta, LOGIT)
    return sigmoid(-logit) if isinstance(s, jax.Array) else expit(-logit)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _whole_line(s: Array, beta: int, function: int) -> Array:
    low, high = _tables()["range"].tolist()
    beyond = (s < low) | (s > high)
    # The cap keeps the cube, and its derivative, finite.
    size = jnp.where(beyond, jnp.minimum(jnp.abs(s), float(jnp.finfo(s.dtype).max) ** 0.33), high)
    r = size * jnp.sqrt(size)
    left, right = _tables()[f"tails{beta}"][function].tolist()
    c = [jnp.where(s < 0, a, b).astype(s.dtype) for a, b in zip(left, right, strict=True)]
    inverse = 1 / r
    falling = functools.reduce(lambda total, term: total * inverse + term, c[:2:-1])
    series = c[0] * jnp.log(r) + (c[1] * r + c[2]) * r + falling
    return jnp.where(beyond, series, _tabulated(s, beta, function))
