"""Gradients through many steps of the compiled solver, in little memory.

A stretch of steps runs with no graph, and keeps only the state at its start. On the way back it is
run again from there, with a graph, and gives the same bytes. If that graph would be too large, the
stretch is cut into shorter ones in the same way.
"""

import functools
from collections.abc import Callable
from typing import Protocol, Self

import torch
from torch import Tensor

from volfluid.core.pytorch.autograd import vector_jacobian_product, with_pullback
from volfluid.solvers.sph.state import State

_GRAPHED = 400_000  # particles times steps in one graph, at about 1 kB each
_STRETCH = 16, 64  # its least and its most steps


class Replayable(Protocol):
    """A simulation, as far as checkpoints need it."""

    state: State

    def inputs(self) -> list[Tensor]:
        """Return all that further steps depend on, and that can have a gradient."""

    def states(self) -> list[State]:
        """Return the states that the last step has left."""

    def checkpoint(self, inputs: list[Tensor]) -> Self:
        """Return a copy that holds only what further steps need, with these `inputs`."""

    def has_reached(self, time: float) -> bool:
        """Tell whether the steps so far go as far as a time."""

    def take_steps(self, end: float, most: int, *, graphed: bool = False) -> int:
        """Step until the time `end`, or for `most` steps. Return how many there were."""


def _outputs(simulation: Replayable) -> list[Tensor]:
    return [rows for state in simulation.states() for rows in state.motion]


def _fitting(simulation: Replayable) -> int:
    return min(max(_GRAPHED // max(len(simulation.state.x), 1), 1), _STRETCH[1])


def _replayed(start: Replayable, end: float, steps: int, *inputs: Tensor) -> list[Tensor]:
    again = start.checkpoint(list(inputs))
    if steps <= (fitting := _fitting(again)):
        again.take_steps(end, steps, graphed=True)
    else:
        for done in range(0, steps, fitting):
            _stretch(again, end, min(fitting, steps - done))
    return _outputs(again)


def _stretch(simulation: Replayable, end: float, most: int) -> None:
    inputs = simulation.inputs()
    start = simulation.checkpoint([one.detach() for one in inputs])
    with torch.no_grad():
        steps = simulation.take_steps(end, most)
    replay: Callable[..., list[Tensor]] = functools.partial(_replayed, start, end, steps)
    outputs = with_pullback(
        _outputs(simulation),
        inputs,
        lambda *given: vector_jacobian_product(replay, start.inputs(), given),
    )
    for index, state in enumerate(simulation.states()):
        state.motion = outputs[3 * index : 3 * index + 3]


def run_with_checkpoints(simulation: Replayable, end: float) -> None:
    """Step until the time `end`, and leave the states as functions of the inputs."""
    while not simulation.has_reached(end):
        _stretch(simulation, end, max(_fitting(simulation), _STRETCH[0]))
