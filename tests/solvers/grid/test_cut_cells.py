"""What solids cover of the cells, and that no particle passes a sheet. Lengths are in spacings."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy import sparse
from scipy.spatial.transform import Rotation

import volfluid as vf
from volfluid.resolving.boundaries import resolve_boundaries
from volfluid.solids.distance_kernels import boundaries_of
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.flip.bins import Bins
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells, Placement, cut_cells
from volfluid.solvers.walls.compiled import CompiledWalls

pytestmark = pytest.mark.kernels

CPU = torch.device("cpu")
SIDE = 16  # cells, which are two spacings wide


def obstacles_of(*solids):
    boundaries = resolve_boundaries(vf.load_scene(None, {"solid": list(solids)}))
    return Obstacles.of(boundaries, 1.0, np.zeros(3))


def cut(obstacles, offset):
    """Return the centres, the rooms and the open shares of a cube of cells about the origin."""
    placement = Placement((offset - SIDE).tolist(), 2.0)
    points = 2 * np.indices([SIDE - 1] * 3).reshape(3, -1).T + 2 + placement.origin
    bins = Bins(256, 1024, CPU)
    bins.count(placement, torch.tensor(points).float().contiguous())
    cuts = CutCells.with_room_for(8 * 1024, CPU)
    has_meshes = obstacles.solids[0].grid is not None
    twists = torch.zeros(len(obstacles.solids), 6)
    cut_cells(bins.grid, placement, boundaries_of(obstacles, CPU), has_meshes, twists, cuts)

    cells = np.arange(8, 8 * int(bins.grid.first_blocks[1]))
    places = bins.grid.corners.numpy()[cells >> 3] + (cells[:, None] >> np.arange(3) & 1)
    cells = cells[np.lexsort(places.T[::-1])].reshape(SIDE, SIDE, SIDE)
    centres = 2 * np.moveaxis(np.indices(cells.shape), 0, -1) + 1 + placement.origin
    shares = torch.where(cuts.walls[:, None] == NO_WALL, 1.0, cuts.open_shares)
    return centres, cuts.room.numpy()[cells], shares.numpy()[cells]


def regions_of(shares):
    """Label the cells, so that two have the same label if open faces join them."""
    numbers = np.arange(SIDE**3).reshape(SIDE, SIDE, SIDE)
    starts, ends = [], []
    for axis in range(3):
        is_open = np.moveaxis(shares[..., axis], axis, 0)[1:] > 0
        starts.append(np.moveaxis(numbers, axis, 0)[1:][is_open])
        ends.append(np.moveaxis(numbers, axis, 0)[:-1][is_open])
    links = np.hstack(starts), np.hstack(ends)
    graph = sparse.coo_array((np.ones(len(links[0])), links), shape=(SIDE**3, SIDE**3))
    return sparse.csgraph.connected_components(graph, directed=False)[1].reshape(numbers.shape)


def turns(count):
    """Yield Euler's angles in degrees, from none by way of slight ones to any, with an offset."""
    random = np.random.default_rng(0)
    for number in range(count):
        most = 90 * (number / count) ** 3
        yield random.uniform(0, most, 3), (number > 0) * random.uniform(0, 2, 3)


@pytest.mark.parametrize("thickness", [0, 0.6, 1.85, 2.6])
def test_no_open_faces_lead_out_of_a_thin_box(thickness, tmp_path):
    """With no thickness it is an open mesh, whose hole is too small to matter. Else six boxes."""
    shell = trimesh.creation.box([14, 14, 14])
    for _ in range(5):
        shell = shell.subdivide()
    shell.update_faces(np.arange(len(shell.faces)) > 0)
    shell.export(tmp_path / "shell.ply")
    sheets = obstacles_of({"mesh": {"path": str(tmp_path / "shell.ply")}})
    for angles, offset in turns(12 if thickness else 60):
        any_box = {"box": {"max": [1, 1, 1]}, "rotation": angles.tolist()}
        turn = obstacles_of(any_box).solids[0].rotation
        obstacles = replace(sheets, solids=(replace(sheets.solids[0], rotation=turn),))
        if thickness:
            sides = np.vstack([np.eye(3), -np.eye(3)])
            middles = sides * (7 + thickness / 2) @ turn.T
            halves = np.where(sides, thickness / 2, 7 + thickness)
            boxes = [{"min": m - h, "max": m + h} for m, h in zip(middles, halves, strict=True)]
            obstacles = obstacles_of(*(any_box | {"box": box} for box in boxes))
        regions = regions_of(cut(obstacles, offset)[2])
        assert regions[8, 8, 8] != regions[0, 0, 0], (angles, offset)


def test_neighbours_agree_and_a_balls_faces_and_rooms_add_up_to_its_volume():
    # The faces leave a ball 0.02 cells larger, and their tangent planes as much again.
    ball = obstacles_of({"sphere": {"center": [0, 0, 0], "radius": 9}})
    volume = 4 / 3 * math.pi * 4.5**3
    for _, offset in turns(3):
        _, rooms, shares = cut(ball, offset)
        np.testing.assert_array_equal(shares[1:, ..., 0], shares[:-1, ..., 3])
        assert (1 - shares[..., :3]).sum((0, 1, 2)) == pytest.approx([volume] * 3, rel=0.03)
        assert (1 - rooms).sum() == pytest.approx(volume, rel=0.01)


def test_the_room_in_a_meshs_edges_and_corners_is_the_kernels(tmp_path):
    cup = trimesh.creation.box([14, 30, 14])
    cup.update_faces(cup.face_normals[:, 1] < 0.5)
    cup.apply_translation([0, 8, 0]).export(tmp_path / "cup.ply")
    on_faces = np.ones(3)  # the cells in the edges are then as far from one wall as from the other
    for offset in (on_faces, *(offset for _, offset in turns(4))):
        centres, rooms, _ = cut(obstacles_of({"mesh": {"path": str(tmp_path / "cup.ply")}}), offset)
        to_walls = (7 - np.abs(centres)) / 2
        is_tested = (to_walls > 0.25).all(-1) & (centres[..., 1] < 0)
        expected = (1 - (1 - to_walls.clip(max=1)) ** 2 / 2).prod(-1)
        # That is a twentieth of a cell in the depth of the surface.
        assert rooms[is_tested] == pytest.approx(expected[is_tested], abs=0.05)


def test_no_particle_on_a_long_way_leaves_a_slanted_duct_of_sheets(tmp_path):
    turn = Rotation.from_rotvec([0.3, 0.5, 0.9]).as_matrix()
    duct = trimesh.creation.box([9, 9, 40])
    duct.update_faces(np.abs(duct.face_normals[:, 2]) < 0.5)
    trimesh.Trimesh(duct.vertices @ turn.T, duct.faces).export(tmp_path / "duct.ply")
    obstacles = obstacles_of({"mesh": {"path": str(tmp_path / "duct.ply")}})
    walls = CompiledWalls(obstacles, CPU)

    random = np.random.default_rng(0)
    x = torch.tensor(random.uniform(-4, 4, (20_000, 3)) @ turn.T).float()
    for _ in range(4):
        ways = random.normal(size=x.shape) * random.uniform(0, 3, (len(x), 1)) * [1, 1, 0.3]
        x, _ = walls.move(obstacles, obstacles, x, torch.tensor(ways @ turn.T).float(), 1.0, 0.0)
    assert np.abs(x.numpy() @ turn)[:, :2].max() < 4.5
