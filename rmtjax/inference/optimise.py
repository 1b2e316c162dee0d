"""The one optax loop, over a stack of small problems."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, epsilon, matmul, namespace
from rmtjax._core.members import iterate, select
from rmtjax.linalg import eigh

# Each member's value, gradient and Hessian, from its parameters and its fixed data.
Objective = Callable[[Array, Any], tuple[Array, Array, Array]]

# Newton takes more steps where more spikes may tie: so many, and so many for each parameter.
NEWTON_STEPS, OTHER_STEPS = (40, 7), 5000
# Gradients are measured in standard errors. A loop that runs out of steps above this has failed.
ACCEPTABLE_GRADIENT = 0.05


class Point(NamedTuple):
    parameters: Array
    value: Array
    gradient: Array


class Method(NamedTuple):
    """An optimiser as optax defines one. Importing optax itself would slow every start."""

    init: Callable[..., Any]
    update: Callable[..., Any]


def newton() -> Method:
    """Newton's method with |Hessian|. A step that does not `improve` is taken back by half."""

    def update(
        gradient: Array,
        last: Array,
        params: Any = None,
        *,
        hessian: Array,
        improved: Array,
        **_: Any,
    ) -> tuple[Array, Array]:
        xp = namespace(gradient)
        curvature, axes = eigh(hessian)
        along = matmul(gradient[..., None, :], axes)[..., 0, :]
        # Where the loss is flat, the gradient's own size keeps the step to a few standard errors.
        step = -dot(axes, (along / xp.maximum(abs(curvature), abs(along) / 4 + 1e-6))[..., None, :])
        return select(improved, (step, step), (-last / 2, last / 2))

    return Method(lambda params: 0 * params, update)


def _member_by_member(optimizer: Any) -> Method:
    import optax

    optimizer = optax.with_extra_args_support(optimizer)

    def one(gradient: Array, state: Any, params: Array, value: Array, data: Any, *, at: Any) -> Any:
        extra = {"value": value, "grad": gradient, "value_fn": lambda x: at(x, data)[0]}
        return optimizer.update(gradient, state, params, **extra)

    def update(
        gradient: Array, state: Any, params: Array, *, value: Array, data: Any, at: Any, **_: Any
    ) -> Any:
        return jax.vmap(lambda *member: one(*member, at=at))(gradient, state, params, value, data)

    return Method(jax.vmap(optimizer.init), update)


def minimise(
    objective: Objective,
    start: Array,
    scale: Array,
    fixed: Any,
    optimizer: Any = None,
    tolerance: float = 1e-4,
) -> tuple[Point, Array]:
    """Each member's minimum, and whether it was reached.

    `scale` is about each parameter's standard error, or zero to hold it. The optimiser sees the
    parameters in those units, so that its usual learning rates suit.
    """
    xp, eps = namespace(start), epsilon(start)
    method = newton() if optimizer is None else _member_by_member(optimizer)
    most_steps = NEWTON_STEPS[0] + NEWTON_STEPS[1] * start.shape[-1]
    most_steps = most_steps if optimizer is None else OTHER_STEPS
    tolerance = max(tolerance, 15 * eps**0.5)

    def at(z: Array, data: Any) -> tuple[Array, Array, Array]:
        start, scale, fixed = data
        return objective(start + scale * z, fixed)

    def step(state: Any, data: Any) -> Any:
        z, memory, best, _, count = state
        scale = data[1]
        value, gradient, hessian = at(z, data)
        improved = value <= best.value + 64 * eps * (abs(value) + 10)
        best = select(improved, Point(z, value, gradient), best)
        gradient, hessian = scale * gradient, scale[..., None] * hessian * scale[..., None, :]
        extra = {"value": value, "hessian": hessian, "improved": improved, "data": data, "at": at}
        change, memory = method.update(gradient, memory, z, **extra)
        settled = improved & (dot(gradient, gradient) < tolerance**2)
        return z + change, memory, best, settled, count + 1

    zero = xp.zeros_like(start)
    nowhere = Point(zero, zero[..., 0] + xp.inf, zero + xp.inf)
    state = zero, method.init(zero), nowhere, zero[..., 0] > 0, zero[..., 0]
    z, _, best, settled, _ = iterate(
        step, lambda state: ~state[3] & (state[4] < most_steps), state, (start, scale, fixed)
    )
    # Newton's last step squares the error at no cost.
    z = select(settled, z, best.parameters) if optimizer is None else best.parameters
    reached = abs(scale * best.gradient).max(-1) < ACCEPTABLE_GRADIENT
    return best._replace(parameters=start + scale * z), reached
