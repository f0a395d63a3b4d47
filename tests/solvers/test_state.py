"""A liquid's state is one record that no step changes, and a checkpoint holds all of it."""

import weakref

import numpy as np
import pytest
import torch

import volfluid as vf
from volfluid.resolving import resolve_simulation
from volfluid.solvers.checkpoints import save_state
from volfluid.solvers.control import Push
from volfluid.solvers.registry import make_simulator
from volfluid.solvers.simulator import RunningSimulation

TANK = {"max": [0.3, 0.3, 0.1]}
POOL = {"box": {"max": [0.3, 0.08, 0.1]}}
EVERYTHING = {
    "tank": TANK | {"motion": {"rock": [0, 0, 10], "period": 0.7}},
    "liquid": [{"box": {"max": [0.1, 0.16, 0.1]}, "material": "wine"}],
    "emitter": [{"position": [0.24, 0.1, 0.05], "radius": 0.03, "lifetime": 0.08}],
    "solid": [
        {"name": "raft", "box": {"min": [0.1, 0, 0.02], "max": [0.18, 0.06, 0.08]}, "density": 400}
    ],
    "probe": [{"name": "floor", "position": [0.05, 0, 0.05]}],
    "fluid.diffusivity": 1e-3,
}


def simulator_of(tables):
    scene = vf.load_scene(None, tables | {"fluid.spacing": 0.02})
    return make_simulator(resolve_simulation(scene), torch.device("cpu"), "compiled")


def stored(savable):
    """Return copies of a checkpoint's values, as a file would give them back."""
    return {name: np.asarray(values).copy() for name, values in savable.items()}


def assert_same(ours, expected):
    assert ours.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(ours[name], values, err_msg=name)


@pytest.mark.parametrize("solver", ["dfsph", "wcsph"])
def test_a_state_can_be_advanced_twice(solver):
    simulator = simulator_of(EVERYTHING | {"fluid.solver": solver})
    state, _ = simulator.advance_to(simulator.start()[0], 0.06, frame=1)
    before = stored(save_state(state.last_step.end))

    first, _ = simulator.advance_to(state, 0.12, frame=2)
    assert_same(stored(save_state(state.last_step.end)), before)

    second, _ = simulator.advance_to(state, 0.12, frame=2)
    assert first.last_step.end.retired > 0
    assert_same(stored(simulator.save(second)), stored(simulator.save(first)))


def test_a_checkpoint_keeps_the_stiffness_that_a_push_has_asked_for():
    simulator = simulator_of(EVERYTHING | {"fluid.solver": "wcsph"})
    shove = torch.tensor([5000.0, 0, 0])  # in spacings per second², about ten times gravity
    push = Push(start=0.0, end=0.005, acceleration=shove, ids=None, peak=5000.0)
    state, _ = simulator.advance_to(simulator.start()[0], push.end, frame=1, push=push)
    state, _ = simulator.advance_to(state, 0.02, frame=2)
    assert state.last_step.end.speeds.reference > simulator.model.scales.reference_speed

    restored = simulator.restore(stored(simulator.save(state) | {"frame": 2}))
    expected, _ = simulator.advance_to(state, 0.03, frame=3)
    ours, _ = simulator.advance_to(restored, 0.03, frame=3)
    assert_same(stored(simulator.save(ours)), stored(simulator.save(expected)))


@pytest.mark.parametrize("is_settled", [True, False])
def test_a_pool_settles_once_when_a_frame_lies_in_the_first_step(is_settled):
    """Earlier releases saved such a frame with the pool as it was seeded, and with no flag."""
    tables = {"tank": TANK, "liquid": [POOL], "time.fps": 2000}
    whole = RunningSimulation(simulator_of(tables))
    seeded = stored(save_state(whole.state.last_step.end))
    whole.advance()
    assert whole.state.last_step.restart.time == 0

    saved = stored(whole.checkpoint())
    if not is_settled:
        saved |= seeded
        del saved["settled"], saved["speeds"]
    resumed = RunningSimulation(simulator_of(tables))
    resumed.resume(saved)

    for _ in range(30):
        whole.advance()
        resumed.advance()
    assert whole.state.last_step.restart.time > 0
    assert_same(stored(resumed.checkpoint()), stored(whole.checkpoint()))


def test_the_last_frames_particles_are_freed_before_the_next_steps():
    simulation = RunningSimulation(simulator_of(EVERYTHING))
    simulation.advance()
    step = simulation.state.last_step
    states = [step.restart, step.start, simulation.state.sample]
    held = [weakref.ref(state.particles) for state in states]
    del step, states

    alive = []
    simulation.advance(lambda *_: alive.extend(one() is not None for one in held))
    assert alive
    assert not any(alive)
