"""The FLIP solver's viscosity against closed forms. Lengths are in spacings of a centimetre."""

import math

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import volfluid as vf
from benchmarks.validation.frames import positions, velocities
from volfluid.solvers.flip import step

SPACING = 0.01
WEIGHTLESS = [0, 0, 0]


def cells(*counts):
    return np.indices(counts).reshape(3, -1).T + 0.5


def box(low, high, **more):
    return {
        "box": {"min": list(SPACING * np.array(low)), "max": list(SPACING * np.array(high))}
    } | more


def tank(low, high, **more):
    return box(low, high)["box"] | more


def last_frame(duration, points, viscosity, gravity, speed=(0, 0, 0), family="flip", **tables):
    fluid = {
        "solver": family,
        "spacing": SPACING,
        "viscosity": viscosity * SPACING**2,
        "gravity": list(SPACING * np.array(gravity)),
    }
    time = {"duration": duration, "fps": 1 / duration}
    moving = SPACING * np.broadcast_to(speed, points.shape)
    start = vf.Particles(SPACING * points, moving, spacing=SPACING)
    *_, last = vf.simulate(vf.load_scene(None, {"fluid": fluid, "time": time, **tables}), start)
    return last


@pytest.mark.parametrize(
    ("viscosity", "lift", "tilt"), [(10, 0, 0), (10, 1, 0), (10, 0, 20), (1e5, 0, 0), (1e5, 0, 35)]
)
def test_a_film_runs_down_a_wall_at_nusselts_speed(viscosity, lift, tilt):
    """Its mean speed is g H² / 3ν. Moving the wall by a seventh of a spacing changes that by 5 %.

    The wall lies between cells, through their centres, or across them.
    """
    deep = 8
    duration = max(3 * deep**2 / viscosity, 0.2)
    gravity = min(12 * viscosity / (deep**2 * duration), 200)  # it runs four spacings at most
    turn = Rotation.from_euler("z", tilt, degrees=True).as_matrix()
    points = cells(12 * deep, deep, 4) + np.array([-6 * deep, 10, 0])
    wall = box([-200, -10, -100], [200, 10, 100], slip=False, rotation=[0, 0, tilt])
    room = tank([-200, -100 - lift, 0], [200, 100, 4])
    along = gravity * turn[:, 0]
    last = last_frame(duration, points @ turn.T, viscosity, along, tank=room, solid=[wall])

    speed = (velocities(last) @ turn[:, 0])[np.abs(points[:, 0]) < deep].mean() / SPACING
    assert speed == pytest.approx(gravity * deep**2 / (3 * viscosity), rel=0.05)


@pytest.mark.kernels
def test_a_belt_drags_a_layer_at_couettes_speeds():
    """The profile is linear, which the elements hold exactly but for the layers at the walls."""
    deep, long, speed, viscosity = 8, 64, 5.0, 1e4
    way = [{"time": 0}, {"time": 10, "translation": [10 * speed * SPACING, 0, 0]}]
    belt = box([-200, deep, -9], [200, 20, 9], slip=False, keyframes=way, name="belt")
    bed = box([-200, -10, -9], [200, 0, 9], slip=False)
    points = cells(long, deep, 2)
    room = tank([-50, -10, 0], [150, 20, 2])
    last = last_frame(0.1, points, viscosity, WEIGHTLESS, tank=room, solid=[belt, bed])

    middle = np.abs(points[:, 0] - long / 2) < deep
    speeds = velocities(last)[middle, 0] / SPACING
    assert speeds == pytest.approx(speed * points[middle, 1] / deep, abs=0.05 * speed)
    # Each free end takes up to half the depth off the length that is sheared.
    force = 1000 * SPACING**4 * viscosity * speed / deep * 2 * long
    assert 0.95 * (1 - deep / long) < -last.probes["belt.fx"][-1] / force < 1.05


@pytest.mark.parametrize("viscosity", [100, 1e5])
def test_a_piston_drives_poiseuilles_flow_along_a_channel(viscosity):
    """A bulk viscosity alone would let the liquid be compressed, and give a tenth of the force."""
    deep, long, speed = 8, 64, 10.0
    stroke = [{"time": 0}, {"time": 10, "translation": [10 * speed * SPACING, 0, 0]}]
    piston = box([-10, -20, -20], [0, 30, 20], keyframes=stroke, name="piston")
    sides = [box([-99, low, -9], [200, low + 10, 9], slip=False) for low in (-10, deep)]
    points = cells(long, deep, 2)
    room = tank([-20, -10, 0], [200, 18, 2])
    last = last_frame(0.5, points, viscosity, WEIGHTLESS, tank=room, solid=[piston, *sides])

    x, y, _ = positions(last).T / SPACING
    assert (x - points[:, 0]).mean() == pytest.approx(0.5 * speed, rel=0.05)
    middle = np.abs(x - long / 2) < deep
    parabola = 6 * speed * y[middle] / deep * (1 - y[middle] / deep)
    # The first layer moves as if it were a quarter of a spacing further from the wall, and the
    # others make up for that. A plug would be off by twice as much.
    misplaced = 6 * speed / deep / 4
    assert np.abs(velocities(last)[middle, 0] / SPACING - parabola).mean() < misplaced
    # The force goes as 1 / depth³, so walls that are off by a fifth of a spacing change it by 15 %.
    force = 1000 * SPACING**4 * 12 * viscosity * speed * long / deep * 2
    assert -last.probes["piston.fx"][-1] == pytest.approx(force, rel=0.15)


@pytest.mark.kernels
def test_a_mesh_that_deforms_pushes_paste(tmp_path):
    """Its face is a piston, and the plug slides along walls with slip."""
    for frame, front in enumerate([0, 2, 4]):
        bounds = SPACING * np.array([[-6, -6, -6], [front, 12, 10]])
        trimesh.creation.box(bounds=bounds).export(tmp_path / f"piston_{frame}.stl")
    piston = {"mesh": {"path": str(tmp_path / "piston_*.stl")}}
    room = tank([-8, 0, 0], [30, 6, 4])
    last = last_frame(0.5, cells(10, 6, 4), 1e5, WEIGHTLESS, tank=room, solid=[piston])
    assert velocities(last)[:, 0] / SPACING == pytest.approx(4, rel=0.05)


def test_a_floor_with_no_slip_drags_thin_liquid_as_in_sph():
    def lost_speed(family):
        room = tank([-100, 0, -100], [200, 100, 100], slip=False)
        last = last_frame(1.0, cells(24, 4, 12), 1e-3, WEIGHTLESS, (2, 0, 0), family, tank=room)
        return 2 - velocities(last)[:, 0].mean() / SPACING

    # Both give the first layer about the stress ν u / d, at its distance d of half a spacing.
    assert lost_speed("flip") == pytest.approx(lost_speed("dfsph"), rel=0.1)


def test_water_between_walls_with_slip_skips_viscosity(monkeypatch):
    monkeypatch.delattr(step, "find_stencils")
    last_frame(0.05, cells(8, 8, 4), 0.01, [0, -981, 0], tank=tank([0, 0, 0], [20, 20, 4]))


@pytest.mark.parametrize("slip", [True, False])
def test_honey_hangs_under_a_ceiling_that_water_leaves(slip):
    """Air cannot get in above a layer that fills the tank's width, unless the liquid lets go."""
    duration, gravity = 0.1, 981
    points = cells(16, 4, 4) + np.array([0, 26, 0])
    room = tank([0, 0, 0], [16, 30, 4], slip=slip)

    def fall(viscosity):
        last = last_frame(duration, points, viscosity, [0, -gravity, 0], tank=room)
        return (points - positions(last) / SPACING)[:, 1].mean()

    assert fall(0.01) == pytest.approx(gravity * duration**2 / 2, rel=0.15)
    assert abs(fall(200)) < 0.05


def test_a_drop_of_honey_stretches_from_a_ceiling_at_troutons_rate():
    """A slender column lengthens as dL/dt = g L² / 6ν. The wall holds its first half width."""
    long, wide, viscosity, gravity = 32, 6, 2e4, 981
    points = cells(wide, long, wide) + np.array([7, 50 - long, 7])
    room = tank([0, 0, 0], [20, 50, 20], slip=False)
    last = last_frame(0.1, points, viscosity, [0, -gravity, 0], tank=room)

    y = positions(last)[:, 1] / SPACING
    length = np.ptp(y) + 1
    speed = -velocities(last)[points[:, 1] < 51 - long, 1].mean() / SPACING
    assert y.max() > 49
    rate = gravity / (6 * viscosity)
    assert rate * (length - wide / 2) ** 2 < speed < 1.05 * rate * length**2


def test_a_free_plate_and_the_paste_on_it_keep_their_momentum():
    """They end at one speed, which their masses give."""
    plate = box([-6, -4, -6], [18, 0, 18], slip=False, density=500)
    points = cells(12, 4, 12)
    last = last_frame(0.2, points, 1e5, WEIGHTLESS, (0, -5, 0), solid=[plate])
    common = -5 * len(points) / (len(points) + 0.5 * 24 * 4 * 24)
    assert velocities(last)[:, 1] / SPACING == pytest.approx(common, rel=0.01)


@pytest.mark.parametrize("viscosity", [3, 100])
def test_viscosity_does_not_brake_a_spin(viscosity):
    """A Laplacian, with no stress-free surface, would take 8 ν t / R² off its logarithm."""
    points = cells(20, 20, 4) - np.array([10, 10, 0])
    points = points[np.hypot(*points.T[:2]) < 10]
    spinning = np.cross([0, 0, 0.2], points)
    room = tank([-30, -30, 0], [30, 30, 4])
    last = last_frame(2.0, points, viscosity, WEIGHTLESS, spinning, tank=room)
    angular_momentum = np.cross(positions(last), velocities(last))[:, 2].sum() / SPACING**2
    lost = -math.log(angular_momentum / np.cross(points, spinning)[:, 2].sum())
    assert abs(lost) < 0.02
