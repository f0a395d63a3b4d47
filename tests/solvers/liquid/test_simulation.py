"""`Simulation`: its strides, pushes and copies, what it holds on to, and a failed advance."""

import copy
import weakref
from unittest import mock

import pytest
import torch

import volfluid as vf
from tests.gradients.differences import waves
from tests.gradients.test_simulation import JET, SPACING, START, scene_with, thrown
from tests.solvers.liquid.scenes import each_family, each_solver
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
@each_family
def test_the_last_step_is_freed_before_the_next_ones(solver, push, most_states, monkeypatch):
    """A push takes the last step again. Without one, its end is needed too."""
    simulation = vf.Simulation(SCENE | {"fluid.solver": solver})
    simulation.advance(SECONDS, push)
    step = simulation._state.last_step
    states = [step.restart, step.start, step.end, simulation._state.sample]
    held = [weakref.ref(state.particles.velocities) for state in states]
    del step, states

    alive = []
    plain = Stepper.step

    def counted(*arguments):
        alive.append(len({id(one()) for one in held if one() is not None}))  # two may be the same
        return plain(*arguments)

    monkeypatch.setattr(Stepper, "step", counted)
    simulation.advance(SECONDS, push)
    assert max(alive) == most_states


@pytest.mark.parametrize("earlier", [None, PUSH])
@pytest.mark.parametrize("later", [None, PUSH])
@pytest.mark.parametrize("seconds", [1e-5, SECONDS])  # the first ends within the last step
@each_family
def test_an_advance_that_is_interrupted_changes_nothing(solver, earlier, later, seconds):
    interrupted = vf.Simulation(SCENE | {"fluid.solver": solver})
    interrupted.advance(SECONDS, earlier)
    undisturbed = interrupted.copy()
    with mock.patch.object(Stepper, "step", side_effect=TimeoutError), pytest.raises(TimeoutError):
        interrupted.advance(SECONDS)
    assert interrupted.time == SECONDS

    ours = interrupted.advance(seconds, later)
    expected = undisturbed.advance(seconds, later)
    assert torch.equal(ours.particles.positions, expected.particles.positions)
    assert ours.probes["time"].tolist() == expected.probes["time"].tolist()


@each_family
def test_any_strides_give_the_frames_of_simulate(solver):
    scene = scene_with(fluid={"solver": solver}, time={"duration": 0.25, "fps": 8}, emitter=[JET])
    *_, last = vf.simulate(scene, thrown())
    for acceleration in (None, [0, 0, 0]):
        simulation = vf.Simulation(scene, thrown())
        for seconds in (2**-9, 2**-9, 2**-8, 2**-3 - 2**-7, 2**-3):
            simulation.advance(seconds, acceleration)
        assert (simulation.time, simulation.frame.number) == (0.25, 2)
        assert torch.equal(simulation.frame.particles.positions, last.particles.positions)


@each_solver
def test_accelerations_give_their_impulse_whenever_they_change(solver):
    """In empty space the mean velocity is ∫ a dt, and the speeds go far beyond the scene's own."""
    keys = {"fluid": {"gravity": [0, 0, 0], "spacing": SPACING, "solver": solver}}
    simulation, impulse = vf.Simulation(vf.load_scene(None, keys), thrown(v=None)), torch.zeros(3)
    for turn, seconds in enumerate([0.001, 0.05, 0.0003, 0.0007, 0.1, 0.013]):
        each = torch.tensor([30.0, 10 * (-1) ** turn, 0]) + sum(waves(START, 1, 1.0)).float()
        frame = simulation.advance(seconds, None if turn == 3 else each)
        impulse += seconds * each.mean(0) * (turn != 3)
        assert frame.particles.velocities.mean(0) == pytest.approx(impulse, abs=1e-4)
    assert frame.health.density_error < 0.02


@each_family
def test_accelerations_go_by_id_and_by_the_axes_of_the_world(solver):
    tank = {"min": [-2] * 3, "max": [2] * 3, "motion": {"rock": [0, 0, 40], "period": 1.0}}
    scene = vf.load_scene(None, {"tank": tank, "fluid": {"solver": solver, "gravity": [0, 0, 0]}})
    lone = vf.Particles([[0, 0, 0], [0.5, 0, 0], [0, 0.5, 0]], ids=[7, 2, 4], spacing=SPACING)
    table = torch.arange(24.0).view(8, 3) / 10
    for given in (table, table[[2, 4, 7]]):
        velocities = vf.Simulation(scene, lone).advance(0.2, given).particles.velocities
        assert velocities == pytest.approx(0.2 * table[[2, 4, 7]], abs=0.01)


@pytest.mark.parametrize("branch", [vf.Simulation.copy, copy.copy, copy.deepcopy])
@each_family
def test_a_copy_goes_on_by_itself(solver, branch):
    floating = {"box": {"min": [0.2, 0.0, 0.05], "max": [0.28, 0.06, 0.13]}, "density": 400}
    probe = {"name": "p", "kind": "pressure", "position": [0.1, 0.01, 0.1]}
    scene = scene_with(
        fluid={"solver": solver}, solid=[floating], probe=[probe], whitewater={"enabled": True}
    )
    first, alone = (vf.Simulation(scene, thrown()) for _ in range(2))
    for one in (first, alone):
        one.advance(0.08, [1, 0, 0])
    second = branch(first)
    pushed = first.advance(0.05, [0, 0, 9])
    ours, expected = (one.advance(0.05) for one in (second, alone))
    assert torch.equal(ours.particles.positions, expected.particles.positions)
    assert (ours.poses == expected.poses).all()
    assert (ours.probes["p"] == expected.probes["p"]).all()
    assert ours.probes["time"].min() >= 0.08
    assert (pushed.particles.positions - ours.particles.positions)[:, 2].mean() > 0.003
