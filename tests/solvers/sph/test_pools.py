"""A pool at rest stays at rest, and its pressure is read and reported as it is."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from benchmarks.validation.loads import readings
from tests.shapes import block
from volfluid.resolving import resolve_simulation
from volfluid.solvers.control import Schedule
from volfluid.solvers.registry import make_simulator

G = 9.81
S = 0.02  # the spacing


def pool(width, depth, breadth, duration, *, has_tank=True, **tables):
    """Return the scene of a pool whose sides are given in spacings."""
    keys = {
        "time": {"duration": duration, "fps": 20 / duration},
        "fluid.spacing": S,
        "liquid": [{"box": {"max": [width * S, depth * S, breadth * S]}}],
    }
    if has_tank:
        keys["tank.max"] = [width * S, 3 * depth * S, breadth * S]
    return vf.load_scene(None, keys | tables)


def peak_stirring(scene, depth):
    """Return the highest RMS speed of any frame, over √(gH)."""
    squares = [f.particles.velocities.square().sum(1).mean() for f in vf.simulate(scene)]
    return math.sqrt(max(squares) / (G * depth * S))


def open_box(folder, width, height):
    mesh = trimesh.creation.box(bounds=[[0, 0, 0], [width * S, height * S, width * S]])
    mesh.update_faces(mesh.face_normals[:, 1] < 0.5)
    mesh.export(folder / "cup.stl")
    return {"mesh": {"path": str(folder / "cup.stl")}}


# Half of the 1 % that the validation allows. Undamped, such pools reach 1.1, 1.5 and 3.5 %.
@pytest.mark.parametrize("depth", [8, 21, 45])
def test_a_pool_of_any_depth_is_still(depth):
    assert peak_stirring(pool(8, depth, 6, 1.0), depth) < 0.005


def test_a_pool_whose_own_viscosity_fills_an_explicit_step_is_still():
    scene = pool(8, 6, 8, 0.5, **{"fluid.viscosity": 5e-3, "tank.slip": False})
    assert peak_stirring(scene, 6) < 0.005


def test_a_pool_in_a_mesh_with_sharp_edges_is_still(tmp_path):
    scene = pool(8, 7, 8, 0.5, has_tank=False, solid=[open_box(tmp_path, 8, 12)])
    assert peak_stirring(scene, 7) < 0.005


def test_a_fast_solid_in_the_air_leaves_a_pool_still():
    # The ball makes the steps a tenth as long.
    flight = [{"time": 0}, {"time": 1, "translation": [20, 0, 0]}]
    ball = {"sphere": {"center": [0, 1, 0], "radius": 0.06}, "keyframes": flight}
    assert peak_stirring(pool(8, 10, 6, 0.3, solid=[ball]), 10) < 0.005


def pressures_over_hydrostatic(points, level, *sides, **tables):
    """Return the mean readings at some `points` of a pool, over ρ g h. Lengths are in spacings."""
    names = [f"p{index}" for index in range(len(points))]
    probes = [
        {"name": name, "position": [S * x for x in point]}
        for name, point in zip(names, points, strict=True)
    ]
    found = readings(pool(*sides, 0.8, probe=probes, **tables))
    means = np.array([found[name][found["time"] > 0.3].mean() for name in names])
    return means / (1000 * G * S * (level - np.array(points)[:, 1]))


def corners_and_edges(width, breadth):
    corners = [(x, 0, z) for x in (0, width) for z in (0, breadth)]
    return [*corners, (width / 2, 0, 0), (0, 3, 0)]


@pytest.mark.parametrize("sides", [(14, 12, 4), (10, 7, 10)], ids=str)
def test_a_probe_in_a_corner_reads_the_hydrostatic_pressure(sides):
    # In each pool two particles share one of the corners, where they bear 1.6 ρ g h. The 5 % are
    # about half a spacing of depth.
    points = corners_and_edges(sides[0], sides[2])
    assert pressures_over_hydrostatic(points, sides[1], *sides) == pytest.approx(1, abs=0.05)


def test_a_probe_at_the_foot_of_a_solid_does_too():
    step = {"box": {"min": [4 * S, 0, 0], "max": [9 * S, 4 * S, 5 * S]}}
    points = [(4, 0, 3), (4, 0, 0), (9, 0, 0), (4, 2, 0)]
    ratios = pressures_over_hydrostatic(points, 10, 13, 10, 8, solid=[step])
    assert ratios == pytest.approx(1, abs=0.05)


def test_a_probe_in_the_corner_of_a_mesh_is_not_taken_for_half_dry(tmp_path):
    # The mesh's skin of 0.15 spacings raises the level. Particles in its corners feel only one
    # face and bear more, which leaves up to 8 %.
    level = 12 * (10 / 9.7) ** 2 + 0.15
    tables = {"has_tank": False, "solid": [open_box(tmp_path, 10, 20)]}
    ratios = pressures_over_hydrostatic(corners_and_edges(10, 10), level, 10, 12, 10, **tables)
    assert ratios == pytest.approx(1, abs=0.1)


def weightless(tank, duration):
    keys = {
        "time": {"duration": duration, "fps": 2 / duration},
        "fluid": {"spacing": S, "gravity": [0, 0, 0]},
        "tank.max": tank,
    }
    return vf.load_scene(None, keys)


def test_a_frames_pressure_holds_the_blow_that_stops_a_column():
    # By ρ a = -∂p/∂y and a free top, the mean pressure is that of ρ a y. Both frames lie within the
    # first step. The 10 % are a layer of the ten.
    positions = block(10, 10, 10, spacing=S)
    start = vf.Particles(positions, np.tile([0.0, -1.0, 0.0], (1000, 1)), spacing=S)
    _, before, after = vf.simulate(weightless([10 * S, 1, 10 * S], 0.002), start)
    accelerations = (after.particles.velocities - before.particles.velocities)[:, 1].numpy() / 0.001
    expected = 1000 * np.mean(accelerations * positions[:, 1])
    assert expected > 5000
    assert float(after.particles.attributes["pressure"].mean()) == pytest.approx(expected, rel=0.1)


def test_a_runaway_does_not_hide_the_compression():
    # A block is squeezed by 3 % along each axis, which adds 9.6 % to its density below its outer
    # layer. One particle is 40 times too fast, so the step undoes only a twentieth of that.
    start = vf.Particles(block(12, 12, 12, spacing=S), spacing=S)
    settings = resolve_simulation(weightless([1, 1, 1], 1.0))
    simulator = make_simulator(settings, torch.device("cpu"), "compiled", start)
    first = simulator.start()[0].last_step.end

    positions = first.particles.positions * 0.97 + 1
    velocities = torch.zeros_like(positions)
    positions[-1] += 10
    velocities[-1, 0] = 40 * first.speeds.reference
    state = replace(first.with_particles(positions=positions, velocities=velocities), time=0.1)
    step = simulator._stepper.step(state, Schedule(end=1.0, frame=1))

    inner_share = (10 / 12) ** 3
    assert step.stats.density_error == pytest.approx(0.096 * inner_share, rel=0.15)
