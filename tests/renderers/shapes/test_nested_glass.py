"""Glass solids that touch, overlap or lie within each other."""

import itertools
import math

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.renderers.bsdfs.test_specular_solids import NOTHING, TRACERS, reflectance
from tests.shapes import studio
from volfluid.renderers.intersect import media_at
from volfluid.renderers.renderer import Renderer
from volfluid.renderers.shapes.hit import AIR, FIRST_SOLID_MEDIUM

DENSE = 2.4
ICE = 1.31
# Each has slabs as (half width, bottom, top, index), and then the indices from the top down.
STACKS = {
    "within": ([(4, 0, 0.3, DENSE), (3, 0.1, 0.2, ICE)], [DENSE, ICE, DENSE]),
    "touching": ([(4, 0, 0.1, DENSE), (3, 0.1, 0.2, ICE)], [ICE, DENSE]),
    "sunk into": ([(4, 0, 0.2, DENSE), (3, 0.1, 0.3, ICE)], [ICE, DENSE]),
    "hanging from": ([(3, 0, 0.2, ICE), (4, 0.1, 0.3, DENSE)], [DENSE, ICE]),
    "flush": ([(4, 0, 0.3, DENSE), (3, 0.2, 0.3, ICE)], [ICE, DENSE]),
}


@pytest.mark.parametrize("method", TRACERS)
@pytest.mark.parametrize("stack", STACKS)
def test_slabs_of_glass_reflect_as_a_pile_of_plates(method, stack):
    assert_reflects_as_a_pile(method, *STACKS[stack])


@pytest.mark.parametrize("method", TRACERS)
def test_glass_may_lie_within_glass_within_glass(method):
    slabs = [(3, 0.1, 0.4, ICE), (2.5, 0.2, 0.3, 2), (4, 0, 0.5, DENSE)]
    assert_reflects_as_a_pile(method, slabs, [DENSE, ICE, 2, ICE, DENSE])


@pytest.mark.parametrize(("count", "ior"), [(3, 1.5), (3, DENSE), (4, DENSE)])
def test_separate_panes_reflect_as_a_pile_of_plates(count, ior):
    slabs = [(4, 0.2 * pane, 0.2 * pane + 0.1, ior) for pane in range(count)]
    assert_reflects_as_a_pile("raymarch", slabs, ([ior, 1] * count)[:-1])


def assert_reflects_as_a_pile(method, slabs, indices):
    """For clear faces, the odds R / (1 - R) of a pile are the sum of its faces' odds (Stokes)."""
    sine = 0.5
    faces = [reflectance(sine, *pair) for pair in itertools.pairwise([1, *indices, 1])]
    odds = sum(face / (1 - face) for face in faces)

    solids = [
        {"box": {"min": [-half, low, -half], "max": [half, top, half]}, "ior": ior}
        | {"material": "glass"}
        for half, low, top, ior in slabs
    ]
    scene = studio(
        [2 * sine, 2 * math.sqrt(1 - sine**2), 0],
        fov=0.5,
        solid=solids,
        environment__floor={"height": -0.1, "colors": [[0, 0, 0]]},
        render={"samples": 1024, "noise": 0},
    )
    seen = vf.render(vf.Frame(NOTHING, scene), method, size=(4, 4)).color.mean()
    # `raymarch` lets the faintest echoes go on unbent, and `pathtrace` has its noise.
    assert float(seen) == pytest.approx(odds / (1 + odds), rel=0.02)


@pytest.mark.kernels
@pytest.mark.parametrize("crumbs", [0, 12])
def test_a_point_is_in_the_smallest_glass_that_holds_it(tmp_path, crumbs):
    """A ring, a ball that overlaps it and a box around both. With crumbs they have a BVH."""
    trimesh.creation.torus(0.3, 0.1, 96, 48).export(tmp_path / "ring.ply")
    shapes = [
        {"mesh": {"path": str(tmp_path / "ring.ply")}},
        {"sphere": {"center": [0.2, 0, 0], "radius": 0.15}},
        {"box": {"min": [-0.45] * 3, "max": [0.45] * 3}},
    ]
    solids = [shape | {"material": "glass"} for shape in shapes]
    solids += [{"sphere": {"center": [0.1 * k, 2, 0], "radius": 0.02}} for k in range(crumbs)]
    frame = vf.Frame(NOTHING, studio([0, 0, 3], solid=solids))
    prepared = Renderer().context(frame, (4, 4)).prepared

    points = np.random.default_rng(0).uniform(-0.5, 0.5, (5000, 3))
    to_ring = np.hypot(np.hypot(points[:, 0], points[:, 1]) - 0.3, points[:, 2]) - 0.1
    to_ball = np.linalg.norm(points - [0.2, 0, 0], axis=1) - 0.15
    to_box = np.abs(points).max(1) - 0.45
    media = FIRST_SOLID_MEDIUM + np.array([1, 0, 2])
    expected = np.select([to_ball < 0, to_ring < 0, to_box < 0], media, AIR)

    found = media_at(prepared.with_specular_solids, prepared.local_points(torch.tensor(points)))
    is_clear = np.abs(to_ring) > 0.001  # of the ring's flat faces
    assert (found.numpy() == expected)[is_clear].all()
