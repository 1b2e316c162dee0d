"""What the laws of the largest root share.

Their sizes are values here, and only a rounded-up capacity is static, so that one compiled
program serves many sizes.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, is_jax
from rmtjax._core.either import namespace
from rmtjax.laws import _uncompiled
from rmtjax.laws._law import Law, LogitLaw, log_sigmoid
from rmtjax.laws._left_tail import left_logit
from rmtjax.laws._right_tail import right_logit
from rmtjax.laws._weights import Weight
from rmtjax.laws.tracy_widom import TracyWidom

METHODS = ("auto", "exact", "tracy-widom")
LARGEST_EXACT_SIZE = 2048
LEAST_CAPACITY = 32
VALUES_AT_ONCE_ON_AN_ACCELERATOR = 1024


class Root(LogitLaw):
    """The largest of `size` points, whose density is prod |x_i - x_j|^beta times a weight each.

    That weight is w for complex data and sqrt(w / sigma) for real; w has the exponents a and b.
    """

    _leaves: ClassVar = {"size": 0, "a": 0, "b": 0}
    _static = ("beta", "capacity")
    _always_stacked = True

    def __init__(self, size: Array, a: Array, b: Array, beta: int, exact_up_to: int) -> None:
        """With `exact_up_to` 0 the law is the Tracy-Widom approximation."""
        self.size, self.a, self.b, self.beta = size, a, b, beta
        self.capacity = LEAST_CAPACITY if exact_up_to else 0
        while self.capacity < exact_up_to:
            self.capacity *= 4 if self.capacity < LARGEST_EXACT_SIZE else 2

    @property
    def _block_sizes(self) -> tuple[int, ...]:  # type: ignore[override]
        return (64,) if self.capacity else Law._block_sizes  # exact laws skip the padding

    def _weight(self, x: Array) -> Weight:
        """The weight, for work near x."""
        raise NotImplementedError

    def _place(self, x: Array) -> tuple[Array, Array]:
        """The weight's coordinate y, and the room above it."""
        raise NotImplementedError

    def _center_and_scale(self) -> tuple[Array, Array]:
        raise NotImplementedError

    def _standardised(self, x: Array) -> Array:
        """The variable that is nearly Tracy-Widom."""
        raise NotImplementedError

    def _typical(self) -> Array:
        """Where the left tail's method hands over to the cheaper right one's: a cdf near 0.1."""
        raise NotImplementedError

    def _fall(self, near: Array, far: Array) -> Array:
        """log sf(near) - log sf(far) for complex data, where both are huge."""
        raise NotImplementedError

    def _logit(self, x: Array) -> Array:
        if not self.capacity:
            return TracyWidom(self.beta)._logit(self._standardised(x))
        # Past these bounds squares leave the dtype's range, and each tail is its leading term.
        xp, least = namespace(x), float(np.finfo(x.dtype).tiny) ** 0.4
        below, above = xp.where(x < least, x, least), xp.where(x > 1 / least, x, 1 / least)
        beyond = self.size * (self.size + self.a) * xp.log(below / least)
        beyond += self._fall(1 / least, above)
        within = xp.where(x < least, least, xp.where(x > 1 / least, 1 / least, x))[()]
        return (_exact_logit if is_jax(x) else _one_logit)(self, within) + self.beta / 2 * beyond

    def _log_density(self, x: Array) -> Array:
        logit, rise = jax.jvp(self._logit, (x,), (x,))  # the slope itself may overflow
        return jnp.log(rise) - jnp.log(x) + log_sigmoid(logit) + log_sigmoid(-logit)

    def _spread(self) -> Array:
        """Roughly the law's width, over its centre."""
        return (self.size * (self.size + self.a)) ** -0.4

    def _logit_and_rough_slope(self, x: Array) -> tuple[Array, Array]:
        """A difference compiles in half the time of the derivative."""
        if not self.capacity:
            return self._logit_and_slope(x)
        eps = float(np.finfo(x.dtype).eps)
        step = eps ** (1 / 3) * jnp.minimum(x * self._spread(), self._support()[1] - x)
        after = x + jnp.maximum(step, eps * x)  # to the right, which is the cheaper tail
        logit, higher = self._logit(jnp.stack([x, after]))
        return logit, (higher - logit) / (after - x)

    def _on_host(self, x: np.ndarray, method: str) -> np.ndarray:
        if self.capacity and _uncompiled.is_quicker(self, x, method):
            return _uncompiled.evaluate(self, x, method)
        return super()._on_host(x, method)

    def _inside(self, x: Array) -> tuple[Array, Array]:
        inside, safe = super()._inside(x)
        # An exact law spends no time on NaN, and its derivative rule makes NaN harmless.
        return inside, jnp.where(inside, x, jnp.nan) if self.capacity else safe


class SizedRoot(Law):
    """A public law, whose sizes are static, in front of its `Root`."""

    method: str

    def _root(self) -> Root:
        raise NotImplementedError

    def _draws(self, key: Any, count: int) -> Array:
        raise NotImplementedError

    def _sample(self, key: Any, shape: tuple[int, ...]) -> Array:
        if self.method == "tracy-widom":
            return self._root()._sample(key, shape)
        return self._draws(key, math.prod(shape)).reshape(shape)[()]

    def center_and_scale(self) -> tuple[Array, Array]:
        """The second-order Tracy-Widom centre and scale, as the class describes them."""
        return self._describe("_center_and_scale")

    def _evaluate(self, method: str, **argument: ArrayLike) -> Array:
        return self._root()._evaluate(method, **argument)

    def _describe(self, method: str) -> tuple[Array, ...]:
        return self._root()._describe(method)


def _one_logit(law: Root, x: Array) -> Array:
    problem = law._weight(x), law.size, *law._place(x), law.beta
    ways = [lambda: x, lambda: left_logit(*problem, law.capacity), lambda: right_logit(*problem)]
    way = namespace(x).where(x != x, 0, 1 + (x >= law._typical()))
    return jax.lax.switch(way, ways) if is_jax(x) else ways[way]()


def _elementwise(function: Callable[[Root, Array], Any]) -> Callable[[Root, Array], Any]:
    """Map a scalar function. Its derivatives of every order are taken forwards, value by value,
    since its loops have no fixed length."""
    scalar = jax.jit(function)

    @jax.custom_jvp
    def mapped(law: Root, x: Array) -> Any:
        shape = np.broadcast_shapes(x.shape, law._shape)
        rows = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape).ravel(), (law, x))

        def loop(batch_size: int | None) -> Any:
            return jax.lax.map(lambda row: scalar(*row), rows, batch_size=batch_size)

        # One at a time, each value pays for its own tail only.
        results = jax.lax.platform_dependent(
            cpu=lambda: loop(None), default=lambda: loop(VALUES_AT_ONCE_ON_AN_ACCELERATOR)
        )
        return jax.tree.map(lambda result: result.reshape(shape), results)

    @mapped.defjvp
    def tangent(primals: tuple[Root, Array], tangents: tuple[Root, Array]) -> tuple[Any, Any]:
        def with_slope(law: Root, x: Array) -> tuple[Any, Any]:
            return jax.jvp(lambda x: scalar(law, x), (x,), (jnp.ones_like(x),))

        values, slopes = _elementwise(with_slope)(*primals)
        skipped = jnp.isnan(primals[1])
        return values, jax.tree.map(lambda s: jnp.where(skipped, 0, s) * tangents[1], slopes)

    return mapped


_exact_logit = _elementwise(_one_logit)
