"""What keeps the work around a solver quick and small for many particles changes no result."""

import math
import weakref

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from volfluid.core.maths import rows
from volfluid.core.neighbours.interpolation import nearest_distances
from volfluid.resolving import resolve_simulation
from volfluid.solvers.liquid import lattices
from volfluid.solvers.registry import make_simulator
from volfluid.solvers.simulator import RunningSimulation

SPACING = 0.02
BUSY = {
    "fluid.spacing": SPACING,
    "time": {"duration": 0.06, "fps": 50},
    "tank": {"max": [0.3, 0.3, 0.1], "motion": {"rock": [0, 0, 10], "period": 0.7}},
    "liquid": [{"box": {"max": [0.1, 0.16, 0.1]}}],
    "emitter": [{"position": [0.24, 0.1, 0.05], "direction": [-1, -1, 0], "radius": 0.03}],
    "drain": [{"sphere": {"center": [0.1, 0.0, 0.05], "radius": 0.04}}],
    "probe": [{"name": "level", "kind": "height", "position": [0.05, 0, 0.05]}],
}


def running(tables):
    settings = resolve_simulation(vf.load_scene(None, tables))
    return RunningSimulation(make_simulator(settings, torch.device("cpu"), "compiled"))


def test_the_kernels_for_long_tensors_give_the_same_frames(monkeypatch):
    scene = vf.load_scene(None, BUSY)
    *_, expected = vf.simulate(scene)
    monkeypatch.setattr(rows, "LONG", 2)
    *_, ours = vf.simulate(scene)

    # Only roundings differ, and a dozen steps hardly amplify them.
    assert ours.health.retired == expected.health.retired > 0
    assert torch.equal(ours.particles.ids, expected.particles.ids)
    assert (ours.particles.positions - expected.particles.positions).abs().max() < 1e-3 * SPACING
    assert ours.health.energy == pytest.approx(expected.health.energy, rel=1e-4)
    np.testing.assert_allclose(ours.probes["level"], expected.probes["level"], rtol=1e-4)


def test_the_energy_is_that_of_the_frames_particles_in_a_tank_that_turns():
    *_, frame = vf.simulate(vf.load_scene(None, BUSY))
    particles = frame.particles
    per_mass = particles.velocities.double().square().sum() / 2
    per_mass += -frame.scene.fluid.gravity[1] * particles.positions[:, 1].sum()
    expected = float(per_mass) * frame.scene.fluid.density * SPACING**3
    assert frame.health.energy == pytest.approx(expected, rel=1e-6)  # a few roundings in float32


def test_no_earlier_state_outlives_the_first_step_of_a_frame():
    simulation = running(BUSY)
    for _ in range(2):  # from the first state, and then from a later one
        held = weakref.ref(simulation.state.last_step.end.particles.velocities)
        alive = []
        simulation.advance(lambda *_, held=held, alive=alive: alive.append(held() is not None))
        assert len(alive) > 1
        assert not alive[-1]


@pytest.mark.kernels
def test_the_nearest_particle_is_found_through_the_cell_grid():
    generator = torch.Generator().manual_seed(0)
    particles, points = (20 * torch.rand((count, 3), generator=generator) for count in (500, 900))
    expected = torch.cdist(points.double(), particles.double()).amin(1).clamp_max(2)
    torch.testing.assert_close(nearest_distances(particles, points), expected.float())


def test_a_mesh_with_few_samples_in_each_cell_keeps_its_volume(tmp_path, monkeypatch):
    monkeypatch.setattr(lattices, "_FULLY_SAMPLED_CELLS", 100)
    trimesh.creation.box([0.41, 0.41, 0.41]).export(path := tmp_path / "cube.ply")
    liquid = {"mesh": {"path": str(path), "position": [0.3, 0.102, 0.3]}}
    tables = {"fluid.spacing": SPACING, "tank": {"max": [1, 1, 1]}, "liquid": [liquid]}
    count = len(next(vf.simulate(vf.load_scene(None, tables))).particles)

    # About 2,500 cells are cut. The variance of each one's coverage is at most 1/16.
    expected = 0.41**2 * (0.102 + 0.205) / SPACING**3
    assert abs(count - expected) < 3 * math.sqrt(2500 / 16)
