"""Give the results of kernels a place in torch's graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from volfluid.core.host import own_torch_modes, wants_gradient

# Takes the gradient of each output, and returns that of each input, or None for zero.
Pullback = Callable[..., Sequence[Tensor | None]]
Number = float | Tensor  # a tensor of one value, where it is to get a gradient


class _Attached(torch.autograd.Function):
    """Passes its outputs on, and calls a `Pullback` on the way back."""

    @staticmethod
    def forward(ctx: Any, outputs: Sequence[Tensor], pullback: Pullback, *_: object) -> Any:
        ctx.pullback = pullback
        return tuple(output.detach() for output in outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        with own_torch_modes():
            found = ctx.pullback(*(gradient.contiguous() for gradient in gradients))
        wanted = zip(found, ctx.needs_input_grad[2:], strict=True)
        return None, None, *(gradient if is_needed else None for gradient, is_needed in wanted)


def attached(
    outputs: Sequence[Tensor], inputs: Sequence[object], pullback: Pullback
) -> tuple[Tensor, ...]:
    """Return `outputs` as functions of the `inputs` that they were computed from."""
    if not (wants_gradient(*inputs) and any(output.numel() for output in outputs)):
        return tuple(outputs)
    return tuple(_Attached.apply(tuple(outputs), pullback, *inputs))  # type: ignore[no-untyped-call]


def pulled_back(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], gradients: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Run a `function` with a graph, and take its outputs' `gradients` back to its `inputs`."""
    with torch.enable_grad():
        leaves = [one.detach().requires_grad_() for one in inputs]
        pairs = [
            one for one in zip(function(*leaves), gradients, strict=True) if one[0].requires_grad
        ]
    if not pairs:
        return tuple(map(torch.zeros_like, leaves))
    outputs, given = zip(*pairs, strict=True)
    return torch.autograd.grad(outputs, leaves, given, materialize_grads=True)


def nudge(tensor: Tensor) -> Tensor:
    """Return zeros that have the gradient of `tensor`."""
    return tensor - tensor.detach()


def value_of(number: Number) -> float:
    return float(number.detach()) if isinstance(number, Tensor) else number


def plus(a: Tensor, scale: Number, b: Tensor) -> Tensor:
    """Return a + scale b, rounded alike whether or not the `scale` is a tensor."""
    total = a.add(b, alpha=value_of(scale))
    return total + nudge(scale) * b if isinstance(scale, Tensor) else total
