"""What the grid could do to surface tension. Lengths are in cells, and times in capillary times."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import volfluid as vf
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
from benchmarks.validation.resolution import lattice, particles_at

PARTICLE_VOLUME = 1 / 8


def run(points, duration, frames, speeds=None, **keys):
    velocities = None if speeds is None else speeds * CELL / CAPILLARY_TIME
    start = particles_at("flip", CELL, points, velocities)
    return list(vf.simulate(scene("flip", duration, frames, **keys), start))


def velocities(frame):
    return frame.particles.velocities.numpy() * CAPILLARY_TIME / CELL


def radius_of(points):
    return (len(points) * PARTICLE_VOLUME * 3 / (4 * math.pi)) ** (1 / 3)


def farthest(points):
    return np.linalg.norm(points - points.mean(0), axis=1).max()


def uneven_ball(radius):
    points = lattice_ball("flip", radius)
    return points + np.random.default_rng(0).uniform(-0.1, 0.1, points.shape) + [0.15, 0.35, 0.2]


@pytest.mark.kernels
def test_free_drops_each_keep_their_momentum():
    drops = [uneven_ball(2.5), uneven_ball(1.3) + np.array([0, 14, 0])]
    speeds = np.repeat([[0.2, -0.1, 0.05], [0, 0, 0]], [len(drop) for drop in drops], axis=0)
    points = np.vstack(drops)
    last = run(points, 10, 1, speeds)[-1]

    # Only float32's rounding is left. The curvature's own errors would give about 0.01.
    for rows in np.split(np.arange(len(points)), [len(drops[0])]):
        assert velocities(last)[rows].mean(0) == pytest.approx(speeds[rows[0]], abs=1e-4)
        moved = (in_cells(last) - points)[rows].mean(0)
        assert moved == pytest.approx(10 * speeds[rows[0]], abs=1e-3)


def test_a_drop_that_crosses_the_grid_gains_no_energy():
    points = uneven_ball(4)
    frames = run(points, 150, 3, np.tile([0.2, 0.12, 0.08], (len(points), 1)))  # for eight periods

    # Its shimmer stays below a thousandth of its surface's energy.
    surface_energy = 4 * math.pi * radius_of(points) ** 2
    for frame in frames[1:]:
        assert (
            PARTICLE_VOLUME * len(points) * velocities(frame).var(0).sum() / 2
            < 1e-3 * surface_energy
        )
        assert farthest(in_cells(frame)) < radius_of(points) + 0.25


@pytest.mark.parametrize("sides", [(7, 7, 7), (1, 1, 16), (1, 8, 8)])
def test_a_cube_a_thread_and_a_sheet_become_balls(sides):
    points = lattice("flip", *sides)
    last = in_cells(run(points, 150, 1)[-1])
    assert farthest(last) < radius_of(points) + 0.5  # which is a spacing


def test_a_thick_drop_relaxes_at_the_rate_of_creeping_flow_in_long_steps():
    # Its second mode decays at 20 σ / (19 μ R) (Taylor, 1934, with no liquid around it).
    viscosity = 300
    points = lattice_ball("flip", 8)
    points = points[np.linalg.norm(points / [1.15, 1 / 1.15, 1], axis=1) < 6]
    duration = viscosity * radius_of(points) / 2
    frames = run(points, duration, 1, viscosity=viscosity)

    first, last = (in_cells(frame).std(0) @ [1, -1, 0] for frame in frames)
    # Twice Rayleigh's bound on a period, since this rate goes as σ and not as its root.
    assert math.log(first / last) == pytest.approx(10 / 19, rel=0.2)
    assert frames[1].health.steps < duration / 10


def test_a_pool_at_a_right_angle_stays_flat_and_still():
    # Its surface passes through the cells' centres, and its capillary length is three cells.
    gravity = 0.1
    tank = box((0, 0, 0), (20.5, 15, 6))
    pool = [{"box": box((0, 0, 0), (20.5, 4.5, 6))}]
    whole = scene("flip", 120, 1, gravity=(0, -gravity, 0), tank=tank, liquid=pool)
    last = list(vf.simulate(whole))[-1]

    points = in_cells(last)
    levels = [2 * points[points[:, 0] // 4 == strip, 1].mean() for strip in range(5)]
    assert np.ptp(levels) < 0.1  # a terrace would be half a cell high
    assert np.linalg.norm(velocities(last), axis=1).mean() < 0.005 * math.sqrt(gravity * 4.5)


@pytest.mark.parametrize("angle", [40, 130])
def test_a_drop_takes_its_angle_on_a_wall_that_lies_aslant_in_the_grid(angle):
    radius = 1500  # of a ball, which is flat under the drop to within half a degree
    turn = Rotation.from_rotvec([0.3, 0, 0.5])
    top = np.array([0, radius, 0])
    ball = {"sphere": {"center": [0, 0, 0], "radius": metres(radius)[0]}, "contact_angle": angle}
    start = lattice_cap("flip", 5, angle + (25 if angle < 90 else -25))
    frames = run(turn.apply(start + top), 70, 1, viscosity=0.5, solid=[ball])

    points = turn.inv().apply(in_cells(frames[-1])) - top
    assert fitted_angle("flip", points) == pytest.approx(angle, abs=10)


def post_in_a_pool(angle, duration):
    """Return the readings of a post that stands on the floor, and so has no buoyancy."""
    post = {"box": box((4, -1, 4), (10, 12, 10)), "contact_angle": angle, "name": "post"}
    pool = [{"box": box((0, 0, 0), (14, 4, 14))}]
    tank = box((0, 0, 0), (14, 14, 14))
    whole = scene("flip", duration, 1, gravity=(0, -0.3, 0), tank=tank, solid=[post], liquid=pool)
    return readings(whole)


@pytest.mark.kernels
def test_the_surface_at_once_pulls_down_a_post_that_it_wets_and_lifts_one_that_it_does_not():
    wetted, repelling = (post_in_a_pool(angle, 1)["post.fy"][-1] for angle in (50, 130))
    assert wetted < 0 < repelling


@pytest.mark.parametrize("angle", [50, 130])
def test_the_surface_pulls_on_a_post_by_its_perimeter(angle):
    found = post_in_a_pool(angle, 25)

    # Wilhelmy: σ cos θ for each length.
    pull = -24 * CELL * TENSION * math.cos(math.radians(angle))
    is_late = found["time"] > 12 * CAPILLARY_TIME
    assert found["post.fy"][is_late].mean() == pytest.approx(pull, rel=0.15)  # as for Jurin
