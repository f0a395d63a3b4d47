"""A mesh that is closed to the eye is solid, and one with an opening is a shell."""

from pathlib import Path

import numpy as np
import pytest
import trimesh

from tests.solids.meshes import box, count_in, pool, saved, seeded, without_top
from volfluid.formats.meshes import read_mesh
from volfluid.solids.meshes.parts import parts_of

CUBE = box([1, 1, 1], [3, 3, 3])


def _finer_top(times):
    top = CUBE.submesh([CUBE.face_normals[:, 1] > 0.5], append=True)
    for _ in range(times):
        top = top.subdivide()
    return [without_top(CUBE), top]


def _rounded_apart(mesh, error):
    corners = mesh.triangles.reshape(-1, 3)
    corners = corners + np.random.default_rng(0).uniform(-error, error, corners.shape)
    return trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False)


def _turned(profile, sections):
    return trimesh.creation.revolve(np.array(profile, float), sections=sections)


BALL = trimesh.creation.icosphere(3)
# The pieces of a surface, and the volume within it.
CRACKED = {
    "T-junctions": (_finer_top(1), 8),
    "many on each edge": (_finer_top(6), 8),
    "rounded T-junctions": ([_rounded_apart(piece, 1e-5) for piece in _finer_top(2)], 8),
    "every seam rounded": ([_rounded_apart(BALL, 1e-4)], BALL.volume),
    "a curved seam, divided in two ways": (
        [_turned([[0, 0], [1, 0], [1, 2]], 64), _turned([[1, 2], [0, 2]], 101)],
        2 * np.pi,
    ),
}


def _parts(tmp_path, *pieces):
    return parts_of(read_mesh(Path(saved(tmp_path / "a.obj", *pieces))), False)


@pytest.mark.parametrize("case", CRACKED)
def test_a_cracked_surface_is_solid(case, tmp_path):
    pieces, volume = CRACKED[case]
    parts = _parts(tmp_path, *pieces)
    assert parts.shells is None
    assert parts.closed.is_watertight
    assert parts.closed.volume == pytest.approx(volume, rel=2e-3)  # a 64-gon lacks 0.16 %


OPEN = {
    "a cup": [without_top(CUBE)],
    "a lid that is ajar": [without_top(CUBE), _finer_top(1)[1].apply_translation([0, 0.02, 0])],
    "a narrow neck": [_turned([[0, 0], [1, 0], [1, 2], [0.02, 3], [0.02, 4]], 256)],
    "a pinhole": [_turned([[0, 0], [1, 0], [1, 2], [0.001, 3]], 16)],
    "a face missing": [trimesh.Trimesh(BALL.vertices, BALL.faces[1:])],
}


@pytest.mark.parametrize("case", OPEN)
def test_an_opening_leaves_a_shell(case, tmp_path):
    assert _parts(tmp_path, *OPEN[case]).closed is None


def test_the_bathtubs_basin_stays_open(data):
    tub = {"mesh": {"path": str(data / "sets/bathtub.obj"), "position": [3, 0, 6]}}
    x = seeded(pool([6, 4, 12], 0.25, solid=[tub]))
    assert count_in(x, [2, 3, 4], [4, 4, 8]) == pytest.approx(8 / 0.25**3, rel=0.05)


def test_a_pool_fills_the_cup_beside_a_cracked_block(tmp_path):
    cup = without_top(box([4, 1, 1], [6, 3, 3]))
    path = saved(tmp_path / "a.stl", *_finer_top(1), cup)
    x = seeded(pool([7, 4, 4], 0.25, solid=[{"mesh": {"path": path}}]))
    assert count_in(x, *CUBE.bounds) == 0
    assert count_in(x, *cup.bounds) >= 6**3
