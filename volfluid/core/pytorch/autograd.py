"""Give the results of kernels a place in torch's graph, by hand-written backward passes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from volfluid.core.pytorch.modes import own_torch_modes, wants_gradient

# A backward pass. It takes each output's gradient, and returns each input's, or None for zero.
Pullback = Callable[..., Sequence[Tensor | None]]
Scalar = float | Tensor  # a tensor of one value, where it is to get a gradient


class _WithPullback(torch.autograd.Function):
    """Passes its outputs on, and calls a `Pullback` in the backward pass."""

    @staticmethod
    def forward(ctx: Any, outputs: Sequence[Tensor], pullback: Pullback, *_inputs: object) -> Any:
        ctx.pullback = pullback
        return tuple(output.detach() for output in outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *output_gradients: Tensor) -> Any:
        with own_torch_modes():
            gradients = ctx.pullback(*(gradient.contiguous() for gradient in output_gradients))
        needs = zip(gradients, ctx.needs_input_grad[2:], strict=True)
        return None, None, *(gradient if is_needed else None for gradient, is_needed in needs)


def with_pullback(
    outputs: Sequence[Tensor], inputs: Sequence[object], pullback: Pullback
) -> tuple[Tensor, ...]:
    """Return `outputs`, which have no graph, as differentiable functions of their `inputs`."""
    if not (wants_gradient(*inputs) and any(output.numel() for output in outputs)):
        return tuple(outputs)
    apply: Callable[..., Sequence[Tensor]] = _WithPullback.apply
    return tuple(apply(tuple(outputs), pullback, *inputs))


def vector_jacobian_product(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], gradients: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Run a `function` with a graph, and take its outputs' `gradients` back to its `inputs`."""
    with torch.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        results = zip(function(*leaves), gradients, strict=True)
        dependent = [(output, gradient) for output, gradient in results if output.requires_grad]
    if not dependent:
        return tuple(map(torch.zeros_like, leaves))
    outputs, output_gradients = zip(*dependent, strict=True)
    return torch.autograd.grad(outputs, leaves, output_gradients, materialize_grads=True)


def zero_with_gradient(tensor: Tensor) -> Tensor:
    """Return zeros that pass their gradient to `tensor`. Adding them changes no value."""
    return tensor - tensor.detach()


def value_of(number: Scalar) -> float:
    return float(number.detach()) if isinstance(number, Tensor) else number


def add_scaled(a: Tensor, scale: Scalar, b: Tensor) -> Tensor:
    """Return a + scale b, rounded alike whether or not the `scale` is a tensor."""
    total = a.add(b, alpha=value_of(scale))
    if isinstance(scale, Tensor):
        return total + zero_with_gradient(scale) * b
    return total
