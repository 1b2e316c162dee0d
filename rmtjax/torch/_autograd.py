"""A program under autograd and `torch.func`. Each rule calls a derived program in the same way,
so derivatives of any order and any nesting of transformations follow."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rmtjax.torch import _operator
from rmtjax.torch._programs import Program, chosen, is_inexact, replaced


def call(program: Program, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    wanted = tuple(tensor.requires_grad for tensor in tensors)
    is_recorded = torch.is_grad_enabled() and any(wanted)
    outputs = _Call.apply(program.with_residuals(wanted) if is_recorded else program, *tensors)
    return outputs[: len(program.outputs)]


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(program: Program, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(torch.ops.rmtjax.run(tensors, program.name))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.program, *tensors = inputs
        ctx.set_materialize_grads(False)
        places = ctx.program.pullback.places if ctx.program.pullback else ()
        ctx.save_for_backward(*tensors, *((*tensors, *output)[place] for place in places))
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        program, wanted, saved = ctx.program, ctx.needs_input_grad[1:], ctx.saved_tensors
        inputs, residuals = saved[: len(wanted)], saved[len(wanted) :]
        given = tuple(cotangent is not None for cotangent in cotangents)
        if not any(given):
            return (None,) * (1 + len(wanted))
        # A residual has a cotangent only in a derivative of higher order.
        pullback = program.pullback
        if pullback and wanted == pullback.wanted and not any(given[pullback.results :]):
            filled = [
                _operator.empty(output, inputs).zero_() if cotangent is None else cotangent
                for output, cotangent in zip(
                    program.outputs, cotangents[: pullback.results], strict=False
                )
                if is_inexact(output)
            ]
            gradients = call(pullback.program, [*residuals, *filled])
        else:
            gradients = call(program.vjp(wanted, given), [*inputs, *chosen(cotangents, given)])
        moved = [g.to(x.device) for g, x in zip(gradients, chosen(inputs, wanted), strict=True)]
        return None, *replaced([None] * len(wanted), wanted, moved)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        given = tuple(tangent is not None for tangent in tangents)
        changes = call(ctx.program.jvp(given), [*ctx.saved_tensors, *chosen(tangents, given)])
        inexact = [is_inexact(output) for output in ctx.program.outputs]
        return tuple(replaced([None] * len(inexact), inexact, changes))

    @staticmethod
    def vmap(info: Any, axes: Any, program: Program, *tensors: Tensor) -> tuple[Any, Any]:
        outputs = call(program.vmap(axes[1:], info.batch_size), tensors)
        return outputs, (0,) * len(outputs)
