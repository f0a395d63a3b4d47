"""A state is one record that no step changes, and depends on neither threads nor frames."""

import json
import subprocess
import sys
import weakref

import pytest
import torch

import volfluid as vf
from tests.solvers.liquid.scenes import assert_same, each_family, each_solver, run, stored
from volfluid.resolving import resolve_simulation
from volfluid.solvers.checkpoints import save_state
from volfluid.solvers.registry import make_simulator
from volfluid.solvers.simulator import RunningSimulation

TANK = {"max": [0.3, 0.3, 0.1]}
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
COLUMN = {"tank": TANK | {"slip": False}, "liquid": [{"box": {"max": [0.1, 0.16, 0.1]}}]}
MELTING = {"sphere": {"center": [0.15, 0.15, 0.05], "radius": 0.05}, "duration": 0.1}
SCENES = {
    "everything": EVERYTHING,
    "thick": COLUMN | {"fluid.viscosity": 0.5},
    "tension": COLUMN | {"fluid.surface_tension": 2.0},
    "melting": {"tank": TANK, "dissolve": MELTING | {"into": "liquid"}},
}
each_scene = pytest.mark.parametrize("name", SCENES)


def simulator_of(solver, tables):
    scene = vf.load_scene(None, tables | {"fluid.solver": solver, "fluid.spacing": 0.02})
    return make_simulator(resolve_simulation(scene), torch.device("cpu"), "compiled")


@each_solver
def test_a_state_can_be_advanced_twice(solver):
    simulator = simulator_of(solver, EVERYTHING)
    state, _ = simulator.advance_to(simulator.start()[0], 0.06, frame=1)
    before = stored(save_state(state.last_step.end))

    first, _ = simulator.advance_to(state, 0.12, frame=2)
    assert_same(stored(save_state(state.last_step.end)), before)

    second, _ = simulator.advance_to(state, 0.12, frame=2)
    assert first.last_step.end.retired > 0
    assert_same(stored(simulator.save(second)), stored(simulator.save(first)))


@each_family
def test_the_last_frames_particles_are_freed_before_the_next_steps(solver):
    simulation = RunningSimulation(simulator_of(solver, EVERYTHING))
    simulation.advance()
    step = simulation.state.last_step
    states = [step.restart, step.start, simulation.state.sample]
    held = [weakref.ref(state.particles) for state in states]
    del step, states

    alive = []
    simulation.advance(lambda *_: alive.extend(one() is not None for one in held))
    assert alive
    assert not any(alive)


@each_family
@each_scene
def test_a_checkpoint_resumes_to_the_same_bytes(solver, name):
    """The resumed solver's buffers are new, so no result may depend on what they last held."""
    whole, resumed = (RunningSimulation(simulator_of(solver, SCENES[name])) for _ in range(2))
    for _ in range(3):
        whole.advance()
    resumed.resume(stored(whole.checkpoint()))
    for _ in range(3):
        whole.advance()
        resumed.advance()
    assert len(whole.layers().liquid) > 0
    assert_same(stored(resumed.checkpoint()), stored(whole.checkpoint()))


@pytest.mark.slow
@each_family
def test_the_number_of_threads_changes_no_byte(solver):
    """A process keeps the threads that it starts with, so each count needs one of its own."""
    keys = {"fluid.solver": solver, "fluid.spacing": 0.006, "time.duration": 0.1}
    scenes = [tables | keys for tables in SCENES.values()]
    code = """if True:
        import hashlib, json, sys, torch
        torch.set_num_threads(int(sys.argv[1]))
        import volfluid as vf
        for tables in json.loads(sys.argv[2]):
            *_, last = vf.simulate(vf.load_scene(None, tables))
            state = torch.cat([last.particles.positions, last.particles.velocities])
            print(hashlib.sha256(state.numpy().tobytes() + last.poses.tobytes()).hexdigest())
    """

    def digests(threads):
        command = [sys.executable, "-c", code, str(threads), json.dumps(scenes)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()

    alone = digests(1)
    assert len(set(alone)) == len(SCENES)
    assert digests(3) == alone


@each_family
def test_the_frame_rate_changes_nothing(solver):
    tables = {"tank": {"max": [0.4, 0.4, 0.1]}, "liquid": [{"box": {"max": [0.12, 0.2, 0.1]}}]}
    tables["emitter"] = [{"position": [0.3, 0.2, 0.05], "radius": 0.03}]
    slow, fast = (run(solver, 0.3, fps=fps, **tables) for fps in (30, 300))
    for one, other in zip(slow, fast[::10], strict=True):
        torch.testing.assert_close(one.particles.positions, other.particles.positions)
