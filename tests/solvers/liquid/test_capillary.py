"""Surface tension and wetting. Lengths are in cells, and times in capillary times."""

import math

import numpy as np
import pytest
import trimesh

import volfluid as vf
from benchmarks.validation import capillary
from benchmarks.validation.capillary import (
    CAPILLARY_TIME,
    CELL,
    TENSION,
    box,
    fitted_angle,
    in_cells,
    lattice_ball,
    lattice_cap,
    metres,
    scene,
)
from benchmarks.validation.loads import readings
from benchmarks.validation.resolution import particles_at, spacing_for
from tests.solvers.liquid.scenes import each_family, each_solver, for_each_family

ROOM = box((-40, 0, -40), (40, 40, 40))
slow = pytest.mark.slow


def run(points, solver, *arguments, **keys):
    start = particles_at(solver, CELL, points)
    return list(vf.simulate(scene(solver, *arguments, **keys), start))


def volume_of(points, solver):
    return len(points) * spacing_for(solver) ** 3


def velocities(frame):
    return frame.particles.velocities.numpy() * CAPILLARY_TIME / CELL


@slow
@pytest.mark.parametrize(("solver", "duration"), [*for_each_family(0.08), ("wcsph", 0.04)])
def test_a_drop_that_touches_a_wall_settles_into_one_cap(solver, duration):
    keys = {
        "time": {"duration": duration, "fps": 4 / duration},
        "tank.max": [0.012, 0.008, 0.012],
        "fluid": {
            "spacing": spacing_for(solver, 0.00015),
            "surface_tension": 0.072,
            "solver": solver,
        },
        "liquid": [{"sphere": {"center": [0.006, 0.001, 0.006], "radius": 0.001}}],
    }
    frames = list(vf.simulate(vf.load_scene(None, keys)))
    assert [frame.mesh.body_count for frame in frames] == [1] * 5

    # A half ball, which its weight flattens a little, and which stays where it landed.
    points = frames[-1].particles.positions.numpy() / 0.00015
    assert fitted_angle(solver, points) == pytest.approx(90, abs=10)
    assert points[:, ::2].mean(0) == pytest.approx([40, 40], abs=1.5)


@slow
@pytest.mark.parametrize("radius", range(7, 13))
@each_family
def test_rayleighs_period(solver, radius):
    figures = capillary.swinging_drop(solver, radius).figures
    assert figures["period ratio"] == pytest.approx(1, abs=0.1)
    # The least viscosity alone takes a tenth in each period (Lamb), so nothing may drive the swing.
    assert figures["amplitude left"] < 0.95


@slow
@pytest.mark.parametrize("angle", [30, 60, 90, 120, 150])
@each_family
def test_youngs_angle(solver, angle):
    assert capillary.sessile_drop(solver, angle).figures["angle"] == pytest.approx(angle, abs=10)


@slow
@pytest.mark.parametrize("angle", [30, 60])
@each_family
def test_jurins_height(solver, angle):
    ratio = capillary.capillary_rise(solver, angle).figures["rise ratio"]
    assert ratio == pytest.approx(1, abs=0.15)


@each_solver
def test_a_sheet_one_cell_thick_has_its_tension(solver):
    # The rim's speed goes as the root of the tension. Such a sheet also yields in its plane.
    ratio = capillary.retracting_sheet(solver).figures["speed ratio"]
    assert ratio == pytest.approx(1, abs=0.25)


@each_solver
def test_the_pressure_in_a_drop_is_laplaces(solver):
    # 2 σ / R, once the lattice at the centre has given way, and over many frames to hide sound. In
    # SPH it is a seventh of the cohesion pressure, so 20 % are 3 % of what that solver has.
    pressures = []
    for frame in run(lattice_ball(solver, 7), solver, 50, 100, viscosity=0.3)[50:]:
        is_deep = np.linalg.norm(in_cells(frame), axis=1) < 4
        pressures.append(frame.particles.attributes["pressure"].numpy()[is_deep].mean())
    assert np.mean(pressures) == pytest.approx(2 * TENSION / (7 * CELL), rel=0.2)


@slow
@each_family
def test_each_solid_has_its_own_angle(solver, tmp_path):
    trimesh.creation.box(bounds=[metres(2, -5, -20), metres(38, 0, 20)]).export(tmp_path / "a.ply")
    solids = [
        {"box": box((-38, -5, -20), (-2, 0, 20)), "contact_angle": 120},
        {"mesh": {"path": str(tmp_path / "a.ply")}, "contact_angle": 50, "slip": False},
    ]
    cap = lattice_cap(solver, 7, 90)
    drops = np.vstack([cap + np.array([x, 0, 0]) for x in (-20, 20)])
    points = in_cells(run(drops, solver, 150, 1, viscosity=0.3, solid=solids)[-1])
    angles = [fitted_angle(solver, drop) for drop in np.split(points, 2)]
    assert angles == pytest.approx([120, 50], abs=10)


@pytest.mark.parametrize(("bond", "clings"), [(0.3, True), (4, False)])
@each_family
def test_a_drop_clings_under_a_ceiling_unless_it_is_too_heavy(solver, bond, clings):
    # The rim of a half ball of radius r bears 2 π r σ, and its weight is 2 π r³ ρ g / 3.
    points = lattice_cap(solver, 5, 90) * [1, -1, 1] + [0, 40, 0]
    gravity = (0, -bond / 5**2, 0)
    last = in_cells(run(points, solver, 50, 1, gravity=gravity, tank=ROOM)[-1])
    assert (last[:, 1] > 28).mean() == pytest.approx(1 if clings else 0, abs=0.3)


@each_family
def test_a_drop_runs_down_a_window_slowly_and_steadily(solver):
    gravity = 0.005
    points = lattice_cap(solver, 5, 90)
    frames = run(points, solver, 90, 3, gravity=(gravity, 0, 0), tank=ROOM)
    earlier, later = (velocities(frame)[:, 0].mean() for frame in frames[2:])
    assert later == pytest.approx(earlier, rel=0.1)  # in free fall it would gain half
    assert later < gravity * 90 / 3

    # If it only slid, its weight would equal the friction of 0.1 Pa s along its rim. It rolls too.
    friction = 0.1 / 1000 * CAPILLARY_TIME / CELL**2
    rim = 2 * math.pi * 5 * 2 ** (1 / 3)
    assert later > volume_of(points, solver) * gravity / (friction * rim)


@each_solver
def test_a_drop_pulls_a_free_solid_with_equal_momentum(solver):
    slab = {"box": box((-8, -3, -8), (8, 0, 8)), "density": 1000, "contact_angle": 45}
    points = lattice_ball(solver, 5, height=5)
    frames = run(points, solver, 20, 1, solid=[slab])
    liquid_shift = in_cells(frames[1])[:, 1].mean() - points[:, 1].mean()
    slab_shift = (frames[1].poses[0, 1, 3] - frames[0].poses[0, 1, 3]) / CELL
    assert liquid_shift < -0.5
    error = 0.2 if solver == "flip" else 0.05  # its grid loses 14 % with so small a drop
    assert volume_of(points, solver) * liquid_shift == pytest.approx(
        -16 * 3 * 16 * slab_shift, rel=error
    )


@each_family
def test_a_solid_bears_the_weight_of_a_drop_and_not_its_cohesion(solver):
    # SPH's cohesion pressure on the drop's foot is 20 times its weight, and the pull cancels it.
    table = {"box": box((-20, -5, -20), (20, 0, 20)), "name": "table"}
    drop = {"box": box((-5, 0, -5), (5, 6, 5))}
    gravity = 0.015
    found = readings(scene(solver, 80, 1, gravity=(0, -gravity, 0), solid=[table], liquid=[drop]))
    weight = 600 * gravity * TENSION * CELL
    is_late = found["time"] > 40 * CAPILLARY_TIME
    assert found["table.fy"][is_late].mean() == pytest.approx(-weight, rel=0.1)
