"""Solids that rest, slide and press on each other, dry and afloat."""

import math

import numpy as np
import pytest
import trimesh

from benchmarks.validation import bodies
from tests.solvers.liquid.scenes import G, each_family, for_each_family, run

CELL = 0.015
# A simulation needs some liquid. This lies in a corner, out of the solids' way.
DRY = {"tank": {"max": [2, 0.5, 1]}, "liquid": [{"box": {"max": [0.02, 0.02, 0.02]}}]}


def box(low, high, density=None, **keys):
    return {"box": {"min": low, "max": high}, "density": density} | keys


def shifts(frames):
    """Return how far each solid has moved in each frame, as (frames, solids, 3)."""
    positions = np.array([frame.poses[:, :3, 3] for frame in frames])
    return positions - positions[0]


@each_family
def test_a_heavy_block_rests_on_light_ones(solver):
    # The masses are 1 : 0.4 : 2,900. A twentieth of a millimetre is what a step may overlap.
    stack = [
        box([0.4, 0, 0.4], [0.6, 0.04, 0.6], 1),
        box([0.43, 0.04, 0.42], [0.55, 0.08, 0.55], 1),
        box([0.46, 0.08, 0.45], [0.54, 0.16, 0.53], 9000),
    ]
    assert np.abs(shifts(run(solver, 0.5, solid=stack, **DRY))).max() < 5e-5


@pytest.mark.parametrize("heading", [0, 30])
@each_family
def test_a_block_slides_as_far_as_coulomb_says(solver, heading):
    # v² / (2 μ g), in any direction. Steps of under 10 ms lose v dt / 2, which is 2 %.
    direction = np.array([math.cos(math.radians(heading)), 0, math.sin(math.radians(heading))])
    block = box([0.4, 0, 0.3], [0.5, 0.03, 0.4], 700, velocity=1.5 * direction)
    path = shifts(run(solver, 0.5, 0.01, solid=[block], **DRY))[:, 0]
    assert path[-1] == pytest.approx(1.5**2 / (2 * 0.4 * G) * direction, rel=0.03, abs=1e-4)
    assert np.abs(path[:, 1]).max() < 5e-5  # it neither digs in nor glides


@pytest.mark.parametrize(("slope", "acceleration"), [(0.35, 0), (0.5, 0.1 * G)])
@each_family
def test_a_block_holds_on_a_slope_up_to_the_angle_of_friction(solver, slope, acceleration):
    block = box([0.4, 0, 0.3], [0.5, 0.03, 0.4], 700)
    frames = run(solver, 0.4, solid=[block], fluid={"gravity": [slope * G, -G, 0]}, **DRY)
    way = acceleration * 0.4**2 / 2
    assert shifts(frames)[-1, 0, 0] == pytest.approx(way, rel=0.05, abs=5e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "density"), [*for_each_family(20, 2.8), ("wcsph", 50)])
def test_a_raft_draws_the_weight_of_its_load(solver, density):
    cell = 0.03 if solver == "wcsph" else CELL  # since its steps are short
    figures = bodies.raft(solver, density, 1.0, cell).figures
    assert abs(figures["error, cells"]) < 0.5
    assert figures["block's shift, cells"] < 0.1


@pytest.mark.slow
@each_family
def test_a_stack_off_centre_lists_by_the_metacentre(solver):
    # tan θ = e / GM, where GM = L² / (12 T) + T / 2 - KG for a draught T. A raft of 16 cells
    # rocks about that angle and rounds its edges, for which a quarter is allowed.
    offset = 0.015
    stack = [
        {"box": bodies.RAFT, "density": 5},
        box([0.165 + offset, 0.18, 0.12], [0.285 + offset, 0.2, 0.24], 10),
        box([0.18 + offset, 0.2, 0.15], [0.27 + offset, 0.23, 0.21], 5000),
    ]
    frames = bodies.afloat(solver, stack, 1.5)
    masses = np.array([one["density"] * bodies.volume_of(one["box"]) for one in stack])
    centre = masses @ frames[0].poses[:, :3, 3] / masses.sum()
    draught = masses.sum() / (1000 * 0.24 * 0.18)
    metacentric_height = 0.24**2 / (12 * draught) + draught / 2 - (centre[1] - bodies.DEPTH)

    list_angle = np.mean([frame.poses[0, 0, 1] for frame in frames[15:]])
    assert list_angle == pytest.approx((centre[0] - 0.225) / metacentric_height, rel=0.25)
    assert bodies.raft_draughts(frames)[15:].mean() == pytest.approx(draught, abs=CELL / 2)
    first, last = (np.linalg.inv(frame.poses[0]) @ frame.poses[2] for frame in frames[::60])
    assert last == pytest.approx(first, abs=2e-3)


@pytest.mark.slow
@each_family
def test_a_floating_bowl_carries_a_steel_ball(solver, tmp_path):
    # The bowl is half of a ball, so it displaces a cap: π T² (R - T / 3).
    radius = 0.1
    angles = np.linspace(0, math.pi / 2, 12)
    arc = np.stack([np.sin(angles), -np.cos(angles)], 1)
    bowl = trimesh.creation.revolve(np.vstack([radius * arc, 0.08 * arc[::-1]]), sections=48)
    bowl.export(tmp_path / "bowl.ply")
    mesh = {"path": str(tmp_path / "bowl.ply"), "position": [0.225, 0.19, 0.18]}
    solids = [
        {"mesh": mesh, "rotation": [-90, 0, 0], "density": 20},
        {"sphere": {"center": [0.225, 0.135, 0.18], "radius": 0.025}, "density": 7850},
    ]
    frames = bodies.afloat(solver, solids, 1.2)
    moved = shifts(frames)[16:].mean(0)

    displaced = (20 * bowl.volume + 7850 * 4 / 3 * math.pi * 0.025**3) / 1000
    at_first = math.pi * 0.03**2 * (radius - 0.01)
    level = bodies.DEPTH + (displaced - at_first) / np.prod(bodies.BASIN)
    draught = level - (0.09 + moved[0, 1])
    error = math.pi * draught**2 * (radius - draught / 3) - displaced
    waterline_area = math.pi * draught * (2 * radius - draught)
    assert abs(error / waterline_area) < CELL / 2
    assert moved[1] == pytest.approx(moved[0], abs=CELL / 2)


@pytest.mark.slow
@pytest.mark.parametrize("travel", [0, 0.02], ids=["fixed", "scripted"])
@each_family
def test_a_lid_holds_a_light_solid_under(solver, travel):
    # The liquid lifts it by 200 times its weight. It must close the gap of 3 mm, and then stay.
    keyframes = [{"time": 0.1}, {"time": 0.4, "translation": [0, -travel, 0]}] if travel else []
    cork = box([0.15, 0.05, 0.12], [0.3, 0.095, 0.24], 5)
    lid = box([0.12, 0.098, 0.09], [0.33, 0.2, 0.27], keyframes=keyframes)
    frames = bodies.afloat(solver, [cork, lid], 0.7)
    moved = shifts(frames)[4:]
    assert moved[:, 0, 1] - moved[:, 1, 1] == pytest.approx(0.003, abs=2e-4)
    assert np.abs(moved[:, 0, ::2]).max() < 0.1 * CELL
