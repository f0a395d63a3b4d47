"""What the liquid does to free solids: momentum, drag, buoyancy and added mass."""

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from benchmarks.validation import bodies
from benchmarks.validation.resolution import particles_at
from tests.shapes import block
from tests.solvers.liquid.scenes import (
    POOL,
    SHALLOW,
    TANK,
    WIDE_TANK,
    each_family,
    each_solver,
    fine_run,
    run,
    scene,
)
from volfluid.pipeline.simulating import start

CELL = 0.02
WIDE = {"tank": {"max": [0.36, 0.4, 0.3]}, "liquid": [{"box": {"max": [0.36, 0.14, 0.3]}}]}


def plate(low, high, **keys):
    """Return a free solid from the height `low` to `high`, wider than the liquid."""
    return {"box": {"min": [-0.2, low, -0.2], "max": [0.2, high, 0.2]}, "density": 200} | keys


def momenta(solids, solver, duration=0.1, fluid=None, **tables):
    """Return the final (3,) momentum of each weightless solid and of the liquid, in kg m/s."""
    fluid = {"gravity": [0, 0, 0]} | (fluid or {})
    *_, before, last = fine_run(solver, duration, fps=2000, solid=solids, fluid=fluid, **tables)
    velocities = (last.poses[:, :3, 3] - before.poses[:, :3, 3]) * 2000
    masses = [solid["density"] * bodies.volume_of(solid["box"]) for solid in solids]
    of_liquid = 1000 * last.particles.spacing**3 * last.particles.velocities.sum(0).numpy()
    return np.vstack([velocities * np.array(masses)[:, None], of_liquid])


@each_solver
@pytest.mark.parametrize("layers", [1, 3])
def test_liquid_between_two_solids_passes_momentum_on(solver, layers):
    gap = layers * CELL
    solids = [plate(-0.06, 0, velocity=[0, 0.5, 0]), plate(gap, gap + 0.06)]
    liquid = {"box": {"min": [-0.1, 0, -0.1], "max": [0.1, gap, 0.1]}}
    found = momenta(solids, solver, liquid=[liquid])[:, 1]
    given = 200 * 0.4 * 0.4 * 0.06 * 0.5
    # Frames blend the particles' velocities over a step, and not the solids'. On a grid, the half
    # cell of liquid along a wall follows it with no inertia, which errs as 1 / layers.
    error = 0.3 / layers if solver == "flip" else 0.01
    assert found.sum() == pytest.approx(given, rel=error)
    assert found[1] > 0.1 * given  # the liquid also squirts out of the gap


@each_solver
def test_spray_pushes_the_solid_that_it_strikes(solver):
    # Lone particles have no pressure in SPH. They stick in the end, so all moves at one speed.
    positions = 3 * block(5, 1, 5) - [7.5, 0, 7.5]
    spray = particles_at(solver, CELL, positions, [0, -1, 0])
    of_plate, of_spray = momenta([plate(-0.06, 0)], solver, initial=spray)[:, 1]
    spray_mass, plate_mass = 25 * 1000 * spray.spacing**3, 200 * 0.4 * 0.4 * 0.06
    speed = spray_mass / (spray_mass + plate_mass)
    assert [of_plate / plate_mass, of_spray / spray_mass] == pytest.approx([-speed] * 2, rel=0.02)


FILM = {
    "liquid": [{"box": {"min": [-0.1, 0, -0.1], "max": [0.1, 0.02, 0.1]}, "velocity": [0.3, 0, 0]}],
    "fluid": {"viscosity": 1e-3},
}


@each_solver
def test_a_floors_drag_does_not_move_a_solid_that_slips(solver):
    tank = {"min": [-1, 0, -1], "max": [1, 1, 1], "slip": False}
    of_plate, of_film = momenta([plate(0.02, 0.08)], solver, tank=tank, **FILM)[:, 0]
    lost = 1000 * 0.2 * 0.02 * 0.2 * 0.3 - of_film
    assert lost > 0.05 * of_film
    assert abs(of_plate) < 0.01 * lost


@each_solver
@pytest.mark.parametrize("density", [200, 5])
def test_a_solid_with_no_slip_gains_what_the_liquid_loses(solver, density):
    sticky = plate(0.02, 0.08, slip=False, density=density)
    of_plate, of_film = momenta([sticky], solver, **FILM)[:, 0]
    lost = 1000 * 0.2 * 0.02 * 0.2 * 0.3 - of_film
    assert lost > 0.01 * of_film
    assert of_plate == pytest.approx(lost, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("density", [1100, 900])
@each_family
def test_a_ball_sinks_and_rises_with_its_added_mass(solver, density):
    # The theory leaves out the tank's walls and the wake, which both slow the ball.
    assert bodies.ball(solver, density).figures["ratio"] == pytest.approx(1, abs=0.25)


@pytest.mark.slow
@each_family
def test_a_ball_as_dense_as_the_liquid_stays_put(solver):
    # An error of 1 % in its buoyancy would move it by 2.5 to 5 mm, with its shell or without.
    assert abs(bodies.ball(solver, 1000).figures["rise, mm"]) < 2.5


@each_family
def test_a_heavy_ball_sinks_and_rests_on_the_floor(solver):
    ball = {"sphere": {"center": [0.2, 0.2, 0.1], "radius": 0.05}, "density": 4000}
    assert fine_run(solver, 1.0, tank=WIDE_TANK, liquid=[SHALLOW], solid=[ball])[-1].poses[
        0, 1, 3
    ] == pytest.approx(0.05, abs=0.015)


@each_family
def test_a_free_mesh_floats_at_its_draught_and_rights_itself(solver, tmp_path):
    # A slab of half the water's density floats flat, with its centre on the surface.
    trimesh.creation.box(bounds=[[1, 1, 1], [1.2, 1.08, 1.16]]).export(tmp_path / "raft.ply")
    turn = trimesh.transformations.euler_matrix(0, 0, np.radians(12))[:3, :3]
    position = [0.18, 0.2, 0.15] - turn @ [1.1, 1.04, 1.08]
    mesh = {"path": str(tmp_path / "raft.ply"), "position": position}
    frames = fine_run(
        solver, 1.6, solid=[{"mesh": mesh, "rotation": [0, 0, 12], "density": 500}], **WIDE
    )
    level = 0.14 + 0.2 * 0.04 * 0.16 / (0.36 * 0.3)
    assert frames[0].poses[0, :3, 3] == pytest.approx([0.18, 0.2, 0.15], abs=1e-6)
    assert np.mean([f.poses[0, 1, 3] for f in frames[8:]]) == pytest.approx(level, abs=0.005)
    assert frames[-1].poses[0, 1, 1] > np.cos(np.radians(5))


@each_family
def test_a_free_ring_lands_on_a_solid_and_an_open_mesh_is_refused(solver, tmp_path):
    ring = trimesh.creation.torus(0.08, 0.035, 24, 12)
    ring.export(tmp_path / "ring.ply")
    mesh = {"path": str(tmp_path / "ring.ply"), "position": [0.18, 0.3, 0.15]}
    free = {"mesh": mesh, "rotation": [90, 0, 0], "density": 800}
    table = {"box": {"min": [0.02, 0.16, 0.02], "max": [0.34, 0.2, 0.28]}}
    drop = {"box": {"max": [0.04, 0.04, 0.04]}}
    last = run(solver, 0.5, tank=WIDE["tank"], liquid=[drop], solid=[free, table])[-1]
    assert last.poses[0, :3, 3] == pytest.approx([0.18, 0.235, 0.15], abs=0.003)
    ring.update_faces(np.arange(len(ring.faces)) > 3)
    ring.export(tmp_path / "ring.ply")
    with pytest.raises(vf.InputError, match=r"ring.ply: is not closed"):
        run(solver, 0, solid=[free], **WIDE)


@pytest.mark.parametrize(
    "shape",
    [
        {"box": {"min": [0.1, 0.2, 0.1], "max": [0.25, 0.202, 0.25]}},
        {"sphere": {"center": [0.2, 0.2, 0.2], "radius": 0.01}},
    ],
)
@each_family
def test_a_solid_too_small_to_sink_is_refused_with_the_spacing(solver, shape):
    with pytest.raises(vf.InputError, match=r"solid\[0\] .* set fluid.spacing to 0\.000?67 "):
        run(solver, 0.1, 0.025, solid=[shape | {"density": 7850}], **WIDE)


@pytest.mark.parametrize("begin", [vf.simulate, vf.Simulation])
@each_family
def test_a_solid_too_small_to_sink_is_refused_before_the_first_frame(solver, begin):
    pellet = {"sphere": {"center": [0.2, 0.2, 0.2], "radius": 0.01}, "density": 7850}
    with pytest.raises(vf.InputError, match=r"solid\[0\] .* would lie on the particles"):
        begin(scene(solver, 1, 0.025, solid=[pellet], **WIDE))


@each_family
def test_a_run_folders_simulation_starts_with_such_a_solid_and_refuses_to_step(solver):
    """Reading a stored run starts its simulation, to learn the particles' attributes."""
    pellet = {"sphere": {"center": [0.2, 0.2, 0.2], "radius": 0.01}, "density": 7850}
    too_coarse = scene(solver, 1, 0.025, solid=[pellet], **WIDE)
    simulation = start(too_coarse, torch.device("cpu"), "compiled")
    assert len(simulation.layers().liquid) > 0
    with pytest.raises(vf.InputError, match="would lie on the particles"):
        simulation.advance()


@each_solver
def test_a_light_box_is_not_thrown(solver):
    box = {"box": {"min": [0.12, 0.16, 0.03], "max": [0.16, 0.2, 0.07]}, "density": 20}
    frames = fine_run(solver, 0.4, fps=50, tank=TANK, liquid=[POOL], solid=[box])
    assert max(abs(frame.poses[0, 1, 3] - 0.18) for frame in frames) < 0.01
