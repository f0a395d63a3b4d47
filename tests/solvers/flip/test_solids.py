"""Slopes, balls and thin walls on the FLIP solver's grid, against closed forms.

A cell is 2 cm wide. Speeds of calm water are RMS values over √(gH).
"""

import math

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from benchmarks.validation.loads import readings
from tests.solvers.liquid.scenes import G, run, scene

S = 0.01  # the spacing
SLAB = 4 * S  # the breadth of a plane flow between walls that slip


def lattice(*counts):
    return (np.indices(counts).reshape(3, -1).T + 0.5) * S


def stirring(frame, depth, velocity=0.0):
    relative = frame.particles.velocities.numpy() - velocity
    return math.sqrt((relative**2).sum(1).mean() / (G * depth))


def incline(point, degrees, is_thin, folder):
    """Return a solid whose top passes through a `point` and rises along x, with its axes."""
    angle = math.radians(degrees)
    along = np.array([math.cos(angle), math.sin(angle), 0])
    normal = np.array([-math.sin(angle), math.cos(angle), 0])
    if is_thin:
        corners = [point + k * along + [0, 0, z] for k in (-0.5, 0.8) for z in (-0.03, 0.07)]
        trimesh.Trimesh(corners, [[0, 1, 3], [0, 3, 2]]).export(folder / "sheet.ply")
        return {"mesh": {"path": str(folder / "sheet.ply")}}, along, normal
    middle = point - 0.3 * normal
    half = np.array([2, 0.3, 1])
    box = {"min": (middle - half).tolist(), "max": (middle + half).tolist()}
    return {"box": box, "rotation": [0, 0, degrees]}, along, normal


thick_and_thin = pytest.mark.parametrize("is_thin", [False, True], ids=["box", "sheet"])


@thick_and_thin
@pytest.mark.parametrize("degrees", [15, 35])
def test_a_slab_slides_down_a_slope_freely(degrees, is_thin, tmp_path):
    # Its centre of mass has a = g sin θ. The 3 % are for the drag of cut cells.
    foot = np.array([0.4, 0.3, 0])
    slope, along, normal = incline(foot, degrees, is_thin, tmp_path)
    positions = foot + lattice(50, 6, 4) @ np.stack([along, normal, [0, 0, 1]])
    slab = vf.Particles(positions, spacing=S)
    tank = {"min": [-0.2, -0.2, 0], "max": [1.4, 1, SLAB]}
    last = run("flip", 0.3, S, initial=slab, solid=[slope], tank=tank)[-1].particles
    speed = -(last.velocities.numpy() @ along).mean()
    assert speed == pytest.approx(G * math.sin(math.radians(degrees)) * 0.3, rel=0.03)


@pytest.mark.parametrize(
    ("degrees", "is_thin"), [(20, False), (45, False), (120, False), (45, True), (70, True)]
)
def test_a_pool_against_a_slope_is_still(degrees, is_thin, tmp_path):
    """A sheet has water on both sides. The bound is the validation's for still water."""
    slope, _, _ = incline(np.array([0.153, 0, 0]), degrees, is_thin, tmp_path)
    tables = {"tank": {"max": [0.56, 0.3, SLAB]}, "liquid": [{"box": {"max": [0.56, 0.13, SLAB]}}]}
    frames = run("flip", 1.5, S, 2, solid=[slope], **tables)
    assert max(stirring(frame, 0.13) for frame in frames[2:]) < 0.01


@pytest.mark.parametrize(("degrees", "foot"), [(90, 0.15), (90, 0.16), (60, 0.113), (135, 0.247)])
def test_a_sheet_keeps_two_levels_apart(degrees, foot, tmp_path):
    sheet, _, normal = incline(np.array([foot, 0, 0]), degrees, True, tmp_path)
    points = lattice(36, 14, 4)
    distances = (points - [foot, 0, 0]) @ normal
    is_kept = (distances > 0.4 * S) | ((distances < -0.4 * S) & (points[:, 1] < 0.06))
    start = vf.Particles(points[is_kept], spacing=S)
    last = run("flip", 1.0, S, 1, initial=start, solid=[sheet], tank={"max": [0.36, 0.3, SLAB]})[-1]

    positions = last.particles.positions.numpy()
    was_deep = distances[is_kept] > 0
    np.testing.assert_array_equal((positions - [foot, 0, 0]) @ normal > 0, was_deep)
    for side in (was_deep, ~was_deep):  # the start lacks the particles nearest to the sheet
        assert positions[side, 1].mean() == pytest.approx(
            points[is_kept][side, 1].mean(), abs=S / 2
        )
    assert stirring(last, 0.14) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("height", [0.007, 0.017])
def test_a_thin_bowl_holds_calm_water(height, tmp_path):
    """A quarter of it, with a radius of six cells. Twice still water's bound is for its shore."""
    angles = np.linspace(0, math.pi / 2, 14)
    arc = 0.12 * np.stack([np.sin(angles), -np.cos(angles)], 1)
    trimesh.creation.revolve(arc, sections=32).export(tmp_path / "bowl.ply")
    mesh = {"path": str(tmp_path / "bowl.ply"), "position": [0, height, 0]}
    points = lattice(13, 12, 13) - [0, 0.16, 0]
    water = vf.Particles(
        points[np.linalg.norm(points, axis=1) < 0.1185] + [0, height, 0], spacing=S
    )
    tables = {"tank": {"min": [0, -0.2, 0], "max": [0.2, 0.2, 0.2]}}
    bowl = {"mesh": mesh, "rotation": [-90, 0, 0]}
    last = run("flip", 1.5, S, 2, initial=water, solid=[bowl], **tables)[-1]
    assert (last.particles.positions - torch.tensor([0, height, 0])).norm(dim=1).max() < 0.12
    assert stirring(last, 0.08) < 0.02


def test_a_ball_that_starts_to_move_makes_potential_flow():
    """A quarter of a ball with a radius of 3.5 cells, in a tank that is four radii wide."""
    radius, speed = 0.07, 0.1
    centre = np.array([0.283, 0, 0])
    keyframes = [{"time": 0}, {"time": 1, "translation": [speed, 0, 0]}]
    ball = {"sphere": {"center": centre.tolist(), "radius": radius}, "keyframes": keyframes}
    tables = {"tank": {"max": [0.56, 0.4, 0.28]}, "liquid": [{"box": {"max": [0.56, 0.28, 0.28]}}]}
    last = run("flip", 0.02, S, 50, solid=[ball], **tables)[-1].particles

    offsets = last.positions.numpy() - centre - [0.02 * speed, 0, 0]
    distances = np.linalg.norm(offsets, axis=1, keepdims=True)
    directions = offsets / distances
    dipole = (
        speed / 2 * (radius / distances) ** 3 * (3 * directions[:, :1] * directions - [1, 0, 0])
    )
    # From one cell to three away. Nearer particles extrapolate, and are off by a quarter.
    is_near = np.abs(distances[:, 0] - radius - 4 * S) < 2 * S
    errors = (last.velocities.numpy() - dipole)[is_near]
    # A ball that is a sixth of a cell too large or too small would be off by this much.
    assert np.linalg.norm(errors) < 0.15 * np.linalg.norm(dipole[is_near])


@pytest.mark.parametrize("thickness", [0.001, 0.1])
def test_water_between_two_pistons_crosses_the_grid_calmly(thickness):
    """Their scripts differ, so neither carries the water, and the grid stays behind."""
    velocity = np.array([0.3, 0, 0])
    pistons = [
        {
            "box": {"min": [x, -0.1, -0.1], "max": [x + thickness, 0.4, 0.2]},
            "keyframes": [{"time": 0}, {"time": end, "translation": (end * velocity).tolist()}],
        }
        for x, end in ((0.2 - thickness, 10), (0.4, 11))
    ]
    water = {"box": {"min": [0.2, 0, 0], "max": [0.4, 0.12, SLAB]}, "velocity": velocity.tolist()}
    frames = run("flip", 0.6, S, tank={"max": [1, 0.3, SLAB]}, liquid=[water], solid=pistons)
    assert max(stirring(frame, 0.12, velocity) for frame in frames) < 0.01


POOL = {"tank": {"max": [0.24, 0.3, 0.16]}, "liquid": [{"box": {"max": [0.24, 0.12, 0.16]}}]}


@pytest.mark.parametrize(
    "shape",
    [
        {"box": {"min": [0.07, 0.055, 0.05], "max": [0.17, 0.066, 0.11]}},
        {"sphere": {"center": [0.123, 0.06, 0.08], "radius": 0.008}},
    ],
    ids=["plate", "pellet"],
)
@pytest.mark.parametrize("density", [850, 1150])
def test_a_thin_solid_rises_or_sinks_by_its_true_volume(shape, density):
    """The faces that it covers hold twice that or more."""
    first, last = run("flip", 0.5, S, 2, solid=[shape | {"density": density}], **POOL)
    rise = last.poses[0, 1, 3] - first.poses[0, 1, 3]
    assert math.copysign(1, 1000 - density) * rise > 0.3 * S


def test_a_cork_leaves_the_floor():
    cork = {"sphere": {"center": [0.11, 0.03, 0.07], "radius": 0.03}, "density": 500}
    assert run("flip", 0.4, S, solid=[cork], **POOL)[-1].poses[0, 1, 3] > 0.09


@pytest.mark.kernels
def test_neutral_solids_stay_where_they_are():
    """An error of 1 % in their buoyancy would move them by 0.08 mm."""
    ball = {"sphere": {"center": [0.053, 0.05, 0.044], "radius": 0.03}, "density": 1000}
    plate = {"box": {"min": [0.13, 0.04, 0.05], "max": [0.2, 0.052, 0.11]}, "density": 1000}
    first, last = run("flip", 0.05, S, 20, solid=[ball, plate], **POOL)
    assert last.poses[:, :3, 3] == pytest.approx(first.poses[:, :3, 3], abs=5e-5)


@pytest.mark.slow
def test_a_boat_with_a_thin_hull_draws_its_weight(tmp_path):
    outer = trimesh.creation.box(bounds=[[0, 0, 0], [0.14, 0.08, 0.1]])
    inner = trimesh.creation.box(bounds=[[0.002, 0.002, 0.002], [0.138, 0.08, 0.098]])
    rim = np.array([2, 3, 7, 6])  # a box's upper corners, in turn
    onward = np.roll(rim, -1)
    faces = [
        outer.faces[outer.face_normals[:, 1] < 0.5],
        inner.faces[inner.face_normals[:, 1] < 0.5] + 8,
        np.stack([rim, onward, onward + 8], 1),
        np.stack([rim, onward + 8, rim + 8], 1),
    ]
    hull = trimesh.Trimesh(np.vstack([outer.vertices, inner.vertices]), np.vstack(faces))
    hull.fix_normals()
    hull.export(tmp_path / "hull.ply")

    density = 2000
    draught = density / 1000 * hull.volume / (0.14 * 0.1)
    boat = {"mesh": {"path": str(tmp_path / "hull.ply"), "position": [0.05, 0.121, 0.03]}}
    frames = run("flip", 1.5, S, 20, solid=[boat | {"density": density}], **POOL)
    keel = np.mean([frame.poses[0, 1, 3] for frame in frames[10:]]) - hull.center_mass[1]
    level = 0.12 + draught * 0.14 * 0.1 / (0.24 * 0.16)
    # The hull is thickened by a spacing, and must not float higher by even half of that.
    assert level - keel == pytest.approx(draught, abs=S / 2)


def test_a_fixed_ball_feels_archimedes_force():
    ball = {"name": "ball", "sphere": {"center": [0.113, 0.057, 0.084], "radius": 0.033}}
    found = readings(scene("flip", 0.3, S, solid=[ball], **POOL))
    lift = found["ball.fy"][found["time"] > 0.1].mean()
    assert lift == pytest.approx(1000 * G * 4 / 3 * math.pi * 0.033**3, rel=0.01)


def test_a_plate_and_a_probe_get_all_the_momentum_of_spray():
    """The drops are too far apart for any pressure, and cover the probe evenly."""
    positions = 2.5 * lattice(8, 4, 8) + [0, 0.03, 0]
    spray = vf.Particles(positions, np.tile([0, -2.0, 0], (256, 1)), spacing=S)
    plate = {"name": "plate", "box": {"min": [-0.1, -0.1, -0.1], "max": [0.3, 0, 0.3]}}
    tables = {"probe": [{"name": "p", "position": [0.106, 0, 0.106]}], "fluid.gravity": [0, 0, 0]}
    frames = list(vf.simulate(scene("flip", 0.6, S, solid=[plate], **tables), spray))
    found = {name: np.hstack([f.probes[name] for f in frames]) for name in frames[0].probes}

    steps = np.diff(found["time"])
    momentum = 256 * 1000 * S**3 * 2.0
    # The readings' filter keeps an impulse only among steps of equal length.
    assert -found["plate.fy"][:-1] @ steps == pytest.approx(momentum, rel=0.1)
    assert found["p"][:-1] @ steps == pytest.approx(momentum / 0.2**2, rel=0.15)
