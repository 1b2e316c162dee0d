"""What the power functions share."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from rmtjax._arrays import Array, ArrayLike, as_floats, boundary, is_traced
from rmtjax._cache import compiled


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
        np.broadcast_shapes(value.shape, hurdles.shape[:-1])
        design = [np.asarray(part, value.dtype) for part in (hurdles, given, alpha)]
        return boundary(_power)(value, *design, effect=self)


@compiled
def _power(value: Array, hurdles: Array, given: Array, alpha: Array, *, effect: Effect) -> Array:
    valid = (effect.low <= value) & (value < effect.high)
    missed, missed_if_null = (
        effect.miss(hurdles, size[..., None], given[..., None, :]).mean(-1)
        for size in (jnp.where(valid, value, effect.null), jnp.asarray(effect.null, value.dtype))
    )
    # The level is known exactly, which takes the simulation's error out of small powers.
    power = 1 - missed * ((1 - alpha) / missed_if_null)
    return jnp.where(valid, jnp.clip(power, 0, 1), jnp.nan)
