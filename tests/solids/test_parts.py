"""Inside and outside are decided for each part of a mesh, and the solid is their union."""

import itertools

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.shapes import block, studio
from tests.solids.meshes import box, count_in, geometry, pool, saved, seeded, sheet, without_top

LEFT, RIGHT = ([2, 2, 2], [8, 8, 8]), ([6, 3, 3], [12, 7, 7])
UNION = 6**3 + 4**3
SAIL = sheet([5, 5, 5], [5, 5, 9.5], [5, 9.5, 9.5], [5, 9.5, 5])  # it starts within LEFT


def _cube(low, high, inward=False):
    return box([low] * 3, [high] * 3, inward)


def _with_faces(mesh, faces):
    return trimesh.Trimesh(mesh.vertices, faces, process=False)


def _partitioned():
    """Two cubes that share one wall, which has a single sheet of faces."""
    lower, upper = _cube(0, 1), box([0, 1, 0], [1, 2, 1])
    return [lower, _with_faces(upper, upper.faces[upper.face_normals[:, 1] > -0.5])]


def _slabs():
    """A closed tank of six slabs, which overlap at its edges and share their corners."""
    slabs = []
    for axis, start in itertools.product(range(3), (0, 3)):
        low, high = np.zeros(3), np.full(3, 4)
        low[axis], high[axis] = start, start + 1
        slabs.append(box(low, high, inward=axis == 1))
    return slabs


CUBE = _cube(0, 1)
BOTH_SIDES = np.stack([CUBE.faces, CUBE.faces[:, ::-1]], 1).reshape(-1, 3)
# The parts, the volume of the solid, and the area of its shells.
CASES = {
    "overlapping": ([box(*LEFT), box(*RIGHT)], UNION, 0),
    "one mirrored": ([box(*LEFT), box(*RIGHT, inward=True)], UNION, 0),
    "mirrored and apart": ([CUBE, _cube(2, 3, inward=True)], 2, 0),
    "mirrored and flush": ([_cube(0, 4), box([1, 1, 1], [3, 4, 3], inward=True)], 64, 0),
    "buried": ([_cube(0, 4), _cube(1, 3)], 64, 0),
    "cavity": ([_cube(0, 4), _cube(1, 3, inward=True)], 56, 0),
    "cavity, all inside out": ([_cube(0, 4, inward=True), _cube(1, 3), SAIL], 56, 4.5**2),
    "island in a cavity": ([_cube(0, 5), _cube(1, 4, inward=True), _cube(2, 3)], 99, 0),
    "bar through a cavity": (
        [_cube(0, 5), _cube(1, 4, inward=True), box([-1, 2, 2], [6, 3, 3], inward=True)],
        125 - 27 + 5,
        0,
    ),
    "sharing an edge": ([CUBE, box([1, 1, 0], [2, 2, 1])], 2, 0),
    "sharing a face": ([CUBE, box([1, 0, 0], [2, 1, 1], inward=True)], 2, 0),
    "voxels": ([box(at, at + 1) for at in np.argwhere(np.ones((3, 3, 3)))], 27, 0),
    "six slabs": (_slabs(), 56, 0),
    "a partition": (_partitioned(), 2, 1),
    "a fin on an edge": ([CUBE, sheet([0, 0, 0], [0, 1, 0], [-2, 1, 0], [-2, 0, 0])], 1, 2),
    "both sides of each face": ([_with_faces(CUBE, BOTH_SIDES)], 1, 0),
    "a few faces turned": (
        [_with_faces(CUBE, np.vstack([CUBE.faces[:2, ::-1], CUBE.faces[2:]])), SAIL],
        1,
        4.5**2,
    ),
    "a cup beside a block": ([CUBE, without_top(_cube(2, 3))], 1, 5),
}


@pytest.mark.parametrize("case", CASES)
def test_the_solid_is_the_union_of_the_closed_parts(case, tmp_path):
    meshes, volume, shell_area = CASES[case]
    scene = vf.load_scene(None, {"solid[0].mesh.path": saved(tmp_path / "a.stl", *meshes)})
    parts = geometry(scene.solid[0]).parts
    assert parts.closed.volume == pytest.approx(volume)
    assert (0 if parts.shells is None else parts.shells.area) == pytest.approx(shell_area)


@pytest.fixture
def mirrored(tmp_path):
    return saved(tmp_path / "mirrored.obj", box(*LEFT), box(*RIGHT, inward=True), SAIL)


def test_a_pool_leaves_out_the_union_and_nothing_for_a_shell(mirrored):
    x = seeded(pool([14, 10, 10], 0.5, solid=[{"mesh": {"path": mirrored}}]))
    assert count_in(x, *LEFT) == count_in(x, *RIGHT) == 0
    assert len(x) * 0.5**3 == pytest.approx(1400 - UNION, rel=0.01)


def test_a_cavity_holds_liquid_apart_from_the_pool(tmp_path):
    path = saved(tmp_path / "a.obj", _cube(1, 9), _cube(3, 7, inward=True))
    x = seeded(pool([10, 10, 10], 0.5, solid=[{"mesh": {"path": path}}]))
    assert count_in(x, 1, 9) == count_in(x, 3, 7) == pytest.approx(8**3, rel=0.02)


def test_liquid_in_the_shape_of_a_mesh_fills_the_union(mirrored):
    x = seeded(pool([14, 10, 10], 0.5, liquid=[{"mesh": {"path": mirrored}}]))
    assert len(x) * 0.5**3 == pytest.approx(UNION, rel=0.01)
    assert count_in(x, [6, 3, 3], [8, 7, 7]) == 4 * 8 * 8


def test_a_drain_empties_the_union(mirrored):
    scene = pool([14, 10, 10], 1.0, drain=[{"mesh": {"path": mirrored}}])
    frame = vf.Simulation(scene).advance(1e-3)
    assert count_in(frame.particles.positions, [6, 3, 3], [8, 7, 7]) == 0
    assert frame.health.retired == pytest.approx(UNION, rel=0.05)


def test_a_free_solid_has_the_mass_of_the_union(mirrored):
    scene = vf.load_scene(None, {"solid": [{"mesh": {"path": mirrored}, "density": 500}]})
    shape = geometry(scene.solid[0])
    assert shape.volume == pytest.approx(UNION)
    assert shape.pose[:3, 3] == pytest.approx([(216 * 5 + 64 * 10) / UNION, 5, 5])


def test_the_splat_is_cut_at_the_union(mirrored):
    particles = vf.Particles(block(28, 20, 20, spacing=0.5), spacing=0.5)
    scene = vf.load_scene(None, {"solid[0].mesh.path": mirrored})
    vertices = vf.Frame(particles, scene).mesh.vertices
    assert count_in(vertices, [5.5, 3.8, 3.8], [9, 6.2, 6.2]) == 0  # around the overlap
    assert count_in(vertices, [11, 3.8, 3.8], [12.2, 6.2, 6.2]) > 0


def test_overlapping_glass_looks_like_one_piece(tmp_path):
    halves = box([-1, -1, -1], [1, 1, 0.3]), box([-1, -1, -0.3], [1, 1, 1], inward=True)
    particles = vf.Particles(torch.tensor([[0.0, 0, -40]]), spacing=0.2)
    pictures = []
    for name, meshes in (("halves.obj", halves), ("whole.obj", [_cube(-1, 1)])):
        glass = {"mesh": {"path": saved(tmp_path / name, *meshes)}, "material": "glass"}
        scene = studio([3, 2, 6], solid=[glass | {"color": [0.9, 0.5, 0.2]}])
        pictures.append(vf.render(vf.Frame(particles, scene), size=(32, 32)).color)
    assert pictures[1][16, 16, 2] < 0.8
    assert (pictures[0] - pictures[1]).abs().mean() < 1e-3


def test_no_particle_is_seeded_in_the_milk_truck(data):
    path = data / "sets/CesiumMilkTruck.glb"
    truck = {"mesh": {"path": str(path), "position": [3, 0, 2]}}
    x = seeded(pool([6, 2.8, 4], 0.1, solid=[truck]))
    assert count_in(x - [3, 0, 2], [-2.1, 0.9, -0.9], [0.9, 2.3, 0.9]) == 0  # its cargo space
    # Its body alone has 18.3 m³, and the other parts add less than 1.
    assert 18.3 < 6 * 2.8 * 4 - len(x) * 0.1**3 < 19.3
