"""Gradient checkpointing: gradients through many compiled steps, in little memory.

A segment of steps runs with no graph, and keeps only the state at its start. On the way back it is
run again from there, with a graph, and gives the same bytes. If that graph would be too large, the
segment is cut into shorter ones in the same way.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.pytorch.autograd import vector_jacobian_product, with_pullback
from volfluid.solvers.control import Schedule
from volfluid.solvers.state import State
from volfluid.solvers.stepping import Step, Stepper

_GRAPH_CAPACITY = 400_000  # particles times steps in one graph, at about 1 kB each
# A segment's length in steps. Short ones keep many states, and long ones make large graphs.
_MIN_SEGMENT = 16
_MAX_SEGMENT = 64


@dataclass(frozen=True, eq=False)
class StepInputs:
    """All that further steps depend on, and that can have a gradient."""

    state: State
    parameters: Mapping[str, Tensor]
    schedule: Schedule

    def tensors(self) -> list[Tensor]:
        """Return the tensors of the state, the parameters and the pushes."""
        accelerations = [push.acceleration for push in self.schedule.pushes]
        return [*self.state.differentiable_tensors(), *self.parameters.values(), *accelerations]

    def with_tensors(self, tensors: Sequence[Tensor]) -> "StepInputs":
        """Return these inputs with others in place of their `tensors`."""
        remaining = iter(tensors)
        state = _refilled(self.state, remaining)
        parameters = {key: next(remaining) for key in self.parameters}
        pushes = [replace(push, acceleration=next(remaining)) for push in self.schedule.pushes]
        return StepInputs(state, parameters, replace(self.schedule, pushes=tuple(pushes)))


def _refilled(state: State, tensors: Iterator[Tensor]) -> State:
    """Return a state whose differentiable tensors are the next ones of `tensors`."""
    return state.with_differentiable_tensors(
        [next(tensors) for _ in state.differentiable_tensors()]
    )


def _outputs(step: Step) -> list[Tensor]:
    """Return the tensors of a segment's last step that a frame or a later step may read."""
    states = (step.restart, step.start, step.end)
    tensors = [tensor for state in states for tensor in state.differentiable_tensors()]
    return tensors if step.extra_impulse is None else [*tensors, step.extra_impulse]


def _with_outputs(step: Step, tensors: Sequence[Tensor]) -> Step:
    remaining = iter(tensors)
    restart = _refilled(step.restart, remaining)
    start = _refilled(step.start, remaining)
    end = _refilled(step.end, remaining)
    extra_impulse = next(remaining, None)
    return replace(step, restart=restart, start=start, end=end, extra_impulse=extra_impulse)


def _steps_in_one_graph(state: State) -> int:
    fitting = _GRAPH_CAPACITY // max(len(state.particles), 1)
    return min(max(fitting, 1), _MAX_SEGMENT)


def _unreported(step: Step) -> None:
    """Report nothing of a step that is run again."""


def _replay(stepper: Stepper, inputs: StepInputs, step_count: int) -> Step:
    """Run a segment again, so that its last step is a function of the `inputs`."""
    fitting = _steps_in_one_graph(inputs.state)
    if step_count <= fitting:
        graphed = stepper.with_gradients(inputs.parameters)
        step, _ = graphed.run(inputs.state, inputs.schedule, _unreported, step_count)
        return step

    stepper = stepper.with_own_buffers()
    for done in range(0, step_count, fitting):
        step = _run_segment(stepper, inputs, _unreported, min(fitting, step_count - done))
        inputs = replace(inputs, state=step.end)
    return step


def _run_segment(
    stepper: Stepper, inputs: StepInputs, on_step: Callable[[Step], None], max_steps: int
) -> Step:
    """Take steps with no graph. Return the last one, whose backward pass runs them again."""
    checkpoint = inputs.with_tensors([tensor.detach() for tensor in inputs.tensors()])
    with torch.no_grad():
        step, step_count = stepper.run(checkpoint.state, checkpoint.schedule, on_step, max_steps)

    # The graph must not keep the buffers of the solver that has run. Probes have no gradient.
    replayer = replace(stepper.with_own_buffers(), probes=None)

    def replayed_outputs(*tensors: Tensor) -> list[Tensor]:
        return _outputs(_replay(replayer, checkpoint.with_tensors(tensors), step_count))

    def pullback(*gradients: Tensor) -> Sequence[Tensor]:
        return vector_jacobian_product(replayed_outputs, checkpoint.tensors(), gradients)

    return _with_outputs(step, with_pullback(_outputs(step), inputs.tensors(), pullback))


def run_with_gradients(
    stepper: Stepper, inputs: StepInputs, on_step: Callable[[Step], None]
) -> Step:
    """As `Stepper.run`, but the last step, which is returned, is a function of the `inputs`."""
    schedule = inputs.schedule
    if stepper.model.backend == "torch":  # the reference keeps one whole graph
        step, _ = stepper.with_gradients(inputs.parameters).run(inputs.state, schedule, on_step)
        return step

    while True:
        max_steps = max(_steps_in_one_graph(inputs.state), _MIN_SEGMENT)
        step = _run_segment(stepper, inputs, on_step, max_steps)
        if step.end.time >= schedule.end:
            return step
        inputs = replace(inputs, state=step.end)
