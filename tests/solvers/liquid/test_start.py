"""The liquid that a scene starts with: its shapes, or given particles with their ids."""

import math

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import block
from tests.solvers.liquid.scenes import (
    SHALLOW,
    TANK,
    WIDE_TANK,
    each_family,
    each_solver,
    open_box,
    run,
)


@each_solver
def test_free_fall(solver):
    # v = g t exactly under symplectic Euler, and the forces within the block cancel in its mean.
    start = vf.Particles(block(5, 5, 5, spacing=0.02, jitter=0.1))
    last = run(solver, 0.2, initial=start)[-1]
    assert last.particles.velocities.mean(0).tolist() == pytest.approx(
        [0, -9.81 * 0.2, 0], abs=2e-3
    )


@pytest.mark.parametrize(
    ("shape", "volume"),
    [
        ({"box": {"max": [0.337, 0.213, 0.171]}}, 0.337 * 0.213 * 0.171),
        ({"box": {"max": [0.3, 0.2, 0.16]}, "rotation": [10, 20, 30]}, 0.3 * 0.2 * 0.16),
        ({"sphere": {"radius": 0.083}}, 4 / 3 * math.pi * 0.083**3),
    ],
)
@each_family
def test_the_volume_that_is_asked_for_is_seeded(solver, shape, volume):
    assert len(run(solver, 0, liquid=[shape])[0].particles) * 0.02**3 == pytest.approx(
        volume, rel=0.01
    )


@pytest.mark.parametrize(
    ("name", "volume"), [("spot_low_resolution.obj", 0.6797), ("cube.ply", 8.0)]
)
@each_family
def test_liquid_in_the_shape_of_a_mesh(solver, data, name, volume):
    first = run(solver, 0, liquid=[{"mesh": {"path": str(data / "meshes" / name), "scale": 0.3}}])[
        0
    ]
    assert len(first.particles) * 0.02**3 == pytest.approx(volume * 0.3**3, rel=0.03)


@each_family
def test_overlaps_are_trimmed(solver):
    ball = {"sphere": {"center": [0.03, 0.1, 0.1], "radius": 0.09}}
    frames = run(
        solver,
        0.3,
        fps=30,
        tank=WIDE_TANK,
        liquid=[SHALLOW, ball, SHALLOW],
        solid=[{"sphere": {"center": [0.3, 0, 0.1], "radius": 0.07}}],
    )
    assert max(frame.health.energy for frame in frames) < 1.02 * frames[0].health.energy


@each_family
def test_an_open_mesh_tank_is_filled_and_a_trim_is_told(solver, tmp_path, caplog):
    solid = open_box(tmp_path, [0, 0, 0], [0.4, 0.3, 0.4])
    liquid = {"box": {"max": [0.4, 0.16, 0.4]}}
    assert len(run(solver, 0, solid=[solid], liquid=[liquid])[0].particles) == 3200
    assert not caplog.text
    run(solver, 0, tank=TANK, liquid=[liquid])
    assert "starts with 0.0064 m³ of its 0.0256 m³" in caplog.text


@each_family
def test_given_particles_keep_their_ids_and_attributes(solver):
    """A column collapses into a drain, so that its particles are sorted anew, and some removed."""
    points = block(6, 10, 5, spacing=0.02)
    ids = torch.tensor(np.random.default_rng(0).permutation(300) * 7 + 2**33)
    attributes = {"home": torch.tensor(points), "label": ids % 11}
    start = vf.Particles(points, spacing=0.02, ids=ids, attributes=attributes)
    drain = {"box": {"min": [0.3, 0, 0], "max": [0.4, 0.4, 0.1]}}
    frames = run(solver, 0.3, fps=100, initial=start, tank=TANK, drain=[drain])
    assert 0 < len(frames[-1].particles) < 280

    row_of = {int(one): row for row, one in enumerate(ids)}
    before = points.copy()
    for frame in frames:
        particles = frame.particles
        rows = [row_of[one] for one in particles.ids.tolist()]
        assert len(set(rows)) == len(rows)
        for name, values in attributes.items():
            assert torch.equal(particles.attributes[name], values[rows])
        # A front runs at 2 √(g H) at most, which is 1.4 spacings in a frame.
        assert np.abs(particles.positions.numpy() - before[rows]).max() < 1.4 * 0.02
        before[rows] = particles.positions.numpy()
