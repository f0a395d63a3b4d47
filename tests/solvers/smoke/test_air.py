"""Advection, the pressure solve and diffusion on smoke's grid."""

import itertools
import math

import numpy as np
import pytest
import scipy.ndimage
import torch
import trimesh

from tests.solvers.smoke.stirring import SHAPES, arriving, solids_on, stirred
from volfluid.solvers.smoke.advection import CENTRES, advect
from volfluid.solvers.smoke.pressure import PressureSolver, fluid_divergence
from volfluid.solvers.smoke.regions import Regions
from volfluid.solvers.smoke.staggered import interior_faces
from volfluid.solvers.smoke.step import AirSolver

BACKENDS = "compiled", "torch"
BLOCK = {"box": {"min": [4, 5, -5], "max": [8, 9, 15]}}
BALL = {"sphere": {"center": [6.3, 7.6, 2.2], "radius": 3.7}}


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [*SHAPES, (3, 4, 3)])
@pytest.mark.parametrize("maccormack", [False, True])
def test_advection_matches_its_twin(shape, maccormack):
    _, velocity = stirred(shape)
    scalar = torch.rand(shape, generator=torch.Generator().manual_seed(1))
    for axis, field in [(CENTRES, scalar), *enumerate(velocity)]:
        ours, twin = (
            advect(velocity, field, axis, 1.3, maccormack, backend) for backend in BACKENDS
        )
        # A limiter may flip at a cell's edge.
        assert (ours - twin).abs().gt(1e-4).float().mean() < 0.002


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [*SHAPES, (13, 15, 7)])
@pytest.mark.parametrize("solid", [BLOCK, BALL], ids=["block", "ball"])
def test_a_projection_around_a_solid_matches_its_twin(shape, solid):
    grid, ours = stirred(shape)
    _, twin = stirred(shape)
    solids = solids_on(shape, solid)
    # They iterate differently, so each must be nearer to the solution than they are compared.
    assert PressureSolver(grid, "compiled").project(ours, solids, 1e-6) > 2
    assert PressureSolver(grid, "torch").project(twin, solids, 1e-6) > 2
    for shares, one, other in zip(solids.open_shares, ours, twin, strict=True):
        weights = shares.where(shares > 0, 1)  # a sliver's velocity counts as little as its flow
        torch.testing.assert_close(weights * one, weights * other, atol=1e-4, rtol=0)  # float32


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("blocked", [False, True])
def test_projection_cuts_the_divergence_by_ten_thousand(shape, blocked):
    grid, velocity = stirred(shape)
    solids = solids_on(shape, BLOCK) if blocked else None
    before = fluid_divergence(velocity, solids).norm()
    PressureSolver(grid, "compiled").project(velocity, solids)
    assert fluid_divergence(velocity, solids).norm() < 1e-4 * before
    assert (velocity[0][4:9, 5:9] == 0).all() == blocked


def test_a_solid_that_moves_gives_its_faces_its_velocity():
    grid, velocity = stirred((24, 20))
    solids = solids_on(grid.shape, BLOCK | {"keyframes": arriving([2, 0, 0])})
    PressureSolver(grid, "compiled").project(velocity, solids)
    assert (velocity[0][4:9, 5:9] == 2).all()
    # The box is closed, so as much flows back past the solid as it carries forward.
    flow = solids.wall_velocity[0].lerp(velocity[0], solids.open_shares[0])
    assert flow[6].sum() == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("offset", [0.0, 0.3, 0.5])
def test_a_disc_that_moves_stirs_the_air_as_potential_flow_does(offset):
    """The air gets the energy of the disc's own volume of it.

    In a square, the disc's images add the factor (1 + s) / (1 - s), for the share s of the area.
    """
    grid, _ = stirred((96, 96))
    radius = 6.0
    ball = {"sphere": {"center": [48 + offset, 48 + offset / 2, 0.5], "radius": radius}}
    solids = solids_on(grid.shape, ball | {"keyframes": arriving([1, 0, 0])})
    velocity = grid.zero_velocity()
    PressureSolver(grid, "compiled").project(velocity, solids)

    mass = sum(float((a * u**2).sum()) for a, u in zip(solids.open_shares, velocity, strict=True))
    area = math.pi * radius**2
    share = area / 96**2
    # The error is of second order, so about 1 / radius².
    assert mass == pytest.approx(area * (1 + share) / (1 - share), rel=1 / radius**2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_piston_compresses_the_air_before_it_evenly(backend):
    grid, velocity = stirred((24, 3))
    piston = {"box": {"min": [8, -5, -5], "max": [12, 9, 5]}, "keyframes": arriving([2, 0, 0])}
    iterations = PressureSolver(grid, backend).project(velocity, solids_on(grid.shape, piston))
    expected = np.interp(range(25), [0, 8, 12, 24], [0, 2, 2, 0])
    assert velocity[0].mean(1).numpy() == pytest.approx(expected, abs=0.01)
    assert iterations < 20


@pytest.mark.kernels
@pytest.mark.parametrize("shape", SHAPES)
def test_regions_are_those_that_scipy_labels(shape):
    grid, _ = stirred(shape)
    random = torch.Generator().manual_seed(0)
    is_open = torch.rand(shape, generator=random) < 1.1 / len(shape)  # which leaves long mazes
    shares = grid.zero_velocity()
    for axis, faces in enumerate(shares):
        both = is_open & is_open.roll(1, axis)
        interior_faces(faces, axis).copy_(both.narrow(axis, 1, shape[axis] - 1))
    values = torch.rand(shape, generator=random)

    labels, count = scipy.ndimage.label(is_open)
    means = scipy.ndimage.mean(values, labels, range(count + 1))
    expected = np.where(is_open, values.numpy() - means[labels], 0)
    Regions(shares).remove_means(values)
    assert count > 10
    assert values.numpy() == pytest.approx(expected, abs=1e-6)  # float32


def wall_through(shape, normal, kind, tmp_path):
    """Return a thin solid that parts a grid in its middle, and each cell's distance from that."""
    normal = np.array(normal) * [1, 1, len(shape) == 3]
    normal = normal / np.linalg.norm(normal)
    middle = np.array([*shape, 1][:3]) / 2 + 0.1 * normal
    side = 1.3 * np.linalg.norm(shape) / 2
    if kind == "sheet":
        corners = [(x, y, 0) for x, y in itertools.product((-side, side), repeat=2)]
        mesh = trimesh.Trimesh(corners, [(0, 1, 2), (2, 1, 3)])
    else:
        mesh = trimesh.creation.box([2 * side, 2 * side, 0.8])
    mesh.apply_transform(trimesh.geometry.align_vectors([0, 0, 1], normal))
    mesh.export(tmp_path / "wall.ply")
    centres = np.moveaxis(np.indices([*shape, 1][:3]), 0, 3) + 0.5
    distances = torch.tensor((centres - middle) @ normal).view(shape)
    return {"mesh": {"path": str(tmp_path / "wall.ply"), "position": middle.tolist()}}, distances


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(14, 12), (10, 9, 8)])
@pytest.mark.parametrize(
    ("kind", "normal", "speed"),
    [
        ("sheet", (1, 0, 0), 0),
        ("sheet", (1, 1, 1), 0),
        ("plate", (3, 1, 2), 0),
        ("sheet", (3, 1, 0), 1.7),
    ],
)
def test_no_smoke_passes_a_thin_wall(shape, kind, normal, speed, tmp_path):
    """The air is stirred anew in each step, by several cells, and the smoke diffuses too."""
    wall, distances = wall_through(shape, normal, kind, tmp_path)
    direction = np.array(normal) / np.linalg.norm(normal)
    if speed:
        wall["keyframes"] = arriving((speed * direction).tolist())
    grid, _ = stirred(shape)
    air = AirSolver(grid, maccormack=True)
    before = solids_on(shape, wall, time=0.0)
    smoke = (distances + speed > 0) * before.air

    for time in (1.0, 2.0):
        solids = solids_on(shape, wall, time=time)
        velocity = [3 * time * component for component in stirred(shape)[1]]
        velocity, _ = air.step(velocity, 1.0, 0.0, solids)
        smoke = air.transport(velocity, smoke, 1.0, 0.5, solids, before)
        before = solids
    is_beyond = distances - speed < 0
    # The multigrid reaches across the wall, so diffusion leaves about its tolerance there.
    assert smoke[is_beyond].max() < 1e-5
    assert smoke[~is_beyond & (solids.air > 0)].min() > 0.999  # nor does the wall soak any up
    assert solids.air[distances.sub(speed).abs() > 1.4].all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_smoke_diffuses_beside_a_solid_as_beside_the_box_s_wall(backend):
    small, _ = stirred((12, 20))
    grid, _ = stirred((24, 20))
    solids = solids_on(grid.shape, {"box": {"min": [12, -5, -5], "max": [30, 25, 5]}})
    smoke = torch.rand(grid.shape, generator=torch.Generator().manual_seed(0)) * solids.air
    ours = AirSolver(grid, backend=backend).transport(grid.zero_velocity(), smoke, 1, 2.0, solids)
    direct = AirSolver(small).transport(small.zero_velocity(), smoke[:12], 1, 2.0)
    torch.testing.assert_close(ours[:12], direct, atol=3e-3, rtol=0)  # the solve's tolerance
    assert not ours[12:].any()
