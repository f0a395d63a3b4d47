"""A pool at rest stays at rest, and probes read its pressure and its forces as they are."""

import math

import numpy as np
import pytest

import volfluid as vf
from benchmarks.validation.loads import readings
from benchmarks.validation.resolution import lattice, particles_at, spacing_for
from tests.solvers.liquid.scenes import (
    G,
    each_family,
    fine_run,
    fine_scene,
    open_box,
    probe,
    run,
    scene,
)

S = 0.02  # a cell


def pool(solver, width, depth, breadth, duration, *, has_tank=True, **tables):
    """Return the scene of a pool whose sides are given in cells."""
    keys = {
        "liquid": [{"box": {"max": [width * S, depth * S, breadth * S]}}],
    }
    if has_tank:
        keys["tank.max"] = [width * S, 3 * depth * S, breadth * S]
    return fine_scene(solver, duration, S, 20 / duration, **keys | tables)


def peak_stirring(still, depth):
    """Return the highest RMS speed of any frame, over √(gH)."""
    squares = [f.particles.velocities.square().sum(1).mean() for f in vf.simulate(still)]
    return math.sqrt(max(squares) / (G * depth * S))


def cup(folder, width, height):
    return open_box(folder, [0, 0, 0], [width * S, height * S, width * S])


# Half of the 1 % that the validation allows. Undamped, SPH's pools reach 1.1, 1.5 and 3.5 %.
@pytest.mark.parametrize("depth", [8, 21, 45])
@each_family
def test_a_pool_of_any_depth_is_still(solver, depth):
    assert peak_stirring(pool(solver, 8, depth, 6, 1.0), depth) < 0.005


@each_family
def test_a_pool_whose_own_viscosity_fills_an_explicit_step_is_still(solver):
    still = pool(solver, 8, 6, 8, 0.5, **{"fluid.viscosity": 5e-3, "tank.slip": False})
    assert peak_stirring(still, 6) < 0.005


@each_family
def test_a_pool_in_a_mesh_with_sharp_edges_is_still(solver, tmp_path):
    still = pool(solver, 8, 7, 8, 0.5, has_tank=False, solid=[cup(tmp_path, 8, 12)])
    assert peak_stirring(still, 7) < 0.005


@each_family
def test_a_fast_solid_in_the_air_leaves_a_pool_still(solver):
    # The ball makes SPH's steps a tenth as long.
    flight = [{"time": 0}, {"time": 1, "translation": [20, 0, 0]}]
    ball = {"sphere": {"center": [0, 1, 0], "radius": 0.06}, "keyframes": flight}
    assert peak_stirring(pool(solver, 8, 10, 6, 0.3, solid=[ball]), 10) < 0.005


def pressures_over_hydrostatic(solver, points, level, *sides, **tables):
    """Return the mean readings at some `points` of a pool, over ρ g h. Lengths are in cells."""
    names = [f"p{index}" for index in range(len(points))]
    probes = [
        {"name": name, "position": [S * x for x in point]}
        for name, point in zip(names, points, strict=True)
    ]
    found = readings(pool(solver, *sides, 0.8, probe=probes, **tables))
    means = np.array([found[name][found["time"] > 0.3].mean() for name in names])
    return means / (1000 * G * S * (level - np.array(points)[:, 1]))


def corners_and_edges(width, breadth):
    corners = [(x, 0, z) for x in (0, width) for z in (0, breadth)]
    return [*corners, (width / 2, 0, 0), (0, 3, 0)]


@pytest.mark.parametrize("sides", [(14, 12, 4), (10, 7, 10)], ids=str)
@each_family
def test_a_probe_in_a_corner_reads_the_hydrostatic_pressure(solver, sides):
    # In SPH two particles share one of the corners, where they bear 1.6 ρ g h. The 5 % are about
    # half a cell of depth.
    points = corners_and_edges(sides[0], sides[2])
    assert pressures_over_hydrostatic(solver, points, sides[1], *sides) == pytest.approx(
        1, abs=0.05
    )


@each_family
def test_a_probe_at_the_foot_of_a_solid_does_too(solver):
    step = {"box": {"min": [4 * S, 0, 0], "max": [9 * S, 4 * S, 5 * S]}}
    points = [(4, 0, 3), (4, 0, 0), (9, 0, 0), (4, 2, 0)]
    ratios = pressures_over_hydrostatic(solver, points, 10, 13, 10, 8, solid=[step])
    assert ratios == pytest.approx(1, abs=0.05)


@each_family
def test_a_probe_in_the_corner_of_a_mesh_is_not_taken_for_half_dry(solver, tmp_path):
    # The mesh's skin of 0.15 spacings raises the level. SPH's particles in its corners feel only
    # one face and bear more, which leaves up to 8 %.
    skin = 0.15 * spacing_for(solver)
    level = 12 * (10 / (10 - 2 * skin)) ** 2 + skin
    tables = {"has_tank": False, "solid": [cup(tmp_path, 10, 20)]}
    ratios = pressures_over_hydrostatic(
        solver, corners_and_edges(10, 10), level, 10, 12, 10, **tables
    )
    assert ratios == pytest.approx(1, abs=0.1)


@each_family
def test_still_water_is_still_from_its_first_frame(solver):
    ball = {"sphere": {"center": [0.15, 0.1, 0.1], "radius": 0.06}}
    tables = {"tank": {"max": [0.3, 0.4, 0.2]}, "liquid": [{"box": {"max": [0.3, 0.3, 0.2]}}]}
    speeds = [
        float(frame.particles.velocities.square().sum(1).mean().sqrt()) / math.sqrt(G * 0.3)
        for frame in run(solver, 0.5, fps=30, solid=[ball], **tables)
    ]
    assert max(speeds) < 0.02


@each_family
def test_archimedes_and_hydrostatics(solver):
    # F = ρ g V and p = ρ g h, as means over the second half. The 3 % are a third of a particle
    # over the box's height. At twice this spacing SPH's force is 2.7 ± 0.5 % too large.
    box = {"name": "box", "box": {"min": [0.08, 0.08, 0.08], "max": [0.2, 0.2, 0.2]}}
    probes = [probe("wall", "pressure", 0, 0.06, 0.14), probe("floor", "pressure", 0.14, 0, 0.14)]
    probes += [probe("top", "height", 0.04, 0, 0.14), probe("v", "velocity", 0.04, 0.2, 0.14)]
    tank, pool = {"max": [0.28, 0.4, 0.28]}, {"box": {"max": [0.28, 0.3, 0.28]}}
    found = readings(scene(solver, 0.6, 0.01, tank=tank, liquid=[pool], solid=[box], probe=probes))
    mean = {name: values[found["time"] > 0.3].mean() for name, values in found.items()}
    weight = 1000 * G * 0.12**3
    assert mean["box.fy"] == pytest.approx(weight, rel=0.03)
    assert max(abs(mean["box.fx"]), abs(mean["box.fz"]), abs(mean["box.tz"]) / 0.06) < 0.03 * weight
    assert [mean["wall"], mean["floor"]] == pytest.approx(
        [1000 * G * 0.24, 1000 * G * 0.3], rel=0.03
    )
    assert mean["top"] == pytest.approx(0.3, abs=0.005)
    assert abs(mean["v.y"]) < 0.02 * math.sqrt(G * 0.3)
    assert found["wall"][found["time"] > 0.3].std() < 0.03 * mean["wall"]


@each_family
def test_a_frames_pressure_holds_the_blow_that_stops_a_column(solver):
    # By ρ a = -∂p/∂y and a free top, the mean pressure is that of ρ a y. Both frames lie within the
    # first step. The 10 % are a layer of the ten.
    start = particles_at(solver, S, lattice(solver, 10, 10, 10), [0, -3, 0])
    tables = {"tank.max": [10 * S, 1, 10 * S], "fluid.gravity": [0, 0, 0]}
    _, before, after = fine_run(solver, 0.002, fps=1000, initial=start, **tables)
    accelerations = (after.particles.velocities - before.particles.velocities)[:, 1].numpy() / 0.001
    expected = 1000 * np.mean(accelerations * start.positions[:, 1].numpy())
    assert expected > 5000
    assert float(after.particles.attributes["pressure"].mean()) == pytest.approx(expected, rel=0.1)
