"""What the power functions share."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from rmtjax._arrays import Array, ArrayLike, as_floats, boundary, is_traced
from rmtjax._cache import compiled
from rmtjax.inference.planning._hurdles import as_design

# The chance of staying under each hurdle: (hurdles, effect, size), broadcast on the last axis.
Miss = Callable[[Array, Array, Array], Array]


def power_over(
    hurdles: np.ndarray,
    miss: Miss,
    size: ArrayLike,
    alpha: ArrayLike,
    *,
    name: str,
    effect: ArrayLike,
    null: float,
    limits: tuple[float, float],
) -> Array:
    """The power for `effect`, which lies in [low, high) and is `null` when there is none."""
    (effect,) = as_floats(**{name: effect})
    if np.iscomplexobj(effect):
        raise ValueError(f"{name} must be real.")
    if effect.ndim == 0 and not is_traced(effect) and not limits[0] <= effect < limits[1]:
        raise ValueError(
            f"{name} must be at least {limits[0]} and below {limits[1]}, not {effect}."
        )
    np.broadcast_shapes(effect.shape, hurdles.shape[:-1])
    design = [np.asarray(part, effect.dtype) for part in (hurdles, *as_design(n=size, alpha=alpha))]
    return boundary(_power)(effect, *design, miss=miss, null=null, limits=limits)


@compiled
def _power(
    effect: Array,
    hurdles: Array,
    size: Array,
    alpha: Array,
    *,
    miss: Miss,
    null: float,
    limits: Array,
) -> Array:
    valid = (limits[0] <= effect) & (effect < limits[1])
    missed, missed_if_null = (
        miss(hurdles, value[..., None], size[..., None]).mean(-1)
        for value in (jnp.where(valid, effect, null), jnp.asarray(null, effect.dtype))
    )
    # The level is known exactly, which takes the simulation's error out of small powers.
    power = 1 - missed * ((1 - alpha) / missed_if_null)
    return jnp.where(valid, jnp.clip(power, 0, 1), jnp.nan)
