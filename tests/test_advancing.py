"""What a `Simulation` holds on to while it advances, and where a failed advance leaves it."""

import weakref
from unittest import mock

import pytest
import torch

import volfluid as vf
from volfluid.solvers.stepping import Stepper

SCENE = {
    "fluid.spacing": 0.05,
    "tank.max": [0.4, 0.4, 0.2],
    "liquid": [{"box": {"min": [0, 0.05, 0], "max": [0.2, 0.25, 0.2]}, "velocity": [1, 0, 0]}],
    "probe": [{"name": "level", "kind": "height", "position": [0.1, 0, 0.1]}],
}
SECONDS = 0.037  # several steps, and no whole number of them
PUSH = [3.0, 0, 0]


@pytest.mark.parametrize(("push", "most_states"), [(None, 2), (PUSH, 1)])
def test_the_last_step_is_freed_before_the_next_ones(push, most_states, monkeypatch):
    """A push takes the last step again. Without one, its end is needed too."""
    simulation = vf.Simulation(SCENE)
    simulation.advance(SECONDS, push)
    step = simulation._state.last_step
    states = [step.restart, step.start, step.end, simulation._state.sample]
    held = [weakref.ref(state.particles.velocities) for state in states]
    del step, states

    alive = []
    plain = Stepper.step

    def counted(*arguments):
        alive.append(sum(one() is not None for one in held))
        return plain(*arguments)

    monkeypatch.setattr(Stepper, "step", counted)
    simulation.advance(SECONDS, push)
    assert max(alive) == most_states


@pytest.mark.parametrize("earlier", [None, PUSH])
@pytest.mark.parametrize("later", [None, PUSH])
@pytest.mark.parametrize("seconds", [1e-5, SECONDS])  # the first ends within the last step
def test_an_advance_that_is_interrupted_changes_nothing(earlier, later, seconds):
    interrupted = vf.Simulation(SCENE)
    interrupted.advance(SECONDS, earlier)
    undisturbed = interrupted.copy()
    with mock.patch.object(Stepper, "step", side_effect=TimeoutError), pytest.raises(TimeoutError):
        interrupted.advance(SECONDS)
    assert interrupted.time == SECONDS

    ours = interrupted.advance(seconds, later)
    expected = undisturbed.advance(seconds, later)
    assert torch.equal(ours.particles.positions, expected.particles.positions)
    assert ours.probes["time"].tolist() == expected.probes["time"].tolist()
