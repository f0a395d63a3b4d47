"""Nozzles, drains and frames with steps that carry the liquid many spacings."""

import math

import pytest
import torch
import trimesh
from scipy.spatial import KDTree

import volfluid as vf

SPACING = 0.005
G = 9.81
DURATION = 0.24
FPS = 2 / DURATION  # the first frame has the short first steps
SPEED = 2.0  # which is about seven spacings in a step
RATE = 8e-4
TANK = {"min": [-0.1, 0, -0.06], "max": [0.1, 0.6, 0.06]}


def last_frame(nozzle, **tables):
    keys = {"fluid.solver": "flip", "fluid.spacing": SPACING, "tank": TANK}
    opening = {} if "size" in nozzle else {"radius": math.sqrt(RATE / SPEED / math.pi)}
    emitter = nozzle | opening | {"rate": RATE}
    time = {"duration": DURATION, "fps": FPS}
    first, _, last = vf.simulate(
        vf.load_scene(None, keys | {"emitter": [emitter], "time": time} | tables)
    )
    assert SPEED / FPS / last.health.steps > 3 * SPACING

    # The streamlines run out of step, so less than one layer is ever due.
    born = len(last.particles) + last.health.retired - len(first.particles)
    assert born == pytest.approx(RATE * DURATION / SPACING**3, abs=RATE / SPEED / SPACING**2)
    return last


def slab(low, thickness):
    return {"box": {"min": [-1, low, -1], "max": [1, low + thickness, 1]}}


@pytest.mark.parametrize("is_mesh", [False, True], ids=["box", "mesh"])
@pytest.mark.kernels
def test_a_thin_drain_misses_nothing(is_mesh, tmp_path):
    drain = slab(0.35, SPACING)
    if is_mesh:
        trimesh.creation.box([0.1, SPACING, 0.1]).export(path := tmp_path / "slab.ply")
        drain = {"mesh": {"path": str(path), "position": [0, 0.35 + SPACING / 2, 0]}}
    frame = last_frame({"position": [0, 0.5, 0]}, drain=[drain])
    assert frame.health.retired > 0
    assert 0.35 < frame.particles.positions[:, 1].min() < 0.35 + 2 * SPACING


def test_a_jet_neither_passes_a_plate_before_its_nozzle_nor_piles_up_in_points():
    frame = last_frame({"position": [0, 0.12, 0]}, solid=[slab(0.1, 0.4 * SPACING)])
    positions = frame.particles.positions.numpy()
    assert positions[:, 1].min() > 0.1
    assert len(KDTree(positions).query_pairs(0.01 * SPACING)) < 0.01 * len(positions)


def test_a_nozzle_keeps_its_rate_under_water():
    pool = {"box": {"min": TANK["min"], "max": [0.1, 0.08, 0.06]}}
    last_frame({"position": [-0.07, 0.03, 0], "direction": [1, 0, 0]}, liquid=[pool])


@pytest.mark.parametrize("wall", ["tank", "solid"])
def test_an_inflow_from_a_wall_keeps_its_speed(wall):
    """It is a level stream, faster than its waves, so its depth and its speed stay as they are."""
    width = 0.02
    depth = RATE / SPEED / width
    tank = {"min": [0 if wall == "tank" else -0.023, 0, 0], "max": [0.8, 0.2, width]}
    solids = [{"box": {"min": [-1, -1, -1], "max": [0, 1, 1]}}] if wall == "solid" else []
    slot = {"position": [0, depth / 2, width / 2], "direction": [1, 0, 0], "size": [width, depth]}
    particles = last_frame(slot, tank=tank, solid=solids).particles

    # The stream's front spreads at twice the waves' speed, and has not come back this far.
    speeds = particles.velocities[particles.positions[:, 0] < 0.15, 0]
    assert float(speeds.mean()) == pytest.approx(SPEED, rel=G * depth / SPEED**2)  # its head


@pytest.mark.kernels
def test_a_slow_inflow_pushes_the_liquid_before_it():
    """A wall lies behind the nozzle, so the whole channel must flow at its speed."""
    speed = 0.1
    floor = {"position": [0.01, 0, 0.01], "direction": [0, 1, 0], "size": [0.02, 0.02]}
    tables = {
        "fluid": {"solver": "flip", "spacing": SPACING},
        "time": {"duration": 0.1, "fps": 10},
        "tank": {"min": [0, 0, 0], "max": [0.02, 0.3, 0.02]},
        "liquid": [{"box": {"min": [0, 0, 0], "max": [0.02, 0.1, 0.02]}}],
        "emitter": [floor | {"speed": speed}],
    }
    *_, last = vf.simulate(vf.load_scene(None, tables))
    # The source counts one layer of 16 particles, of which one more or less makes 6 %.
    assert float(last.particles.velocities[:, 1].mean()) == pytest.approx(speed, rel=0.1)


def test_a_frame_within_a_step_shows_no_particle_in_a_ball():
    block = {"min": [-0.03, 0.23, -0.03], "max": [0.03, 0.3, 0.03]}
    centre = [0, 0.2, 0]
    radius = 4 * SPACING
    tables = {
        "fluid": {"solver": "flip", "spacing": SPACING, "gravity": [0, 0, 0]},
        "time": {"duration": 0.06, "fps": 300},
        "liquid": [{"box": block, "velocity": [0, -SPEED, 0]}],
        "solid": [{"sphere": {"center": centre, "radius": radius}}],
    }
    frames = vf.simulate(vf.load_scene(None, tables))
    positions = torch.cat([frame.particles.positions for frame in frames])
    assert radius < (positions - torch.tensor(centre)).norm(dim=1).min() < radius + SPACING


def test_a_free_jet_falls_evenly_from_the_end_of_its_barrel():
    tank = {"min": [-0.05, 0, -0.06], "max": [0.6, 0.6, 0.06]}
    frame = last_frame({"position": [0, 0.5, 0], "direction": [1, 0, 0]}, tank=tank)
    velocities = frame.particles.velocities.double()
    speed = float(velocities[:, 0].mean())
    in_flight = (frame.particles.positions[:, 0] - 2 * SPACING).clamp_min(0) / speed

    # Holding a particle for whole steps would spread this evenly over g dt, a deviation of 0.29.
    errors = (velocities[:, 1] + G * in_flight) / (G / FPS / frame.health.steps)
    assert torch.std(errors) < 0.1
    assert errors.mean().abs() < 0.1
