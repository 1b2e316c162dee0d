"""What the power functions share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.scipy.special
import numpy as np
import scipy.special

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_jax, is_traced
from rmtjax._core.cache import compiled
from rmtjax._core.devices import boundary
from rmtjax._core.either import namespace

# So many take NumPy less time than a new shape takes to compile, and little memory.
MOST_POWERS_UNCOMPILED = 256


class Effect(NamedTuple):
    """A kind of effect, from `low` to just below `high`."""

    name: str
    low: float
    null: float
    high: float
    # The chance of staying under each hurdle, from (hurdles, effect, what else is given).
    miss: Callable[[Array, Array, Array], Array]

    def power(self, value: ArrayLike, hurdles: Array, given: ArrayLike, alpha: ArrayLike) -> Array:
        """`hurdles` and `given` have one axis of their own, after the design's."""
        (value,) = as_floats(**{self.name: value})
        is_single = value.ndim == 0 and not is_traced(value)
        if np.iscomplexobj(value) or (is_single and not self.low <= value < self.high):
            raise ValueError(
                f"{self.name} must be real, at least {self.low} and below {self.high}, not {value}."
            )
        count = math.prod(np.broadcast_shapes(value.shape, hurdles.shape[:-1]))
        design = [
            np.asarray(part, value.dtype) for part in (hurdles, given, *as_floats(alpha=alpha))
        ]
        if is_jax(value) or count > MOST_POWERS_UNCOMPILED:
            return boundary(_compiled_power)(value, *design, effect=self)
        return _power(value, *design, effect=self)[()]


def special(array: Array) -> Any:
    """SciPy's special functions, or JAX's."""
    return jax.scipy.special if is_jax(array) else scipy.special


def _power(value: Array, hurdles: Array, given: Array, alpha: Array, *, effect: Effect) -> Array:
    xp, valid = namespace(value), (effect.low <= value) & (value < effect.high)
    missed, missed_if_null = (
        effect.miss(hurdles, size[..., None], given[..., None, :]).mean(-1)
        for size in (xp.where(valid, value, effect.null), xp.asarray(effect.null, value.dtype))
    )
    # The level is known exactly, which takes the simulation's error out of small powers.
    power = 1 - missed * ((1 - alpha) / missed_if_null)
    return xp.where(valid, xp.clip(power, 0, 1), xp.nan)


_compiled_power = compiled(_power)
