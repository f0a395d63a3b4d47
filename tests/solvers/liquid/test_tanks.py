"""Tanks that accelerate and tip, and what their walls do to the liquid."""

import math

import numpy as np
import pytest

from benchmarks.validation.loads import readings
from benchmarks.validation.resolution import lattice, particles_at
from tests.solvers.liquid.scenes import POOL, TANK, G, each_family, fine_run, fine_scene, probe, run


@each_family
def test_an_accelerated_tank_tilts_its_surface(solver, tmp_path):
    # tan θ = a / g. The acceleration sets in over two periods of the first mode, to start no wave.
    t = np.arange(0, 3.001, 0.01)
    x = np.cumsum(np.cumsum(2.0 * (t / 1.55).clip(max=1))) * 0.01**2
    np.savetxt(tmp_path / "x.csv", np.stack([t, x], 1), delimiter=",", header="time,x", comments="")
    tank = TANK | {"motion": {"table": str(tmp_path / "x.csv")}}
    ends = [probe("back", "height", 0.05, 0, 0.05), probe("front", "height", 0.35, 0, 0.05)]
    found = readings(fine_scene(solver, 2.5, tank=tank, liquid=[POOL], probe=ends))
    slope = (found["back"] - found["front"])[found["time"] > 1.7].mean() / 0.3
    assert slope == pytest.approx(2.0 / G, rel=0.05)


@each_family
def test_the_surface_stays_level_in_a_tank_that_tips(solver):
    tipped = {"rotation": [0, 0, 20]}
    keys = [{"time": 0}, {"time": 0.2}, tipped | {"time": 1.8}, tipped | {"time": 9}]
    last = fine_run(solver, 2.0, tank=TANK | {"keyframes": keys}, liquid=[POOL])[-1]
    x, normals = last.mesh.triangles_center, last.mesh.face_normals
    top = x[(normals[:, 1] > 0.9) & (np.abs(x[:, 0] - 0.2) < 0.15)]
    assert abs(np.polyfit(top[:, 0], top[:, 1], 1)[0]) < 0.1 * math.tan(math.radians(20))
    assert last.mesh.volume == pytest.approx(0.4 * 0.16 * 0.1, rel=0.05)
    down = np.array([math.sin(math.radians(20)), -math.cos(math.radians(20)), 0])
    assert ((last.mesh.vertices - [0.2, 0.2, 0]) @ down).max() == pytest.approx(0.2, abs=0.003)


@each_family
def test_liquid_leaves_a_ceiling(solver):
    """A wall only pushes, so a slab that touches the lid and all four sides falls freely."""
    slab = {"box": {"min": [0, 0.32, 0], "max": [0.4, 0.4, 0.1]}}
    last = run(solver, 0.2, tank=TANK, liquid=[slab])[-1].particles
    assert float(last.velocities[:, 1].mean()) == pytest.approx(-G * 0.2, rel=0.02)
    assert last.positions[:, 1].max() < 0.4 - 0.9 * G * 0.2**2 / 2


@each_family
@pytest.mark.parametrize("slip", [True, False])
@pytest.mark.parametrize("floor", ["tank", "solid"])
def test_a_floor_slows_a_layer_only_if_it_has_no_slip(solver, floor, slip):
    """The mode u = U sin(k y), with k = π / 2H, fits a floor with no slip and a free top.

    It decays as exp(-ν k² t), while slip leaves the layer its momentum. The layer is weightless and
    long, so that its ends hardly count. A floor that is misplaced by a quarter of a cell would
    change the rate by 8 %, and the viscosity itself is right to 7 %.
    """
    cell, deep, viscosity = 0.02, 6, 1e-3
    k = math.pi / (2 * deep * cell)
    duration = 0.5 / (viscosity * k**2)
    points = lattice(solver, 8 * deep, deep, 6 * deep)
    speeds = 0.005 * np.sin(k * points[:, 1] * cell)
    start = particles_at(solver, cell, points, speeds[:, None] * [1, 0, 0])

    room = {"min": [-1, 0, -1], "max": [2, 1, 2], "slip": slip}
    table = {"box": {"min": [-1, -0.1, -1], "max": [2, 0, 2]}, "slip": slip}
    tables = {"tank": room} if floor == "tank" else {"solid": [table]}
    fluid = {"gravity": [0, 0, 0], "viscosity": viscosity}
    *_, last = fine_run(solver, duration, fps=1 / duration, initial=start, fluid=fluid, **tables)

    decay = -math.log(float(last.particles.velocities[:, 0].mean()) / speeds.mean())
    assert decay == (pytest.approx(0, abs=0.01) if slip else pytest.approx(0.5, rel=0.15))
