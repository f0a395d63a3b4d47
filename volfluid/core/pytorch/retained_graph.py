"""A part of torch's graph that survives `backward`, for results that are kept and used again."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from volfluid.core.pytorch.modes import wants_gradient


class RetainedGraph:
    """Cuts the graph at a computation's inputs and its output, and keeps the part in between.

    torch frees a graph's buffers in `backward`, so a cached result would fail in a second one.

        graph = RetainedGraph()
        y = graph.leave(f(graph.enter(x)))
    """

    def __init__(self) -> None:
        self._outer: list[Tensor] = []
        self._inner: list[Tensor] = []

    def enter(self, tensor: Tensor) -> Tensor:
        """Return what the computation is to use in place of an input."""
        if not wants_gradient(tensor):
            return tensor
        self._outer.append(tensor)
        self._inner.append(tensor.clone())
        return self._inner[-1]

    def leave(self, result: Tensor) -> Tensor:
        """Return the computation's `result` as a function of the inputs that entered."""
        if not wants_gradient(result):
            return result
        apply: Callable[..., Tensor] = _Retained.apply
        return apply([result], self._inner, *self._outer)


class _Retained(torch.autograd.Function):
    """Goes back through an inner graph without freeing it."""

    @staticmethod
    def forward(ctx: Any, results: list[Tensor], inner: list[Tensor], *_outer: Tensor) -> Tensor:
        ctx.results = results
        ctx.inner = inner
        return results[0].detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        gradients = torch.autograd.grad(
            ctx.results,
            ctx.inner,
            [gradient],
            retain_graph=True,
            create_graph=torch.is_grad_enabled(),  # as it is for a second derivative
            allow_unused=True,
        )
        return None, None, *gradients
